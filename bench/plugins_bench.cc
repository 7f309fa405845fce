// What the plugin ABI costs, and the general filters beside their bare libraries.
#include <lz4.h>
#include <tensorwire/tensorwire.h>
#include <zstd.h>

#include <chrono>
#include <cmath>
#include <random>

#include "bench/cases.h"
#include "core/envelope/codec_call.h"

namespace {

namespace tw = tensorwire;

template <class Work>
double seconds_each(Work work) {
  constexpr int kCalls = 2000;
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < kCalls; ++call) {
    work();
    benchmark::ClobberMemory();
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / kCalls;
}

// The case's time is how much longer `plugin` takes than `direct`.
template <class Plugin, class Direct>
void measure_added(benchmark::State& state, Plugin plugin, Direct direct) {
  for ([[maybe_unused]] auto step : state) {
    const double direct_seconds = seconds_each(direct);
    state.SetIterationTime(seconds_each(plugin) - direct_seconds);
  }
}

// The dense codec in its shared library, behind the host's checks, against its work written inline.
void call_encode(benchmark::State& state) {
  const tw::Registry registry = tw::Registry::standard();
  const tw::Codec& codec = registry.catalog().codec("dense");
  const tw::Tensor tensor = tw::Tensor::zeros(tw::DType::float32, {16, 16});
  tw::CodecCall call;
  std::vector<tw::Draft> arrays;
  measure_added(
      state, [&] { call.encode(codec, tensor); },
      [&] {
        arrays.clear();
        arrays.push_back(tw::Draft::of(tensor.arrays()[0]));
        benchmark::DoNotOptimize(arrays.data());
      });
}

void call_decode(benchmark::State& state) {
  const tw::Registry registry = tw::Registry::standard();
  const tw::Codec& codec = registry.catalog().codec("dense");
  const tw::Tensor tensor = tw::Tensor::zeros(tw::DType::float32, {16, 16});
  const tw::Tensor flat = tensor.reshape({256});
  const tw::Draft stored = tw::Draft::of(flat.arrays()[0]);
  tw_tensor shown = tensor.abi();
  shown.arrays = &stored;
  const tw_encoded encoded{sizeof(tw_encoded), 1, &shown, nullptr, 0};
  const tw::DecodeOptions options;
  tw::Delivery delivery(options);
  tw::CodecCall call;
  std::vector<tw::Draft> arrays;
  measure_added(
      state, [&] { call.decode(codec, encoded, delivery, "x"); },
      [&] {
        arrays.clear();
        arrays.push_back(
            tw::Draft::make(*stored.storage, stored.data, tensor.dtype(), tensor.shape()));
        if (arrays[0].count != stored.count || stored.dtype != shown.dtype) std::abort();
      });
}

// 32 MiB of token ids with Zipf's distribution, in rows of 512 that are padded with zeros.
const tw::Tensor& token_ids() {
  static const tw::Tensor ids = [] {
    constexpr int64_t kRow = 512;
    const tw::Tensor tensor = tw::Tensor::zeros(tw::DType::int32, {16384, kRow});
    std::mt19937 engine(1);
    std::uniform_real_distribution<float> log_rank(0, std::log(50000.F));
    for (auto rest = tensor.mutable_values<int32_t>(); !rest.empty(); rest = rest.subspan(kRow)) {
      for (int32_t& id : rest.first(engine() % kRow)) {
        id = static_cast<int32_t>(std::exp(log_rank(engine)));
      }
    }
    return tensor;
  }();
  return ids;
}

// A library at its best: one call, with its context and its output reused.
struct Zstd {
  int compress(std::string_view from, std::string& to) const {
    return static_cast<int>(
        ZSTD_compressCCtx(encoder.get(), to.data(), to.size(), from.data(), from.size(), 1));
  }
  int decompress(std::string_view from, std::string& to) const {
    return static_cast<int>(
        ZSTD_decompressDCtx(decoder.get(), to.data(), to.size(), from.data(), from.size()));
  }

  std::shared_ptr<ZSTD_CCtx> encoder{ZSTD_createCCtx(), ZSTD_freeCCtx};
  std::shared_ptr<ZSTD_DCtx> decoder{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

struct Lz4 {
  static int compress(std::string_view from, std::string& to) {
    return LZ4_compress_default(from.data(), to.data(), static_cast<int>(from.size()),
                                static_cast<int>(to.size()));
  }
  static int decompress(std::string_view from, std::string& to) {
    return LZ4_decompress_safe(from.data(), to.data(), static_cast<int>(from.size()),
                               static_cast<int>(to.size()));
  }
};

template <class Library>
void add_bare(const std::string& name) {
  bench::add_case(name + "/encode/bare", [] {
    const std::string_view raw = token_ids().bytes().text();
    return [raw, library = Library(), room = std::string(raw.size(), '\0')]() mutable {
      return library.compress(raw, room);
    };
  });
  bench::add_case(name + "/decode/bare", [] {
    const Library library;
    std::string room(token_ids().byte_size(), '\0');
    const int size = library.compress(token_ids().bytes().text(), room);
    return [library, stored = room.substr(0, static_cast<size_t>(size)), room]() mutable {
      return library.decompress(stored, room);
    };
  });
}

void add_envelope(const std::string& name, const tw::Rule& rule, size_t threads,
                  const tw::Tensor& (*make)() = token_ids) {
  const tw::Registry registry =
      tw::Registry::Builder().add_standard_plugins().add_rule(rule).build();
  const auto message = [make] {
    tw::Message made;
    made.add(make());
    return made;
  };
  const std::string suffix = threads == 1 ? "/one thread" : "/two threads";
  bench::add_case(name + "/encode" + suffix, [=] {
    return [=, sent = message()] {
      tw::set_thread_count(threads);
      return tw::wire::encode_flat(sent, registry);
    };
  });
  bench::add_case(name + "/decode" + suffix, [=] {
    return [=, bytes = tw::wire::encode_flat(message(), registry)] {
      tw::set_thread_count(threads);
      return tw::wire::decode(bytes, registry);
    };
  });
}

// 32 MiB.
const tw::Tensor& weights() {
  static const tw::Tensor tensor = [] {
    std::vector<float> values(size_t{8} << 20);
    std::mt19937 engine(1);
    std::normal_distribution<float> normal(0, 0.02F);
    for (float& value : values) value = normal(engine);
    return tw::Tensor::adopt(std::move(values));
  }();
  return tensor;
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::RegisterBenchmark("call/encode", call_encode)->UseManualTime()->Iterations(200);
  benchmark::RegisterBenchmark("call/decode", call_decode)->UseManualTime()->Iterations(200);
  add_bare<Zstd>("zstd");
  add_bare<Lz4>("lz4");
  for (const size_t threads : {1, 2}) {
    add_envelope("zstd", {.filters = {{"zstd"}}}, threads);
    add_envelope("lz4", {.filters = {{"lz4"}}}, threads);
    add_envelope("shuffle and lz4", {.filters = {{"shuffle"}, {"lz4"}}}, threads);
  }
  for (const char* to : {"bfloat16", "float16"}) {
    add_envelope(to, {.codec = tw::Choice{"downcast", {{"to", to}}}}, 1, weights);
  }
  return bench::run(argc, argv);
}
