#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "core/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/copy_kernels.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorwire::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr int64_t kLine = 64;

HWY_INLINE int64_t to_line(const std::byte* address) {
  return static_cast<int64_t>((0 - reinterpret_cast<uintptr_t>(address)) % kLine);
}

// Stores whole cache lines around the cache. The caller flushes.
HWY_INLINE void stream_run(std::byte* to, const std::byte* from, size_t size) {
  const hn::ScalableTag<uint8_t> bytes;
  const size_t unit = std::max<size_t>(kLine, hn::Lanes(bytes));
  size_t done = std::min(size, (0 - reinterpret_cast<uintptr_t>(to)) % unit);
  if (done != 0) std::memcpy(to, from, done);
  for (const size_t end = done + ((size - done) / unit * unit); done < end;
       done += hn::Lanes(bytes)) {
    hn::Stream(hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(from + done)), bytes,
               reinterpret_cast<uint8_t*>(to + done));
  }
  if (done != size) std::memcpy(to + done, from + done, size - done);
}

// Two moves that overlap, for `kLeast` to twice as many bytes.
template <size_t kLeast>
HWY_INLINE void copy_ends(std::byte* to, const std::byte* from, size_t size) {
  std::memcpy(to, from, kLeast);
  std::memcpy(to + size - kLeast, from + size - kLeast, kLeast);
}

HWY_INLINE void copy_run(std::byte* to, const std::byte* from, size_t size, bool bypass_cache) {
  if (bypass_cache && size >= 4 * kLine) return stream_run(to, from, size);
  if (size > 128) return static_cast<void>(std::memcpy(to, from, size));
  if (size >= 64) return copy_ends<64>(to, from, size);
  if (size >= 32) return copy_ends<32>(to, from, size);
  if (size >= 16) return copy_ends<16>(to, from, size);
  if (size >= 8) return copy_ends<8>(to, from, size);
  if (size >= 4) return copy_ends<4>(to, from, size);
  if (size >= 2) return copy_ends<2>(to, from, size);
  *to = *from;
}

// `plane` from row `row` on.
Plane rows_from(Plane plane, int64_t row) {
  plane.to += row * plane.outer.to_step;
  plane.from += row * plane.outer.from_step;
  plane.outer.length -= row;
  return plane;
}

// With both steps known, the compiler turns this into vector loads and shuffles.
template <int64_t kWidth, int64_t kStep>
HWY_NOINLINE void gather(std::byte* HWY_RESTRICT to, const std::byte* HWY_RESTRICT from,
                         int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    std::memcpy(to + (i * kWidth), from + (i * kStep * kWidth), kWidth);
  }
}

// The same for a step of -1 and a line too short for the compiler's loop, whose remainder is
// scalar. The last vector overlaps the one before it.
template <int64_t kWidth>
HWY_INLINE void reverse_short(std::byte* to, const std::byte* from, int64_t length) {
#if HWY_TARGET == HWY_SCALAR
  gather<kWidth, -1>(to, from, length);
#else
  constexpr int64_t kCount = 16 / kWidth;
  const hn::Full128<uint8_t> bytes;
  const auto order = hn::Xor(hn::Iota(bytes, 0), hn::Set(bytes, 16 - kWidth));
  for (int64_t next = 0; next < length; next += kCount) {
    const int64_t at = std::min(next, length - kCount);
    const auto* source = reinterpret_cast<const uint8_t*>(from - ((at + kCount - 1) * kWidth));
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(bytes, source), order), bytes,
               reinterpret_cast<uint8_t*>(to + (at * kWidth)));
  }
#endif
}

// `kWidth` is 0 for a width that is known only at run time.
template <int64_t kWidth>
HWY_INLINE void copy_line(std::byte* to, const std::byte* from, const Axis axis, size_t width) {
  constexpr int64_t kWorthVectors = 16;
  if constexpr (kWidth == 1 || kWidth == 2 || kWidth == 4 || kWidth == 8) {
    if (axis.to_step == kWidth && axis.length >= kWorthVectors) {
      if (axis.from_step == -kWidth && axis.length * kWidth <= 8 * kLine) {
        return reverse_short<kWidth>(to, from, axis.length);
      }
      if (axis.from_step == -kWidth) return gather<kWidth, -1>(to, from, axis.length);
      if (axis.from_step == 0) return gather<kWidth, 0>(to, from, axis.length);
      if (axis.from_step == 2 * kWidth) return gather<kWidth, 2>(to, from, axis.length);
      if (axis.from_step == 3 * kWidth) return gather<kWidth, 3>(to, from, axis.length);
      if (axis.from_step == 4 * kWidth) return gather<kWidth, 4>(to, from, axis.length);
    }
  }
  for (int64_t i = 0; i < axis.length; ++i) {
    copy_run(to + (i * axis.to_step), from + (i * axis.from_step), kWidth != 0 ? kWidth : width,
             false);
  }
}

