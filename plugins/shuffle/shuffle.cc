// Byte planes: the first byte of every element of the block, then every second byte, and so on.
#include <tensorwire/sdk.h>

#include <bit>
#include <cstring>

namespace {

namespace sdk = tensorwire::sdk;

// Zipping 16 bytes is one instruction on every x86-64 and AArch64, so no dispatch is needed.
using Vector [[gnu::vector_size(16)]] = uint8_t;
constexpr size_t kLanes = sizeof(Vector);

enum class Direction : uint8_t { to_planes, to_elements };

// Each round zips the first half of the bytes with the second, which rotates the bits of a byte's
// position left by one. A transposition is such a rotation by several bits.
template <size_t kWidth, int kRounds>
[[gnu::always_inline]] inline void zip(Vector (&vectors)[kWidth]) {
  if constexpr (kRounds > 0) {
    Vector zipped[kWidth];
#pragma GCC unroll 8
    for (size_t index = 0; index < kWidth / 2; ++index) {
      const Vector a = vectors[index];
      const Vector b = vectors[index + (kWidth / 2)];
      zipped[2 * index] =
          __builtin_shufflevector(a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
      zipped[(2 * index) + 1] = __builtin_shufflevector(a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28,
                                                        13, 29, 14, 30, 15, 31);
    }
    zip<kWidth, kRounds - 1>(zipped);
#pragma GCC unroll 16
    for (size_t index = 0; index < kWidth; ++index) vectors[index] = zipped[index];
  }
}

// Moves as many of `count` elements as fill whole cache lines of the planes, and returns how many.
// Planes are often a power of two apart, so a line that was left half used would be evicted.
template <Direction kDirection, size_t kWidth>
size_t transpose_lines(const std::byte* from, std::byte* to, size_t count) {
  constexpr size_t kLine = 64;
  size_t done = 0;
  for (; done + kLine <= count; done += kLine) {
    std::byte lines[kWidth][kLine];
    if constexpr (kDirection == Direction::to_elements) {
      for (size_t plane = 0; plane < kWidth; ++plane) {
        std::memcpy(lines[plane], from + (plane * count) + done, kLine);
      }
    }
    for (size_t lane = 0; lane < kLine; lane += kLanes) {
      const size_t elements = (done + lane) * kWidth;
      Vector vectors[kWidth];
      if constexpr (kDirection == Direction::to_planes) {
        for (size_t index = 0; index < kWidth; ++index) {
          std::memcpy(&vectors[index], from + elements + (index * kLanes), kLanes);
        }
        zip<kWidth, std::countr_zero(kLanes)>(vectors);
        for (size_t plane = 0; plane < kWidth; ++plane) {
          std::memcpy(&lines[plane][lane], &vectors[plane], kLanes);
        }
      } else {
        for (size_t plane = 0; plane < kWidth; ++plane) {
          std::memcpy(&vectors[plane], &lines[plane][lane], kLanes);
        }
        zip<kWidth, std::countr_zero(kWidth)>(vectors);
        for (size_t index = 0; index < kWidth; ++index) {
          std::memcpy(to + elements + (index * kLanes), &vectors[index], kLanes);
        }
      }
    }
    if constexpr (kDirection == Direction::to_planes) {
      for (size_t plane = 0; plane < kWidth; ++plane) {
        std::memcpy(to + (plane * count) + done, lines[plane], kLine);
      }
    }
  }
  return done;
}

template <Direction kDirection>
size_t transpose(sdk::Block block) {
  const size_t width = block.dtype()->width;
  const size_t size = block.input().size();
  sdk::require(size % width == 0 && size <= block.output().size(),
               "the block does not hold whole elements, or is too long");
  const std::byte* from = block.input().data();
  std::byte* to = block.output().data();
  const size_t count = size / width;
  size_t done = 0;
  if (width == 2) done = transpose_lines<kDirection, 2>(from, to, count);
  if (width == 4) done = transpose_lines<kDirection, 4>(from, to, count);
  if (width == 8) done = transpose_lines<kDirection, 8>(from, to, count);
  if (width == 16) done = transpose_lines<kDirection, 16>(from, to, count);
  for (size_t plane = 0; plane < width; ++plane) {
    for (size_t element = done; element < count; ++element) {
      if constexpr (kDirection == Direction::to_planes) {
        to[(plane * count) + element] = from[(element * width) + plane];
      } else {
        to[(element * width) + plane] = from[(plane * count) + element];
      }
    }
  }
  return size;
}

struct Shuffle {
  static constexpr const char* name = "shuffle";
  static constexpr uint32_t flags = TW_FILTER_REARRANGES | TW_FILTER_FILLS_OUTPUT;

  static std::optional<size_t> encode(sdk::Block block) {
    if (block.dtype()->width == 1) return std::nullopt;
    return transpose<Direction::to_planes>(block);
  }

  static size_t decode(sdk::Block block) { return transpose<Direction::to_elements>(block); }
};

}  // namespace

TENSORWIRE_PLUGIN(Shuffle)
