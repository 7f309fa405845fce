// Runs under mpirun with eight ranks. Each test takes as many of them as it needs.
#include <tensorwire/mpi.h>

#include <thread>

#include "tests/transport/group_suite.h"

namespace tensorwire::test {
namespace {

int world(int (*query)(MPI_Comm, int*)) {
  int answer = 0;
  query(MPI_COMM_WORLD, &answer);
  return answer;
}

// MPI_Barrier would have the idle ranks take the cores from those at work.
void rest_until_all_come() {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Ibarrier(MPI_COMM_WORLD, &request);
  for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) {
    std::this_thread::sleep_for(2ms);
  }
}

void over_mpi(int size, const RankWork& work) {
  ASSERT_LE(size, world(MPI_Comm_size));
  const bool member = world(MPI_Comm_rank) < size;
  MPI_Comm some = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, member ? 0 : MPI_UNDEFINED, 0, &some);
  if (member) {
    work(mpi::link(some, kPatient));
    MPI_Comm_free(&some);
  }
  rest_until_all_come();
}

INSTANTIATE_TEST_SUITE_P(Over, AllToAll, testing::Values(LinkKind{"mpi", over_mpi}), name_of);

TEST(Mpi, RefusesANullCommunicator) {
  EXPECT_ERROR(mpi::link(MPI_COMM_NULL), invalid_argument, "communicator");
}

TEST(Mpi, RefusesAThreadThatItsLevelDoesNotAllow) {
  EXPECT_ERROR(in_background([] { mpi::link(MPI_COMM_SELF); }).get(), invalid_argument,
               "MPI_THREAD_SERIALIZED");
  over_mpi(2, [](std::unique_ptr<Link> link) {
    Group group(std::move(link), standard_registry());
    EXPECT_ERROR(in_background([&] { group.all_to_all(iota<float>({2})); }).get(), invalid_argument,
                 "MPI_THREAD_SERIALIZED");
  });
}

TEST(Large, APartPast4GiBArrives) {
  over_mpi(2, [](std::unique_ptr<Link> link) {
    Group group(std::move(link), standard_registry());
    std::vector<Message> parts(2);
    if (group.rank() == 0) parts[1].add("w", marked_past_4_gib());
    const std::vector<Message> received = group.all_to_all(parts);
    if (group.rank() == 1) {
      EXPECT_TRUE(same(received[0].at("w"), marked_past_4_gib()));
    }
  });
}

}  // namespace
}  // namespace tensorwire::test

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  testing::InitGoogleTest(&argc, argv);
  const int status = RUN_ALL_TESTS();
  MPI_Finalize();
  const testing::AssertionResult refused = tw::test::throws(
      [] { tw::mpi::link(MPI_COMM_WORLD); }, tw::ErrorCode::invalid_argument, {"MPI_Finalize"});
  return refused ? status : 1;
}
