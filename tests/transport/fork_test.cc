// Sockets that two processes hold, as in a server that forks for each client.
#include "tests/support/child.h"
#include "tests/transport/support.h"

namespace tensorwire::test {
namespace {

class Fork : public testing::TestWithParam<std::string> {
 protected:
  TempFolder folder;
  Listener listener{GetParam() == "unix" ? "unix://" + folder / "s" : "tcp://:0",
                    standard_registry()};
  Ends ends = connect_to(listener);
  const Message message = message_of({{"t", pattern(100)}});
};

TEST_P(Fork, AChildServesAChannelThatItsParentHasClosed) {
  const pid_t child = start_child([&] { ends.far.send(ends.far.receive({}, kPatient)); });
  ends.far.close();
  EXPECT_FALSE(ends.far.is_open());
  EXPECT_NO_THROW(ends.near.send(message));
  EXPECT_NO_THROW(EXPECT_TRUE(same(ends.near.receive({}, kPatient), message)));
  EXPECT_EQ(wait_for(child), 0);
  // Neither holds the socket now.
  EXPECT_ERROR(ends.near.receive({}, kPatient), closed, "peer");
}

TEST_P(Fork, AChildClosesOnlyItsOwnCopies) {
  ends.near.send(message);
  ends.far.receive({}, kPatient);
  in_child([&] {
    ends.far.close();
    listener.close();
    EXPECT_ERROR(listener.accept(kPatient), closed, "listener");
  });
  ends.far.send(message);
  EXPECT_TRUE(same(ends.near.receive({}, kPatient), message));
  EXPECT_TRUE(connect_to(listener).near.is_open());
}

// The child stands for a data loader's worker.
TEST_P(Fork, TheProcessThatUsesAChannelEndsItForAll) {
  Ends leash = connect_to(listener);
  ends.far.send(message);
  const pid_t child = start_child([&] { leash.far.receive({}, kPatient); });
  ends.far.close();
  EXPECT_TRUE(same(ends.near.receive({}, kPatient), message));
  EXPECT_ERROR(ends.near.receive({}, {20s}), closed, "peer");
  leash.near.send(message);
  EXPECT_EQ(wait_for(child), 0);
}

INSTANTIATE_TEST_SUITE_P(, Fork, testing::Values("tcp", "unix"));

}  // namespace
}  // namespace tensorwire::test