// Any plane, an element at a time. Where the two sides disagree on the order, or lines are short,
// it goes by tiles that stay in cache, along each tile's longer side.
template <int64_t kWidth>
void copy_elements(const Plane& plane) {
  constexpr int64_t kTile = 32;
  const auto [to, from, outer, inner, width, bypass_cache, from_end, table] = plane;
  if (!table.empty()) {
    for (int64_t row = 0; row < outer.length; ++row) {
#pragma GCC unroll 4
      for (const Offsets& element : table) {
        copy_run(to + (row * outer.to_step) + element.to,
                 from + (row * outer.from_step) + element.from, kWidth != 0 ? kWidth : width,
                 false);
      }
    }
    return;
  }
  if (inner.length >= kTile / 2 &&
      (outer.from_step == 0 || std::abs(outer.from_step) >= std::abs(inner.from_step))) {
    for (int64_t row = 0; row < outer.length; ++row) {
      copy_line<kWidth>(to + (row * outer.to_step), from + (row * outer.from_step), inner, width);
    }
    return;
  }
  const int64_t height = kTile * kTile / std::min(kTile, inner.length);
  for (int64_t row = 0; row < outer.length; row += height) {
    for (int64_t column = 0; column < inner.length; column += kTile) {
      Axis across{std::min(height, outer.length - row), outer.to_step, outer.from_step};
      Axis along{std::min(kTile, inner.length - column), inner.to_step, inner.from_step};
      if (along.length < kTile / 2 && along.length < across.length) std::swap(along, across);
      std::byte* tile_to = to + (row * outer.to_step) + (column * inner.to_step);
      const std::byte* tile_from = from + (row * outer.from_step) + (column * inner.from_step);
      for (int64_t i = 0; i < across.length; ++i) {
        copy_line<kWidth>(tile_to + (i * across.to_step), tile_from + (i * across.from_step), along,
                          width);
      }
    }
  }
}

// Interleaved channels to planes, or back: a transpose with one very short side.
template <int64_t kWidth, int64_t kChannels, bool kToPlanes>
HWY_NOINLINE void shuffle_channels(std::byte* HWY_RESTRICT to, const std::byte* HWY_RESTRICT from,
                                   int64_t plane_step, int64_t length) {
#pragma GCC ivdep
  for (int64_t i = 0; i < length; ++i) {
#pragma GCC unroll 4
    for (int64_t channel = 0; channel < kChannels; ++channel) {
      const int64_t planar = (channel * plane_step) + (i * kWidth);
      const int64_t interleaved = ((i * kChannels) + channel) * kWidth;
      std::memcpy(to + (kToPlanes ? planar : interleaved),
                  from + (kToPlanes ? interleaved : planar), kWidth);
    }
  }
}

template <int64_t kWidth, int64_t kChannels>
bool try_channels(const Plane& plane) {
  if (plane.outer.length == kChannels && plane.inner.from_step == kChannels * kWidth) {
    shuffle_channels<kWidth, kChannels, true>(plane.to, plane.from, plane.outer.to_step,
                                              plane.inner.length);
    return true;
  }
  if (plane.inner.length == kChannels && plane.outer.to_step == kChannels * kWidth) {
    shuffle_channels<kWidth, kChannels, false>(plane.to, plane.from, plane.inner.from_step,
                                               plane.outer.length);
    return true;
  }
  return false;
}

#if HWY_TARGET != HWY_SCALAR && !HWY_HAVE_SCALABLE

// Transposes a square of 16 bytes a side in registers. Each round interleaves row i with row
// i + side / 2, and log2(side) such rounds are a transpose. Source rows past `last` repeat it.
template <int64_t kWidth>
HWY_INLINE void transpose_square(std::byte* to, int64_t to_step, const std::byte* from,
                                 int64_t from_step, int64_t last = 15) {
  constexpr int kSide = 16 / kWidth;
  const hn::Full128<uint8_t> bytes;
  const hn::Full128<hwy::UnsignedFromSize<kWidth>> lanes;
  decltype(hn::Zero(lanes)) rows[kSide];
  decltype(hn::Zero(lanes)) mixed[kSide];
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    rows[i] =
        hn::BitCast(lanes, hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(
                                                from + (std::min<int64_t>(i, last) * from_step))));
  }
#pragma GCC unroll 4
  for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
    for (int64_t i = 0; i < kSide / 2; ++i) {
      mixed[2 * i] = hn::InterleaveLower(lanes, rows[i], rows[i + (kSide / 2)]);
      mixed[(2 * i) + 1] = hn::InterleaveUpper(lanes, rows[i], rows[i + (kSide / 2)]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < kSide; ++i) {
    hn::StoreU(hn::BitCast(bytes, rows[i]), bytes, reinterpret_cast<uint8_t*>(to + (i * to_step)));
  }
}

