// One all-to-all program, on any link:
//
//   all_to_all                       three threads
//   all_to_all ADDRESS RANK SIZE     one process for each rank
//   mpirun -np 3 all_to_all mpi
#include <tensorwire/group.h>
#include <tensorwire/tensorwire.h>

#include <iostream>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#ifdef WITH_MPI
#include <tensorwire/mpi.h>
#endif

namespace tw = tensorwire;

namespace {

void run(tw::Group group) {
  // With three ranks, [1, 2, 3], [4, 5, 6] and [7, 8, 9] become [1, 4, 7], [2, 5, 8] and [3, 6, 9].
  std::vector<double> values(group.size());
  std::iota(values.begin(), values.end(), 1 + (group.rank() * group.size()));
  const tw::Tensor tensor = tw::Tensor::adopt(std::move(values));
  group.all_to_all(tensor, tensor);

  // Parts may be of any kind and size, which their receivers need not know.
  std::vector<tw::Message> parts(group.size());
  for (int peer = 0; peer < group.size(); ++peer) {
    parts[peer].add("words", tw::Tensor::strings(std::vector<std::string>(peer, "hi"), {peer}));
  }
  int64_t words = 0;
  for (const tw::Message& part : group.all_to_all(parts)) words += part.at("words").count();

  std::cout << "rank " + std::to_string(group.rank()) + " has " + tw::preview(tensor) + " and " +
                   std::to_string(words) + " words\n";
}

}  // namespace

int main(int argc, char** argv) {
  const tw::Registry registry = tw::Registry::standard();
  if (argc == 1) {
    std::vector<std::jthread> ranks;
    for (tw::Group& group : tw::Group::in_process(3, registry)) {
      ranks.emplace_back(run, std::move(group));
    }
  } else if (argc == 4) {
    run(tw::Group::join(argv[1], std::stoi(argv[2]), std::stoi(argv[3]), registry));
#ifdef WITH_MPI
  } else if (std::string_view(argv[1]) == "mpi") {
    int level = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
    run(tw::mpi::join(MPI_COMM_WORLD, registry));
    MPI_Finalize();
#endif
  } else {
    std::cerr << "usage: all_to_all [ADDRESS RANK SIZE | mpi]\n";
    return 2;
  }
}
