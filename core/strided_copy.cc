// Reduces any strided copy to a loop over planes, and shares those between threads.
#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/brick_copy.h"
#include "core/copy.h"
#include "core/layout.h"
#include "core/threads.h"

namespace tensorwire {
namespace {

using kernels::Axis;

// Drops axes of length 1, orders the rest as the destination lies, and merges neighbours that
// are one run on both sides.
Axes simplified_axes(kernels::Plane& origin, const int64_t* to_strides, const tw_array& from) {
  const int64_t width = from.dtype->width;
  Axes axes;
  for (size_t index = 0; index < from.rank; ++index) {
    if (from.shape[index] == 1) continue;
    Axis axis{from.shape[index], to_strides[index] * width, from.strides[index] * width};
    if (axis.to_step < 0) {
      origin.to += axis.to_step * (axis.length - 1);
      origin.from += axis.from_step * (axis.length - 1);
      axis = {axis.length, -axis.to_step, -axis.from_step};
    }
    axes.push_back(axis);
  }
  std::ranges::sort(axes, std::greater{}, &Axis::to_step);
  Axes merged;
  for (Axis axis : axes) {
    if (!merged.empty() && merged.back().to_step == axis.to_step * axis.length &&
        merged.back().from_step == axis.from_step * axis.length) {
      axis.length *= merged.back().length;
      merged.pop_back();
    }
    merged.push_back(axis);
  }
  return merged;
}

Axis take_last(Axes& axes) {
  if (axes.empty()) return {1, 0, 0};
  const Axis last = axes.back();
  axes.pop_back();
  return last;
}

// A short run on both sides, such as a pixel, moves as one wider element. But runs of an odd size
// that lie close together, as when a channel is dropped, are left to be shuffled several at a time.
bool ends_in_one_element(const Axes& axes, int64_t width) {
  constexpr int64_t kWidestElement = 64;
  constexpr int64_t kClose = 8;
  if (axes.size() < 2) return false;
  const Axis& run = axes.back();
  const Axis& next = axes[axes.size() - 2];
  if (run.to_step != width || run.from_step != width) return false;
  const int64_t size = run.length * width;
  const bool shuffled = !std::has_single_bit(static_cast<uint64_t>(size)) && next.to_step == size &&
                        next.from_step > size && next.from_step <= kClose;
  return size <= kWidestElement && !shuffled;
}

// Moves the plane's two axes out of `axes`: the destination's innermost and, if the source has a
// tighter one, that.
void choose_plane(kernels::Plane& plane, Axes& axes) {
  plane.inner = take_last(axes);
  const auto tightest = std::ranges::min_element(axes, {}, source_distance);
  if (tightest != axes.end() && source_distance(*tightest) < std::abs(plane.inner.from_step)) {
    std::rotate(tightest, tightest + 1, axes.end());
  }
  plane.outer = take_last(axes);
  order_for_cache(axes);
}

// Whether bricks would be quicker: the plane is one of many that cost more to begin than to copy,
// or it transposes narrow values in runs that are shorter than a vector and lie apart.
bool is_poor(const kernels::Plane& plane, const Axes& others) {
  constexpr int64_t kSmallPlane = 128;
  constexpr int64_t kManyPlanes = 16;
  const auto& [to, from, outer, inner, size, bypass_cache, from_end] = plane;
  const auto width = static_cast<int64_t>(size);
  if (others.empty() || (inner.to_step == width && inner.from_step == width)) return false;
  if (inner.length * outer.length < kSmallPlane) return count_of(others) >= kManyPlanes;
  const auto is_scattered = [](int64_t run, int64_t step) { return run < 16 && step != run; };
  return width <= 4 && inner.to_step == width && outer.from_step == width &&
         count_of(others) * inner.length * outer.length * width >= kWorthLanes &&
         (is_scattered(inner.length * width, outer.to_step) ||
          is_scattered(outer.length * width, inner.from_step));
}

// Copies the planes [begin, end) in the order of `axes`.
void copy_planes(const kernels::Plane& first, const Axes& axes, int64_t begin, int64_t end) {
  kernels::Plane plane = first;
  for_each_position(axes, begin, end, [&](kernels::Offsets corner) {
    plane.to = first.to + corner.to;
    plane.from = first.from + corner.from;
    kernels::copy_plane(plane);
  });
}

// The lengths of the pieces that a plane is cut into, so that each is about one task.
struct Cut {
  int64_t outer;
  int64_t inner;
};

Cut cut_plane(const kernels::Plane& plane) {
  constexpr int64_t kTileMultiple = 128;  // Keeps the kernel's tiles whole.
  // Each edge of a piece leaves partial cache lines, which cannot be streamed.
  const size_t task_bytes = plane.bypass_cache ? 8 * kCopyTaskBytes : kCopyTaskBytes;
  const auto elements = std::max<int64_t>(static_cast<int64_t>(task_bytes / plane.width), 1);
  const bool tiled = std::abs(plane.outer.from_step) < std::abs(plane.inner.from_step);
  const int64_t unit =
      !tiled ? 1 : std::max(kTileMultiple, static_cast<int64_t>(512 / plane.width));
  const int64_t rows = std::max(elements / plane.inner.length / unit * unit, unit);
  const int64_t outer = std::min(rows, plane.outer.length);
  const int64_t columns = std::max(elements / outer / kTileMultiple * kTileMultiple, kTileMultiple);
  return {outer, plane.inner.length < 2 * columns ? plane.inner.length : columns};
}

int64_t pieces(int64_t length, int64_t piece) { return (length + piece - 1) / piece; }

void copy_by_planes(const kernels::Plane& plane, const Axes& axes) {
  const int64_t planes = count_of(axes);
  const size_t bytes =
      static_cast<size_t>(planes * plane.outer.length * plane.inner.length) * plane.width;
  if (bytes < kParallelBytes / 2) {
    copy_planes(plane, axes, 0, planes);
    return;
  }

  const Cut cut = cut_plane(plane);
  const int64_t across = pieces(plane.inner.length, cut.inner);
  const int64_t per_plane = across * pieces(plane.outer.length, cut.outer);
  const int64_t grouped = std::max<int64_t>(
      static_cast<int64_t>(kCopyTaskBytes) / (static_cast<int64_t>(bytes) / planes), 1);
  parallel_for(static_cast<size_t>(pieces(planes, grouped) * per_plane), [&](size_t index) {
    const auto task = static_cast<int64_t>(index);
    const int64_t row = task % per_plane / across * cut.outer;
    const int64_t column = task % across * cut.inner;
    kernels::Plane piece = plane;
    piece.to += (row * plane.outer.to_step) + (column * plane.inner.to_step);
    piece.from += (row * plane.outer.from_step) + (column * plane.inner.from_step);
    piece.outer.length = std::min(cut.outer, plane.outer.length - row);
    piece.inner.length = std::min(cut.inner, plane.inner.length - column);
    const int64_t first = task / per_plane * grouped;
    copy_planes(piece, axes, first, std::min(first + grouped, planes));
  });
}

// `whole` has no axes yet.
void copy_axes(const kernels::Plane& whole, Axes axes) {
  kernels::Plane plane = whole;
  Axes others = axes;
  choose_plane(plane, others);
  const BrickShape brick = is_poor(plane, others) ? choose_brick(axes, whole.width) : BrickShape();
  if (brick.empty()) return copy_by_planes(plane, others);
  // What whole bricks leave over along an axis is a smaller copy.
  for (size_t index = 0; index < axes.size(); ++index) {
    Axes rest = axes;
    rest[index].length %= brick[index];
    axes[index].length -= rest[index].length;
    if (rest[index].length == 0) continue;
    kernels::Plane corner = whole;
    corner.to += axes[index].length * axes[index].to_step;
    corner.from += axes[index].length * axes[index].from_step;
    if (rest[index].length == 1) rest.erase(rest.begin() + static_cast<ptrdiff_t>(index));
    copy_axes(corner, rest);
  }
  copy_bricks(whole.to, whole.from, whole.width, axes, brick);
}

}  // namespace

void copy_strided(void* to, const int64_t* to_strides, const tw_array& from) {
  if (from.count == 0) return;
  const size_t bytes = static_cast<size_t>(from.count) * from.dtype->width;
  kernels::Plane whole{
      static_cast<std::byte*>(to), static_cast<const std::byte*>(from.data), {},     {},
      from.dtype->width,           caching_for(bytes) == Caching::bypass,    nullptr};
  whole.from_end = whole.from + (strided_extent(from).end - reinterpret_cast<uintptr_t>(from.data));
  Axes axes = simplified_axes(whole, to_strides, from);
  if (ends_in_one_element(axes, from.dtype->width)) {
    whole.width *= static_cast<size_t>(take_last(axes).length);
  }
  copy_axes(whole, axes);
}

}  // namespace tensorwire
