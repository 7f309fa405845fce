// All-to-all over the MPI link, beside MPI_Alltoall. Rank 0 does the timing, and tells the others
// what to run and how often.
#include <benchmark/benchmark.h>
#include <tensorwire/mpi.h>

#include <functional>
#include <vector>

#include "bench/cases.h"
#include "bench/exchange.h"

namespace tw = tensorwire;

namespace {

struct Order {
  int64_t index = -1;  // Of a case, or -1 to stop.
  int64_t calls = 0;
};

Order share(Order order) {
  MPI_Bcast(&order, 2, MPI_INT64_T, 0, MPI_COMM_WORLD);
  return order;
}

void run(int argc, char** argv) {
  tw::Group group = tw::mpi::join(MPI_COMM_WORLD, tw::Registry::standard());
  std::vector<std::pair<std::string, std::function<void()>>> cases;
  for (const auto& [name, size] : bench::kExchangeSizes) {
    const tw::Tensor input = bench::filled(size, group.size());
    const tw::Tensor output = bench::filled(size, group.size());
    const std::string prefix = std::string("all-to-all/") + name;
    cases.emplace_back(prefix + "/link",
                       [&group, input, output] { group.all_to_all(input, output); });
    cases.emplace_back(prefix + "/raw", [from = input.bytes(), to = output.bytes(),
                                         each = static_cast<int>(size) / group.size()] {
      MPI_Alltoall(from.data(), each, MPI_BYTE, to.mutable_data(), each, MPI_BYTE, MPI_COMM_WORLD);
    });
  }

  if (group.rank() != 0) {
    for (Order order = share({}); order.index >= 0; order = share({})) {
      while (order.calls-- > 0) cases[order.index].second();
    }
    return;
  }
  for (int64_t index = 0; index < std::ssize(cases); ++index) {
    benchmark::RegisterBenchmark(cases[index].first.c_str(), [&, index](benchmark::State& state) {
      share({index, state.max_iterations + 1});
      cases[index].second();
      for ([[maybe_unused]] auto step : state) cases[index].second();
    })->UseRealTime();
  }
  bench::run(argc, argv);
  share({});
}

}  // namespace

int main(int argc, char** argv) {
  int level = 0;
  MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &level);
  run(argc, argv);
  MPI_Finalize();
}
