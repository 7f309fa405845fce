// Reduces any strided copy to a loop over planes, and shares those between threads.
#include <algorithm>
#include <bit>
#include <boost/container/static_vector.hpp>
#include <cstdlib>

#include "core/copy.h"
#include "core/kernels.h"
#include "core/layout.h"
#include "core/threads.h"

namespace tensorwire {
namespace {

using kernels::Axis;
using Axes = boost::container::static_vector<Axis, TW_MAX_RANK + 2>;

constexpr int64_t kMostTabulated = 512;
using Table = boost::container::static_vector<kernels::Offsets, kMostTabulated>;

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
bool moves_as_one_element(const Axis& run, int64_t width, const Axes& others) {
  constexpr int64_t kWidestElement = 64;
  constexpr int64_t kClose = 8;
  const int64_t size = run.length * width;
  if (run.to_step != width || run.from_step != width || others.empty()) return false;
  const Axis& next = others.back();
  const bool shuffled = !std::has_single_bit(static_cast<uint64_t>(size)) && next.to_step == size &&
                        next.from_step > size && next.from_step <= kClose;
  return size <= kWidestElement && !shuffled;
}

// Moves the plane's two axes out of `axes`: the destination's innermost and, if the source has a
// tighter one, that.
void choose_plane(kernels::Plane& plane, Axes& axes) {
  const auto width = static_cast<int64_t>(plane.width);
  plane.inner = take_last(axes);
  if (moves_as_one_element(plane.inner, width, axes)) {
    plane.width *= static_cast<size_t>(plane.inner.length);
    plane.inner = take_last(axes);
  }
  const auto distance = [](const Axis& axis) {
    return axis.from_step == 0 ? INT64_MAX : std::abs(axis.from_step);
  };
  const auto tightest = std::ranges::min_element(axes, {}, distance);
  if (tightest != axes.end() && distance(*tightest) < std::abs(plane.inner.from_step)) {
    std::rotate(tightest, tightest + 1, axes.end());
  }
  plane.outer = take_last(axes);
  // Small planes use only part of each cache line, so go next to the planes that use the rest.
  std::ranges::sort(axes, std::greater{},
                    [&](const Axis& axis) { return std::min(axis.to_step, distance(axis)); });
}

// A small plane costs more to begin than to copy. So its axes and the next short ones are spelt out
// in a table of offsets, which is then one row of a larger plane.
void tabulate_small_plane(kernels::Plane& plane, Axes& axes, Table& table) {
  constexpr int64_t kSmallPlane = 128;
  const auto width = static_cast<int64_t>(plane.width);
  if (axes.empty() || plane.inner.length * plane.outer.length >= kSmallPlane ||
      (plane.inner.to_step == width && plane.inner.from_step == width)) {
    return;
  }
  const auto repeat_along = [&](const Axis& axis) {
    const size_t size = table.size();
    for (size_t at = size; at < size * static_cast<size_t>(axis.length); ++at) {
      table.push_back({table[at - size].to + axis.to_step, table[at - size].from + axis.from_step});
    }
  };
  table.push_back({0, 0});
  repeat_along(plane.inner);
  repeat_along(plane.outer);
  while (axes.size() > 1 && std::ssize(table) * axes.back().length <= kMostTabulated) {
    repeat_along(take_last(axes));
  }
  plane.table = {table.data(), table.size()};
  plane.inner = {1, 0, 0};
  plane.outer = take_last(axes);
}

// Copies the planes [begin, end) in the order of `axes`.
void copy_planes(kernels::Plane plane, const Axes& axes, int64_t begin, int64_t end) {
  boost::container::static_vector<int64_t, TW_MAX_RANK> index(axes.size());
  const auto move = [&](size_t axis, int64_t steps) {
    index[axis] += steps;
    plane.to += steps * axes[axis].to_step;
    plane.from += steps * axes[axis].from_step;
  };
  int64_t rest = begin;
  for (size_t axis = axes.size(); rest > 0; rest /= axes[axis].length) {
    --axis;
    move(axis, rest % axes[axis].length);
  }
  for (;;) {
    kernels::copy_plane(plane);
    if (++begin == end) return;
    size_t axis = axes.size() - 1;
    for (; index[axis] + 1 == axes[axis].length; --axis) move(axis, -index[axis]);
    move(axis, 1);
  }
}

// The lengths of the pieces that a plane is cut into, so that each is about one task.
struct Cut {
  int64_t outer;
  int64_t inner;
};

Cut cut_plane(const kernels::Plane& plane) {
  constexpr int64_t kTileMultiple = 128;  // Keeps the kernel's tiles whole.
  const size_t element = plane.width * std::max<size_t>(plane.table.size(), 1);
  // Each edge of a piece leaves partial cache lines, which cannot be streamed.
  const size_t task_bytes = plane.bypass_cache ? 8 * kCopyTaskBytes : kCopyTaskBytes;
  const auto elements = std::max<int64_t>(static_cast<int64_t>(task_bytes / element), 1);
  const bool tiled = std::abs(plane.outer.from_step) < std::abs(plane.inner.from_step);
  const int64_t unit =
      !tiled ? 1 : std::max(kTileMultiple, static_cast<int64_t>(512 / plane.width));
  const int64_t rows = std::max(elements / plane.inner.length / unit * unit, unit);
  const int64_t outer = std::min(rows, plane.outer.length);
  const int64_t columns = std::max(elements / outer / kTileMultiple * kTileMultiple, kTileMultiple);
  return {outer, plane.inner.length < 2 * columns ? plane.inner.length : columns};
}

int64_t pieces(int64_t length, int64_t piece) { return (length + piece - 1) / piece; }

}  // namespace

void copy_strided(void* to, const int64_t* to_strides, const tw_array& from) {
  if (from.count == 0) return;
  const size_t bytes = static_cast<size_t>(from.count) * from.dtype->width;
  kernels::Plane plane{
      static_cast<std::byte*>(to), static_cast<const std::byte*>(from.data), {},     {},
      from.dtype->width,           caching_for(bytes) == Caching::bypass,    nullptr};
  plane.from_end = plane.from + (strided_extent(from).end - reinterpret_cast<uintptr_t>(from.data));
  Axes axes = simplified_axes(plane, to_strides, from);
  choose_plane(plane, axes);
  Table table;
  tabulate_small_plane(plane, axes, table);
  int64_t planes = 1;
  for (const Axis& axis : axes) planes *= axis.length;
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

}  // namespace tensorwire
