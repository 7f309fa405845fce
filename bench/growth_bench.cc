// How time grows. Each "small" case does a tenth of its "large" twin's work on each of ten inputs,
// so that both read as much memory and neither runs from cache.
#include <sys/wait.h>
#include <tensorwire/tensorwire.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstring>
#include <thread>

#include "bench/cases.h"

namespace {

namespace tw = tensorwire;

tw::Message make_message(size_t tensors, int64_t bytes, size_t name_size = 0) {
  tw::Message message;
  for (size_t index = 0; index < tensors; ++index) {
    const tw::Tensor tensor = tw::Tensor::uninitialized(tw::DType::uint8, {bytes});
    std::memset(tensor.bytes().mutable_data(), 1, tensor.byte_size());
    message.add(std::string(name_size, 'n') + std::to_string(index), tensor);
  }
  return message;
}

auto round_trip(const tw::Message& message,
                const tw::Registry& registry = tw::Registry::standard()) {
  return [=] { return tw::wire::decode(tw::wire::encode_flat(message, registry), registry); };
}

template <class Setup>
void add_pair(const std::string& name, size_t small, Setup setup) {
  bench::add_case(name + "/small", [=] {
    std::vector<decltype(setup(small))> calls;
    while (calls.size() < 10) calls.push_back(setup(small));
    return [calls] {
      for (const auto& call : calls) call();
      return calls.size();
    };
  });
  bench::add_case(name + "/large", [=] { return setup(10 * small); });
}

auto with_rules(size_t rules) {
  tw::Registry::Builder builder;
  builder.add_standard_plugins();
  for (size_t rule = 0; rule < rules; ++rule)
    builder.add_rule({.names = {"layer" + std::to_string(rule) + ".*"}});
  return round_trip(make_message(100, 64), builder.build());
}

auto from_slices(size_t slices) {
  const tw::Registry registry = tw::Registry::standard();
  const tw::Buffer flat =
      tw::wire::encode_flat(make_message(slices / 100, 6400), registry, {.checksum = true});
  tw::BufferChain chain;
  for (size_t at = 0; at < flat.size(); at += 64)
    chain.append(tw::Buffer::copy(flat.text().substr(at, 64)));
  return [=] { return tw::wire::decode(chain, registry); };
}

// Each thread makes 2,000 round trips of a message of its own, with one registry.
auto on_threads(size_t count) {
  const tw::Registry registry = tw::Registry::standard();
  return [=] {
    std::vector<std::jthread> threads(count);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        const auto call = round_trip(make_message(10, 1024), registry);
        for (int turn = 0; turn < 2000; ++turn) call();
      });
    }
    return count;
  };
}

// In a child, which has loaded no plugin as long as this case runs first.
void first_registry(benchmark::State& state) {
  for ([[maybe_unused]] auto step : state) {
    std::array<int, 2> ends{};
    if (pipe(ends.data()) != 0) std::abort();
    double seconds = 0;
    const pid_t child = fork();
    if (child == 0) {
      const auto start = std::chrono::steady_clock::now();
      const tw::Registry registry = tw::Registry::standard();
      seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
      _exit(write(ends[1], &seconds, sizeof seconds) > 0 ? 0 : 1);
    }
    close(ends[1]);
    if (read(ends[0], &seconds, sizeof seconds) <= 0) state.SkipWithError("the child failed");
    close(ends[0]);
    waitpid(child, nullptr, 0);
    state.SetIterationTime(seconds);
  }
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::RegisterBenchmark("first registry", first_registry)->UseManualTime();
  add_pair("bytes", 64 << 20,
           [](size_t bytes) { return round_trip(make_message(1, static_cast<int64_t>(bytes))); });
  add_pair("tensors", 100000, [](size_t tensors) { return round_trip(make_message(tensors, 16)); });
  add_pair("names", 100, [](size_t size) { return round_trip(make_message(1000, 16, size)); });
  add_pair("rules", 100, with_rules);
  add_pair("slices", 10000, from_slices);
  bench::add_case("one caller", [] { return on_threads(1); });
  bench::add_case("two callers", [] { return on_threads(2); });
  return bench::run(argc, argv);
}
