// Chooses the loop for a plane or a brick of a strided copy.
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

#include "core/brick_kernels-inl.h"
#include "core/line_kernels-inl.h"
#include "core/transpose_kernels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwire::kernels::HWY_NAMESPACE {
namespace {

// `plane` from row `row` on.
Plane rows_from(Plane plane, int64_t row) {
  plane.to += row * plane.outer.to_step;
  plane.from += row * plane.outer.from_step;
  plane.outer.length -= row;
  return plane;
}

// Any plane, an element at a time. Where the two sides disagree on the order, or lines are short,
// it goes by tiles that stay in cache, along each tile's longer side.
template <int64_t kWidth>
void copy_elements(const Plane& plane) {
  constexpr int64_t kTile = 32;
  const auto [to, from, outer, inner, width, bypass_cache, from_end] = plane;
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

#if HWY_TARGET != HWY_SCALAR && !HWY_HAVE_SCALABLE

// Short rows that abut in the destination and lie close in the source, such as pixels whose
// channels are reversed or dropped: one byte shuffle moves as many as fit in 16 bytes. Returns how
// many rows it has copied.
int64_t shuffle_rows(const Plane& plane) {
  constexpr int64_t kWorthATable = 32;
  const auto [to, from, outer, inner, element, bypass_cache, from_end] = plane;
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

#else

int64_t shuffle_rows(const Plane& /*plane*/) { return 0; }

#endif

template <int64_t kWidth>
void copy_plane_of(const Plane& plane) {
  if constexpr (kWidth == 1 || kWidth == 2 || kWidth == 4 || kWidth == 8) {
    if (plane.inner.to_step == kWidth && plane.outer.from_step == kWidth &&
        (try_channels<kWidth, 2>(plane) || try_channels<kWidth, 3>(plane) ||
         try_channels<kWidth, 4>(plane) || try_transpose<kWidth>(plane))) {
      return;
    }
  }
  copy_elements<kWidth>(plane);
}

// Calls `run` with the width as a constant if it is a usual one, and otherwise with 0.
template <class Run>
void with_width(size_t width, Run run) {
  switch (width) {
    case 1:
      return run(hwy::SizeTag<1>());
    case 2:
      return run(hwy::SizeTag<2>());
    case 3:
      return run(hwy::SizeTag<3>());
    case 4:
      return run(hwy::SizeTag<4>());
    case 6:
      return run(hwy::SizeTag<6>());
    case 8:
      return run(hwy::SizeTag<8>());
    case 12:
      return run(hwy::SizeTag<12>());
    case 16:
      return run(hwy::SizeTag<16>());
    default:
      return run(hwy::SizeTag<0>());
  }
}

void copy_plane(const Plane& whole) {
  const Plane plane = rows_from(whole, shuffle_rows(whole));
  const auto width = static_cast<int64_t>(plane.width);
  if (plane.inner.to_step == width && plane.inner.from_step == width) {
    for (int64_t row = 0; row < plane.outer.length; ++row) {
      copy_run(plane.to + (row * plane.outer.to_step), plane.from + (row * plane.outer.from_step),
               static_cast<size_t>(plane.inner.length * width), plane.bypass_cache);
    }
  } else {
    with_width(plane.width,
               [&]<size_t kWidth>(hwy::SizeTag<kWidth>) { copy_plane_of<kWidth>(plane); });
  }
  if (plane.bypass_cache) hwy::FlushStream();
}

void copy_bricks(const Brick& brick, std::span<const Offsets> corners) {
  with_width(brick.width,
             [&]<size_t kWidth>(hwy::SizeTag<kWidth>) { copy_bricks_of<kWidth>(brick, corners); });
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

HWY_EXPORT(copy_bricks);
HWY_EXPORT(copy_plane);
HWY_EXPORT(stream);

void copy_bricks(const Brick& brick, std::span<const Offsets> corners) {
  HWY_DYNAMIC_DISPATCH(copy_bricks)(brick, corners);
}

void copy_plane(const Plane& plane) { HWY_DYNAMIC_DISPATCH(copy_plane)(plane); }

void stream(std::byte* to, const std::byte* from, size_t size) {
  HWY_DYNAMIC_DISPATCH(stream)(to, from, size);
}

}  // namespace tensorwire::kernels
#endif
