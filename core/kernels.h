// Inner loops, compiled for each SIMD level and chosen at run time. None allocates or starts a
// thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

namespace tensorwire::kernels {

/// One axis of a copy. Steps are in bytes.
struct Axis {
  int64_t length;
  int64_t to_step;
  int64_t from_step;
};

/// Where one element lies on each side, in bytes.
struct Offsets {
  int64_t to;
  int64_t from;
};

/// The two innermost axes of a strided copy, which need not be aligned.
struct Plane {
  std::byte* to;
  const std::byte* from;
  Axis outer;
  Axis inner;  ///< The one with the smallest step in the destination.
  size_t width;
  bool bypass_cache;
  const std::byte* from_end;  ///< Of the whole source, up to which a vector load may reach.
};

void copy_plane(const Plane& plane);

/// A few short axes of a strided copy, spelt out as offsets from a corner.
struct Brick {
  static constexpr int64_t kMostElements = 1024;
  static constexpr size_t kAtOnce = 32;  ///< So many bricks fill the lanes of any width.

  std::byte* to;
  const std::byte* from;
  size_t width;
  std::span<const Offsets> elements;  ///< In the order of the destination.
  /// Indices of those, in the order of the source. Empty unless both runs have 16 bytes or more.
  std::span<const int16_t> by_source;
  // Each order consists of runs of so many contiguous elements.
  int64_t to_run;
  int64_t from_run;
  bool prefetch;
};

void copy_bricks(const Brick& brick, std::span<const Offsets> corners);

/// A plain copy whose stores bypass the cache.
void stream(std::byte* to, const std::byte* from, size_t size);

/// Whether `count` signed numbers of 1, 4 or 8 bytes are all in [0, bound).
bool all_below(const void* values, size_t count, size_t width, uint64_t bound);

/// Whether no value is negative, or less than the one before it.
bool never_decreases(const int64_t* values, size_t count);

/// Whether, in a matrix of int32 or int64 with `pitch` elements a row, each of the first `pairs`
/// columns sorts strictly before the next one.
bool columns_increase(const void* matrix, size_t rows, size_t pitch, size_t pairs, size_t width);

}  // namespace tensorwire::kernels