// A transpose with a side shorter than a square. Loads run on past the short side, while the source
// lasts, and what they bring stays in the tile.
template <int64_t kWidth>
void transpose_narrow(const Plane& plane) {
  constexpr int64_t kSide = 16 / kWidth;
  constexpr int64_t kPitch = 256;
  const auto [to, from, outer, inner, width, bypass_cache, from_end, table] = plane;
  alignas(kLine) std::byte tile[kSide * kPitch];
  // Rows with no gaps between them can be stored whole, each mending the last one's excess.
  const bool abutting = outer.to_step == inner.length * kWidth && inner.length < kSide;
  for (int64_t row = 0; row < outer.length; row += kSide) {
    const int64_t rows = std::min(kSide, outer.length - row);
    for (int64_t column = 0; column < inner.length; column += kPitch / kWidth) {
      const int64_t columns = std::min(kPitch / kWidth, inner.length - column);
      const std::byte* source = from + (row * kWidth) + (column * inner.from_step);
      std::byte* target = to + (row * outer.to_step) + (column * kWidth);
      if (from_end - source < 16 + std::max<int64_t>((columns - 1) * inner.from_step, 0)) {
        for (int64_t i = 0; i < rows; ++i) {
          copy_line<kWidth>(target + (i * outer.to_step), source + (i * kWidth),
                            {columns, kWidth, inner.from_step}, width);
        }
      } else if (abutting && row + (2 * kSide) <= outer.length) {
        transpose_square<kWidth>(target, outer.to_step, source, inner.from_step, columns - 1);
      } else {
        for (int64_t j = 0; j < columns; j += kSide) {
          transpose_square<kWidth>(tile + (j * kWidth), kPitch, source + (j * inner.from_step),
                                   inner.from_step, columns - 1 - j);
        }
        for (int64_t i = 0; i < rows; ++i) {
          copy_run(target + (i * outer.to_step), tile + (i * kPitch),
                   static_cast<size_t>(columns * kWidth), false);
        }
      }
    }
  }
}

// Short rows that abut in the destination and lie close in the source, such as pixels whose
// channels are reversed or dropped: one byte shuffle moves as many as fit in 16 bytes. Returns how
// many rows it has copied.
int64_t shuffle_rows(const Plane& plane) {
  constexpr int64_t kWorthATable = 32;
  const auto [to, from, outer, inner, element, bypass_cache, from_end, table] = plane;
  const auto width = static_cast<int64_t>(element);
  const int64_t lowest = std::min<int64_t>((inner.length - 1) * inner.from_step, 0);
  const int64_t span = std::abs((inner.length - 1) * inner.from_step) + width;
  if (outer.length < kWorthATable || inner.to_step != width ||
      outer.to_step != inner.length * width || outer.to_step > 16 || span > 16 ||
      outer.from_step <= 0) {
    return 0;
  }
  const int64_t group = std::min(16 / outer.to_step, ((16 - span) / outer.from_step) + 1);
  alignas(16) uint8_t picks[16] = {};
  for (int64_t at = 0; at < group * outer.to_step; ++at) {
    picks[at] = static_cast<uint8_t>((at / outer.to_step * outer.from_step) +
                                     (at % outer.to_step / width * inner.from_step) + (at % width) -
                                     lowest);
  }
  // Each store's excess is mended by the next, and neither side may run past its end.
  const int64_t end = outer.length - (16 / std::min(outer.to_step, outer.from_step)) - 1;
  const hn::Full128<uint8_t> bytes;
  const auto order = hn::Load(bytes, picks);
  int64_t row = 0;
  for (; row < end; row += group) {
    const auto* source = reinterpret_cast<const uint8_t*>(from + (row * outer.from_step) + lowest);
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(bytes, source), order), bytes,
               reinterpret_cast<uint8_t*>(to + (row * outer.to_step)));
  }
  return row;
}

