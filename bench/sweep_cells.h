// The cells of the C++ sweep, which our program and the peer's draw alike from a seed.
#pragma once

#include <tensorwire/message.h>

#include <algorithm>
#include <array>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstring>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

namespace bench::sweep {

namespace tw = tensorwire;

class Draw {
 public:
  explicit Draw(uint64_t seed) : engine_(seed) {}

  int64_t number(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(engine_() % static_cast<uint64_t>(most - least + 1));
  }
  /// As likely to be in one power of two as in any other.
  int64_t scale(int64_t least, int64_t most) {
    const double share = static_cast<double>(number(0, 1000)) / 1000;
    const double ratio = static_cast<double>(most) / static_cast<double>(least);
    return std::llround(static_cast<double>(least) * std::pow(ratio, share));
  }
  template <class Options>
  auto one_of(const Options& options) {
    return options[static_cast<size_t>(number(0, std::ssize(options) - 1))];
  }
  /// `rank` lengths with a product near `count`.
  std::vector<int64_t> shape(int64_t count, int64_t rank) {
    std::vector<int64_t> lengths;
    for (; rank > 1; --rank) {
      const auto even =
          std::llround(std::pow(static_cast<double>(count), 1.5 / static_cast<double>(rank)));
      lengths.push_back(scale(std::min<int64_t>(2, count), std::clamp<int64_t>(even, 1, count)));
      count /= lengths.back();
    }
    lengths.push_back(count);
    return shuffled(lengths);
  }
  std::vector<int64_t> shuffled(std::vector<int64_t> values) {
    std::ranges::shuffle(values, engine_);
    return values;
  }

