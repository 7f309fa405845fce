// Planes whose two sides lie in opposite orders. Included once for each SIMD level.
#if defined(TENSORWIRE_TRANSPOSE_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWIRE_TRANSPOSE_KERNELS_INL_H
#undef TENSORWIRE_TRANSPOSE_KERNELS_INL_H
#else
#define TENSORWIRE_TRANSPOSE_KERNELS_INL_H
#endif

#include <hwy/cache_control.h>

#include "core/line_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwire::kernels::HWY_NAMESPACE {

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

// `kSquares` squares of 16 bytes a side, side by side in registers. `address(row)` says where a row
// lies. Squares that lie apart in memory number their rows on from one to the next.
template <int64_t kWidth, size_t kSquares>
class Square {
 public:
  // GCC would compile a default one without the target's instructions, which NEON's vectors need.
  HWY_INLINE Square() {}  // NOLINT(modernize-use-equals-default)

  template <class Address>
  HWY_INLINE void load(Address address) {
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) {
      rows_[i] = hn::LoadU(Bytes<kSquares>(), reinterpret_cast<const uint8_t*>(address(i)));
    }
  }
  template <class Address>
  HWY_INLINE void store(Address address) const {
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) {
      hn::StoreU(rows_[i], Bytes<kSquares>(), reinterpret_cast<uint8_t*>(address(i)));
    }
  }
  template <class Address>
  HWY_INLINE void load_apart(Address address) {
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) rows_[i] = load_row<kSquares>(address, i);
  }
  template <class Address>
  HWY_INLINE void store_apart(Address address) const {
#pragma GCC unroll 16
    for (int i = 0; i < kSide; ++i) store_row<kSquares>(rows_[i], address, i);
  }

  // Each round interleaves row i with row i + side / 2, and log2(side) such rounds are a transpose.
  HWY_INLINE void transpose() {
    const hn::FixedTag<hwy::UnsignedFromSize<kWidth>, kSide * kSquares> lanes;
    Row mixed[kSide];
#pragma GCC unroll 4
    for (int round = 1; round < kSide; round *= 2) {
#pragma GCC unroll 8
      for (int64_t i = 0; i < kSide / 2; ++i) {
        const auto upper = hn::BitCast(lanes, rows_[i]);
        const auto lower = hn::BitCast(lanes, rows_[i + (kSide / 2)]);
        mixed[2 * i] = hn::BitCast(Bytes<kSquares>(), hn::InterleaveLower(lanes, upper, lower));
        mixed[(2 * i) + 1] =
            hn::BitCast(Bytes<kSquares>(), hn::InterleaveUpper(lanes, upper, lower));
      }
#pragma GCC unroll 16
      for (int i = 0; i < kSide; ++i) rows_[i] = mixed[i];
    }
  }

 private:
  static constexpr int64_t kSide = 16 / kWidth;
  template <size_t kCount>
  using Bytes = hn::FixedTag<uint8_t, 16 * kCount>;
  using Row = hn::Vec<Bytes<kSquares>>;

  template <size_t kCount, class Address>
  static HWY_INLINE auto load_row(Address address, int64_t row) {
    if constexpr (kCount == 1) {
      return hn::LoadU(Bytes<1>(), reinterpret_cast<const uint8_t*>(address(row)));
    } else {
      return hn::Combine(Bytes<kCount>(), load_row<kCount / 2>(address, row + (kSide * kCount / 2)),
                         load_row<kCount / 2>(address, row));
    }
  }
  template <size_t kCount, class Address>
  static HWY_INLINE void store_row(hn::Vec<Bytes<kCount>> bytes, Address address, int64_t row) {
    if constexpr (kCount == 1) {
      hn::StoreU(bytes, Bytes<1>(), reinterpret_cast<uint8_t*>(address(row)));
    } else {
      const Bytes<kCount / 2> half;
      store_row<kCount / 2>(hn::LowerHalf(half, bytes), address, row);
      store_row<kCount / 2>(hn::UpperHalf(half, bytes), address, row + (kSide * kCount / 2));
    }
  }

  Row rows_[kSide];
};