// Goes through a tile in L1, so that both sides see runs of whole cache lines however their
// strides collide in the cache. A last square or tile overlaps its neighbour instead of being cut.
template <int64_t kWidth>
bool try_transpose(const Plane& plane) {
  constexpr int64_t kSide = 16 / kWidth;
  constexpr int64_t kRows = kWidth <= 2 ? 128 / kWidth : 256 / kWidth;
  constexpr int64_t kColumns = 256 / kWidth;
  constexpr int64_t kPitch = (kColumns * kWidth) + kLine;
  const auto [to, from, outer, inner, width, bypass_cache, from_end, table] = plane;
  if (outer.length < kSide || inner.length < kSide) {
    transpose_narrow<kWidth>(plane);
    return true;
  }

  // Short destination rows lie close together, and need no staging.
  const bool staged = outer.to_step > kPitch;
  // Only whole lines can bypass the cache. If rows start anywhere, a tile takes one line more, and
  // each row goes from its first line boundary in this tile to that in the next.
  const bool skewed = staged && bypass_cache && (to_line(to) != 0 || outer.to_step % kLine != 0);
  alignas(kLine) std::byte tile[kRows * kPitch];
  for (int64_t next_column = 0; next_column < inner.length; next_column += kColumns) {
    const int64_t column = std::min(next_column, inner.length - kSide);
    const int64_t columns = std::min(skewed ? kPitch / kWidth : kColumns, inner.length - column);
    for (int64_t next_row = 0; next_row < outer.length; next_row += kRows) {
      const int64_t row = std::min(next_row, outer.length - kSide);
      const int64_t rows = std::min(kRows, outer.length - row);
      const std::byte* source = from + (row * kWidth) + (column * inner.from_step);
      std::byte* target = to + (row * outer.to_step) + (column * kWidth);
      std::byte* squares = staged ? tile : target;
      const int64_t pitch = staged ? kPitch : outer.to_step;
      for (int64_t next_j = 0; next_j < columns; next_j += kSide) {
        const int64_t j = std::min(next_j, columns - kSide);
        // The hardware does not follow so many short runs, so fetch the next tile's by hand.
        for (int64_t ahead = j;
             (staged || bypass_cache) && next_row + kRows < outer.length && ahead < j + kSide;
             ++ahead) {
          for (int64_t line = 0; line < kRows * kWidth; line += kLine) {
            hwy::Prefetch(source + (ahead * inner.from_step) + (kRows * kWidth) + line);
          }
        }
        for (int64_t next_i = 0; next_i < rows; next_i += kSide) {
          const int64_t i = std::min(next_i, rows - kSide);
          transpose_square<kWidth>(squares + (i * pitch) + (j * kWidth), pitch,
                                   source + (j * inner.from_step) + (i * kWidth), inner.from_step);
        }
      }
      for (int64_t i = 0; staged && i < rows; ++i) {
        std::byte* run = target + (i * outer.to_step);
        const int64_t skew = skewed ? to_line(run) : 0;
        const int64_t begin = column != 0 && column == next_column ? skew : 0;
        const int64_t end = std::min((kColumns * kWidth) + skew, columns * kWidth);
        if (begin >= end) continue;
        copy_run(run + begin, tile + (i * kPitch) + begin, static_cast<size_t>(end - begin),
                 bypass_cache);
      }
    }
  }
  return true;
}

#else

template <int64_t kWidth>
bool try_transpose(const Plane& /*plane*/) {
  return false;
}

int64_t shuffle_rows(const Plane& /*plane*/) { return 0; }

#endif

template <int64_t kWidth>
void copy_lanes(const Plane& plane) {
  if (plane.inner.to_step == kWidth && plane.outer.from_step == kWidth &&
      (try_channels<kWidth, 2>(plane) || try_channels<kWidth, 3>(plane) ||
       try_channels<kWidth, 4>(plane) || try_transpose<kWidth>(plane))) {
    return;
  }
  copy_elements<kWidth>(plane);
}

void copy_by_width(const Plane& plane) {
  switch (plane.width) {
    case 1:
      return copy_lanes<1>(plane);
    case 2:
      return copy_lanes<2>(plane);
    case 3:
      return copy_elements<3>(plane);
    case 4:
      return copy_lanes<4>(plane);
    case 6:
      return copy_elements<6>(plane);
    case 8:
      return copy_lanes<8>(plane);
    case 12:
      return copy_elements<12>(plane);
    case 16:
      return copy_elements<16>(plane);
    default:
      return copy_elements<0>(plane);
  }
}

void copy_plane(const Plane& plane) {
  const auto width = static_cast<int64_t>(plane.width);
  if (plane.inner.to_step == width && plane.inner.from_step == width) {
    for (int64_t row = 0; row < plane.outer.length; ++row) {
      copy_run(plane.to + (row * plane.outer.to_step), plane.from + (row * plane.outer.from_step),
               static_cast<size_t>(plane.inner.length * width), plane.bypass_cache);
    }
  } else {
    copy_by_width(rows_from(plane, shuffle_rows(plane)));
  }
  if (plane.bypass_cache) hwy::FlushStream();
}

void stream(std::byte* to, const std::byte* from, size_t size) {
  stream_run(to, from, size);
  hwy::FlushStream();
}

}  // namespace
}  // namespace tensorwire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwire::kernels {

HWY_EXPORT(copy_plane);
HWY_EXPORT(stream);

void copy_plane(const Plane& plane) { HWY_DYNAMIC_DISPATCH(copy_plane)(plane); }

void stream(std::byte* to, const std::byte* from, size_t size) {
  HWY_DYNAMIC_DISPATCH(stream)(to, from, size);
}

}  // namespace tensorwire::kernels
#endif