 private:
  std::mt19937_64 engine_;
};

inline constexpr int64_t kIds = 50000;

/// Values that compress as real ones do: pixels, token ids, or weights.
inline uint64_t typical_bits(tw::DType dtype, std::mt19937_64& engine) {
  const double normal = std::normal_distribution()(engine);
  if (dtype == tw::DType::uint8) return static_cast<uint64_t>(std::llround(128 + (10 * normal)));
  if (dtype == tw::DType::int64) return engine() % kIds;
  if (dtype == tw::DType::complex128) return std::bit_cast<uint64_t>(normal);
  return std::bit_cast<uint32_t>(static_cast<float>(normal)) >> (32 - (8 * dtype.width()));
}

inline tw::Tensor filled(tw::DType dtype, tw::Dims shape) {
  constexpr size_t kPeriod = size_t{4} << 20;  // Longer than any filter's window.
  static std::map<std::string_view, std::pair<std::string, size_t>> patterns;
  auto& [pattern, next] = patterns[dtype.name()];
  if (pattern.empty()) {
    for (std::mt19937_64 engine(1); pattern.size() < kPeriod;) {
      const uint64_t bits = typical_bits(dtype, engine);
      pattern.append(reinterpret_cast<const char*>(&bits), std::min(dtype.width(), sizeof bits));
    }
  }
  tw::Tensor tensor = tw::Tensor::uninitialized(dtype, shape);
  const tw::Buffer bytes = tensor.bytes();
  for (size_t done = 0; done < bytes.size();) {
    const size_t size = std::min(kPeriod - next, bytes.size() - done);
    std::memcpy(bytes.mutable_data() + done, pattern.data() + next, size);
    done += size;
    next = (next + size) % kPeriod;
  }
  return tensor;
}

struct Layout {
  const char* name;
  tw::Tensor (*make)(Draw&, tw::DType, int64_t count);
};

inline constexpr std::array<Layout, 14> kLayouts = {{
    {"dense", [](Draw& draw, tw::DType dtype,
                 int64_t count) { return filled(dtype, draw.shape(count, 2)); }},
    {"transposed", [](Draw& draw, tw::DType dtype,
                      int64_t count) { return filled(dtype, draw.shape(count, 2)).transpose(); }},
    {"thin, transposed",
     [](Draw& draw, tw::DType dtype, int64_t count) {
       const int64_t side = draw.number(2, 17);
       return filled(dtype, draw.shuffled({side, (count / side) + 1})).transpose();
     }},
    {"5-D permuted",
     [](Draw& draw, tw::DType dtype, int64_t count) {
       const tw::Tensor whole = filled(dtype, draw.shape(count, 5));
       return whole.permute(draw.shuffled({0, 1, 2, 3, 4}));
     }},
    {"step 2", [](Draw&, tw::DType dtype,
                  int64_t count) { return filled(dtype, {2 * count}).slice(0, 0, 2 * count, 2); }},
    {"step 3", [](Draw&, tw::DType dtype,
                  int64_t count) { return filled(dtype, {3 * count}).slice(0, 0, 3 * count, 3); }},
    {"reversed",
     [](Draw& draw, tw::DType dtype, int64_t count) {
       const tw::Tensor whole = filled(dtype, draw.shape(count, 3));
       return whole.flip(static_cast<size_t>(draw.number(0, 2)));
     }},
    {"cropped",
     [](Draw& draw, tw::DType dtype, int64_t count) {
       const std::vector<int64_t> shape = draw.shape(count, 2);
       return filled(dtype, {shape[0], shape[1] + 1}).slice(1, 0, shape[1]);
     }},
    {"image to planes",
     [](Draw&, tw::DType dtype, int64_t count) {
       return filled(dtype, {(count / 3) + 1, 3}).transpose();
     }},
    {"planes to image",
     [](Draw&, tw::DType dtype, int64_t count) {
       return filled(dtype, {3, (count / 3) + 1}).transpose();
     }},
    {"RGB to BGR", [](Draw&, tw::DType dtype,
                      int64_t count) { return filled(dtype, {(count / 3) + 1, 3}).flip(1); }},
    {"sparse COO",
     [](Draw&, tw::DType dtype, int64_t count) {
       const int64_t entries = (count * static_cast<int64_t>(dtype.width()) / 24) + 1;
       return tw::Tensor::sparse_coo(filled(tw::DType::int64, {2, entries}),
                                     filled(dtype, {entries}), {kIds, kIds});
     }},
    {"selected rows",
     [](Draw& draw, tw::DType dtype, int64_t count) {
       const std::vector<int64_t> shape = draw.shape(count, 2);
       return tw::Tensor::selected_rows(filled(tw::DType::int64, {shape[0]}), filled(dtype, shape),
                                        kIds);
     }},
    {"strings",
     [](Draw& draw, tw::DType dtype, int64_t count) {
       const int64_t bytes = count * static_cast<int64_t>(dtype.width());
       const int64_t length = draw.scale(1, bytes);
       const int64_t strings = (bytes / (length + 8)) + 1;
       std::vector<int64_t> offsets;
       for (int64_t index = 0; index <= strings; ++index) offsets.push_back(index * length);
       return tw::Tensor::strings(tw::Tensor::adopt(std::move(offsets)),
                                  filled(tw::DType::uint8, {strings * length}).bytes(), {strings});
     }},
}};

/// The least of a few batches of at least 2 ms.
inline double seconds(const std::function<void()>& work) {
  using Clock = std::chrono::steady_clock;
  work();
  double least = HUGE_VAL;
  for (int batch = 0; batch < 3; ++batch) {
    const auto start = Clock::now();
    int calls = 0;
    for (int more = 1; Clock::now() - start < std::chrono::milliseconds(2); more *= 2) {
      for (int call = 0; call < more; ++call, ++calls) work();
    }
    least = std::min(
        least, std::chrono::duration<double>(Clock::now() - start).count() / std::max(calls, 1));
  }
  return least;
}

/// A round trip to copies through a backend, or a row-major copy of each tensor.
enum class Work : uint8_t { wire, protobuf, iobuf, clone };
enum class Filter : uint8_t { none, checksums, compress, lz4, shuffle_zstd, delta };

struct Cell {
  Cell(uint64_t seed, int64_t index, int64_t most_bytes)
      : draw((seed << 32) + static_cast<uint64_t>(index)),
        layout(draw.one_of(kLayouts)),
        dtype(draw.one_of(std::array{tw::DType::uint8, tw::DType::bfloat16, tw::DType::float32,
                                     tw::DType::int64, tw::DType::complex128})),
        bytes(draw.scale(16, most_bytes)),
        tensors(draw.number(0, 2) != 0 ? 1 : draw.scale(1, std::min<int64_t>(bytes / 16, 1000000))),
        // Views that cover a block travel as they are, so copying them is a job of its own.
        work(draw.number(0, 3) == 0 ? Work::clone : static_cast<Work>(draw.number(0, 3))),
        filter(work == Work::clone || draw.number(0, 1) == 0
                   ? Filter::none
                   : static_cast<Filter>(draw.number(1, 5))) {}

  tw::Message make_message() {
    tw::Message message;
    for (int64_t index = 0; index < tensors; ++index) {
      message.add(layout.make(draw, dtype, bytes / tensors / static_cast<int64_t>(dtype.width())));
    }
    return message;
  }

  Draw draw;
  Layout layout;
  tw::DType dtype;
  int64_t bytes;
  int64_t tensors;
  Work work;
  Filter filter;
};

/// Calls `run(index, cell)` for the arguments SEED MOST_BYTES INDEX...
template <class Run>
void for_each_cell(int argc, char** argv, Run run) {
  for (int at = 3; at < argc; ++at) {
    const int64_t index = std::stoll(argv[at]);
    Cell cell(std::stoull(argv[1]), index, std::stoll(argv[2]));
    run(index, cell);
  }
}

}  // namespace bench::sweep