// The squares end up side by side. Source rows past `last` repeat it.
template <int64_t kWidth, size_t kSquares = 1>
HWY_INLINE void transpose_square(std::byte* to, int64_t to_step, const std::byte* from,
                                 int64_t from_step, int64_t last = INT64_MAX) {
  Square<kWidth, kSquares> rows;
  rows.load_apart([=](int64_t row) { return from + (std::min(row, last) * from_step); });
  rows.transpose();
  rows.store([=](int64_t row) { return to + (row * to_step); });
}

// A transpose with a side shorter than a square. Loads run on past the short side, while the source
// lasts, and what they bring stays in the tile.
template <int64_t kWidth>
void transpose_narrow(const Plane& plane) {
  constexpr int64_t kSide = 16 / kWidth;
  constexpr int64_t kPitch = 256;
  const auto [to, from, outer, inner, width, bypass_cache, from_end] = plane;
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

// Goes by tiles, so that both sides see runs of whole cache lines. A last square or tile overlaps
// its neighbour instead of being cut.
template <int64_t kWidth, size_t kSquares>
void transpose_tiles(const Plane& plane) {
  constexpr int64_t kSide = 16 / kWidth;
  constexpr int64_t kAtOnce = kSide * kSquares;  // Columns.
  constexpr int64_t kRows = kWidth <= 2 ? 128 / kWidth : 256 / kWidth;
  constexpr int64_t kColumns = 256 / kWidth;
  constexpr int64_t kPitch = (kColumns * kWidth) + kLine;
  const auto [to, from, outer, inner, width, bypass_cache, from_end] = plane;
  // Rows are staged to be streamed, or if their pitch would crowd them into a few sets of the
  // cache.
  constexpr int64_t kCrowdingPitch = 2048;
  const bool staged =
      outer.to_step > kPitch && (bypass_cache || outer.to_step % kCrowdingPitch == 0);
  // Only whole lines can bypass the cache. If rows start anywhere, a tile takes one line more, and
  // each row goes from its first line boundary in this tile to that in the next.
  const bool skewed = staged && bypass_cache && (to_line(to) != 0 || outer.to_step % kLine != 0);
  alignas(kLine) std::byte tile[kRows * kPitch];
  for (int64_t next_column = 0; next_column < inner.length; next_column += kColumns) {
    const int64_t column = std::min(next_column, inner.length - kAtOnce);
    const int64_t columns = std::min(skewed ? kPitch / kWidth : kColumns, inner.length - column);
    for (int64_t next_row = 0; next_row < outer.length; next_row += kRows) {
      const int64_t row = std::min(next_row, outer.length - kSide);
      const int64_t rows = std::min(kRows, outer.length - row);
      const std::byte* source = from + (row * kWidth) + (column * inner.from_step);
      std::byte* target = to + (row * outer.to_step) + (column * kWidth);
      std::byte* squares = staged ? tile : target;
      const int64_t pitch = staged ? kPitch : outer.to_step;
      for (int64_t next_j = 0; next_j < columns; next_j += kAtOnce) {
        const int64_t j = std::min(next_j, columns - kAtOnce);
        // The hardware does not follow so many short runs, so fetch the next tile's by hand.
        for (int64_t ahead = j;
             (staged || bypass_cache) && next_row + kRows < outer.length && ahead < j + kAtOnce;
             ++ahead) {
          for (int64_t line = 0; line < kRows * kWidth; line += kLine) {
            hwy::Prefetch(source + (ahead * inner.from_step) + (kRows * kWidth) + line);
          }
        }
        for (int64_t next_i = 0; next_i < rows; next_i += kSide) {
          const int64_t i = std::min(next_i, rows - kSide);
          transpose_square<kWidth, kSquares>(squares + (i * pitch) + (j * kWidth), pitch,
                                             source + (j * inner.from_step) + (i * kWidth),
                                             inner.from_step);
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
}

template <int64_t kWidth>
bool try_transpose(const Plane& plane) {
  constexpr int64_t kSide = 16 / kWidth;
  constexpr int64_t kWidest = HWY_MAX_BYTES / 16;
  if (plane.outer.length < kSide || plane.inner.length < kSide) {
    transpose_narrow<kWidth>(plane);
  } else if (plane.inner.length < kSide * kWidest) {
    transpose_tiles<kWidth, 1>(plane);
  } else {
    transpose_tiles<kWidth, kWidest>(plane);
  }
  return true;
}

#else

template <int64_t kWidth>
bool try_transpose(const Plane& /*plane*/) {
  return false;
}

#endif

}  // namespace tensorwire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
