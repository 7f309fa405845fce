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
  /// If not empty, the elements of a row, in place of `inner`.
  std::span<const Offsets> table = {};
};

void copy_plane(const Plane& plane);

/// A plain copy whose stores bypass the cache.
void stream(std::byte* to, const std::byte* from, size_t size);

/// The largest of `count` unsigned numbers of 1, 4 or 8 bytes; 0 if there are none.
uint64_t largest(const void* values, size_t count, size_t width);

/// Whether no value is negative, or less than the one before it.
bool never_decreases(const int64_t* values, size_t count);

/// Whether, in a matrix of int32 or int64 with `pitch` elements a row, each of the first `pairs`
/// columns sorts strictly before the next one.
bool columns_increase(const void* matrix, size_t rows, size_t pitch, size_t pairs, size_t width);

}  // namespace tensorwire::kernels
