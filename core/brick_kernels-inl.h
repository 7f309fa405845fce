// Copies of bricks. Included once for each SIMD level.
#if defined(TENSORWIRE_BRICK_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWIRE_BRICK_KERNELS_INL_H
#undef TENSORWIRE_BRICK_KERNELS_INL_H
#else
#define TENSORWIRE_BRICK_KERNELS_INL_H
#endif

#include "core/transpose_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwire::kernels::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR && !HWY_HAVE_SCALABLE

// The hardware does not follow so many short runs.
template <class Corners>
HWY_INLINE void prefetch_runs(const Corners& corners, int64_t offset, int64_t size) {
  for (int64_t at = 0; at < size + kLine - 1; at += kLine) {
    for (const std::byte* corner : corners) hwy::Prefetch(corner + offset + std::min(at, size - 1));
  }
}

// Gives each brick a lane. Transposing the runs of the source makes a vector of each element. The
// vectors are set aside in the order of the destination, and transposed back into its runs. So any
// permutation costs two transposes. The last square of a run overlaps the one before it.
template <int64_t kWidth>
bool try_lanes(const Brick& brick, std::span<const Offsets> corners) {
  constexpr int64_t kSide = 16 / kWidth;
  constexpr size_t kSquares = HWY_MIN(HWY_MAX_BYTES / 16, 2);
  constexpr size_t kLanes = kSide * kSquares;
  using Rows = Square<kWidth, kSquares>;
  const auto [to, from, width, elements, by_source, to_run, from_run, prefetch] = brick;
  if (by_source.empty()) return false;
  alignas(kLine) std::byte tile[Brick::kMostElements][16 * kSquares];
  for (size_t first = 0; first < corners.size(); first += kLanes) {
    // Lanes that are left over repeat the last brick.
    std::byte* targets[kLanes];
    const std::byte* sources[kLanes];
    for (size_t lane = 0; lane < kLanes; ++lane) {
      const Offsets corner = corners[std::min(first + lane, corners.size() - 1)];
      targets[lane] = to + corner.to;
      sources[lane] = from + corner.from;
    }
    for (int64_t run = 0; run < std::ssize(elements); run += from_run) {
      if (prefetch && run + from_run < std::ssize(elements)) {
        prefetch_runs(sources, elements[by_source[run + from_run]].from, from_run * kWidth);
      }
      for (int64_t next = 0; next < from_run; next += kSide) {
        const int16_t* places = &by_source[run + std::min(next, from_run - kSide)];
        const int64_t offset = elements[*places].from;
        Rows rows;
        rows.load_apart([&](int64_t lane) { return sources[lane] + offset; });
        rows.transpose();
        rows.store([&](int64_t row) { return tile[places[row]]; });
      }
    }
    for (int64_t run = 0; run < std::ssize(elements); run += to_run) {
      if (prefetch && run + to_run < std::ssize(elements)) {
        prefetch_runs(targets, elements[run + to_run].to, to_run * kWidth);
      }
      for (int64_t next = 0; next < to_run; next += kSide) {
        const int64_t place = run + std::min(next, to_run - kSide);
        const int64_t offset = elements[place].to;
        Rows rows;
        rows.load([&](int64_t row) { return tile[place + row]; });
        rows.transpose();
        rows.store_apart([&](int64_t lane) { return targets[lane] + offset; });
      }
    }
  }
  return true;
}

#else

template <int64_t kWidth>
bool try_lanes(const Brick& /*brick*/, std::span<const Offsets> /*corners*/) {
  return false;
}

#endif

// `kWidth` is 0 for a width that is known only at run time.
template <int64_t kWidth>
void copy_bricks_of(const Brick& brick, std::span<const Offsets> corners) {
  if constexpr (kWidth == 1 || kWidth == 2 || kWidth == 4 || kWidth == 8) {
    if (try_lanes<kWidth>(brick, corners)) return;
  }
  const auto [to, from, width, elements, by_source, to_run, from_run, prefetch] = brick;
  for (const Offsets corner : corners) {
#pragma GCC unroll 4
    for (const Offsets& element : elements) {
      copy_run(to + corner.to + element.to, from + corner.from + element.from,
               kWidth != 0 ? kWidth : width, false);
    }
  }
}

}  // namespace tensorwire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
