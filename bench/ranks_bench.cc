// How all-to-all grows with the group. Every rank is a thread here, so the wall time holds the work
// of all of them. A step of a case has 900 parts, of which each rank keeps its own: one call of 30
// ranks, or a hundred calls of 3. Each call has its own tensors, so both strain the cache alike.
#include <tensorwire/group.h>

#include <barrier>
#include <future>
#include <thread>
#include <vector>

#include "bench/cases.h"
#include "bench/exchange.h"

namespace tw = tensorwire;

namespace {

constexpr int kParts = 900;

std::vector<tw::Group> over_sockets(int size, const tw::Registry& registry) {
  const std::string address = tw::Listener(":0", registry).address();
  std::vector<std::future<tw::Group>> joining(size);
  for (int rank = 0; rank < size; ++rank) {
    joining[rank] = std::async(
        std::launch::async, [&, rank] { return tw::Group::join(address, rank, size, registry); });
  }
  std::vector<tw::Group> groups;
  groups.reserve(size);
  for (std::future<tw::Group>& each : joining) groups.push_back(each.get());
  return groups;
}

class Ranks {
 public:
  Ranks(std::vector<tw::Group> groups, size_t part_bytes) : gate_(std::ssize(groups) + 1) {
    for (tw::Group& each : groups) {
      threads_.emplace_back([this, part_bytes, group = std::move(each)]() mutable {
        const int size = group.size();
        std::vector<std::pair<tw::Tensor, tw::Tensor>> calls(kParts / (size * size));
        for (auto& [input, output] : calls) {
          input = bench::filled(part_bytes * size, size);
          output = bench::filled(part_bytes * size, size);
        }
        for (gate_.arrive_and_wait(); !ended_; gate_.arrive_and_wait()) {
          for (const auto& [input, output] : calls) group.all_to_all(input, output);
          gate_.arrive_and_wait();
        }
      });
    }
  }
  Ranks(const Ranks&) = delete;
  Ranks& operator=(const Ranks&) = delete;
  ~Ranks() {
    ended_ = true;
    gate_.arrive_and_wait();
  }

  int step() {
    gate_.arrive_and_wait();
    gate_.arrive_and_wait();
    return 0;
  }

 private:
  std::barrier<> gate_;
  bool ended_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace

int main(int argc, char** argv) {
  const tw::Registry registry = tw::Registry::standard();
  for (const std::string link : {"threads", "sockets"}) {
    for (const bench::Size part :
         {bench::Size{"1 KiB", 1 << 10}, bench::Size{"64 KiB", 64 << 10}}) {
      for (const int size : {3, 30}) {
        bench::add_case(link + "/" + part.name + "/" + std::to_string(size), [=] {
          const auto ranks =
              std::make_shared<Ranks>(link == "threads" ? tw::Group::in_process(size, registry)
                                                        : over_sockets(size, registry),
                                      part.bytes);
          return [ranks] { return ranks->step(); };
        });
      }
    }
  }
  return bench::run(argc, argv);
}
