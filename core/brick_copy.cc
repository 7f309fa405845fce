#include "core/brick_copy.h"

#include <algorithm>
#include <numeric>

#include "core/checked.h"
#include "core/copy.h"
#include "core/threads.h"

namespace tensorwire {
namespace {

using kernels::Axis;
using kernels::Brick;
using kernels::Offsets;
using Order = boost::container::static_vector<size_t, TW_MAX_RANK>;
using Step = int64_t Axis::*;

// The indices of `axes`, from the tightest on one side to the loosest.
Order innermost_first(const Axes& axes, Step side) {
  Order order(axes.size());
  std::iota(order.rbegin(), order.rend(), size_t{0});
  if (side == &Axis::from_step) {
    std::ranges::sort(order, {}, [&](size_t index) { return source_distance(axes[index]); });
  }
  return order;
}

// The length from `least` to under twice that which leaves the least of `length` over.
int64_t part_of(int64_t length, int64_t least) {
  if (length < 2 * least) return length;
  int64_t best = least;
  for (int64_t part = least + 1; part < 2 * least && length < 32 * least; ++part) {
    if (length % part < length % best) best = part;
  }
  return best;
}

// Widens `shape` until it holds `wanted` neighbouring elements of one side.
void cover_run(BrickShape& shape, const Axes& axes, Step side, int64_t wanted) {
  int64_t run = 1;
  for (const size_t index : innermost_first(axes, side)) {
    if (run >= wanted) return;
    shape[index] = std::max(shape[index], part_of(axes[index].length, (wanted + run - 1) / run));
    run *= shape[index];
  }
}

// How many elements of a brick are contiguous on one side.
int64_t run_of(const Axes& brick, const Order& order, Step side, size_t width) {
  int64_t run = 1;
  for (const size_t index : order) {
    if (std::abs(brick[index].*side) != run * static_cast<int64_t>(width)) break;
    run *= brick[index].length;
  }
  return run;
}

// Repeats the entries so far along an axis, each time with `next` of the last.
template <class Table, class Next>
void repeat(Table& table, int64_t length, Next next) {
  const size_t size = table.size();
  table.resize(size * static_cast<size_t>(length), boost::container::default_init);
  for (size_t at = size; at < table.size(); ++at) table[at] = next(table[at - size]);
}

// Holds what a `Brick` refers to.
struct Tables {
  Tables(const Axes& brick, size_t width) {
    const Order to_order = innermost_first(brick, &Axis::to_step);
    const Order from_order = innermost_first(brick, &Axis::from_step);
    to_run = run_of(brick, to_order, &Axis::to_step, width);
    from_run = run_of(brick, from_order, &Axis::from_step, width);
    BrickShape places(brick.size());  // Of each axis, its step through `elements`.
    int64_t lowest = 0;
    elements.push_back({0, 0});
    for (const size_t index : to_order) {
      const Axis axis = brick[index];
      places[index] = axis.from_step < 0 ? -std::ssize(elements) : std::ssize(elements);
      if (axis.from_step < 0) lowest -= places[index] * (axis.length - 1);
      repeat(elements, axis.length, [&](Offsets last) {
        return Offsets{last.to + axis.to_step, last.from + axis.from_step};
      });
    }
    if (std::min(to_run, from_run) * static_cast<int64_t>(width) < 16) return;
    by_source.push_back(static_cast<int16_t>(lowest));
    for (const size_t index : from_order) {
      repeat(by_source, brick[index].length,
             [&](int16_t last) { return static_cast<int16_t>(last + places[index]); });
    }
  }

  boost::container::static_vector<Offsets, Brick::kMostElements> elements;
  boost::container::static_vector<int16_t, Brick::kMostElements> by_source;
  int64_t to_run;
  int64_t from_run;
};

}  // namespace

BrickShape choose_brick(const Axes& axes, size_t width) {
  constexpr int64_t kFewestBricks = 16;
  constexpr int64_t kLongestRun = 256;
  const int64_t count = count_of(axes);
  const auto size = static_cast<int64_t>(width);
  const int64_t most = std::min(Brick::kMostElements, count / kFewestBricks);
  for (int64_t run = kLongestRun; run >= 16 && count * size >= kWorthLanes; run /= 2) {
    BrickShape shape(axes.size(), 1);
    cover_run(shape, axes, &Axis::to_step, run / size);
    cover_run(shape, axes, &Axis::from_step, run / size);
    if (std::reduce(shape.begin(), shape.end(), int64_t{1}, std::multiplies()) <= most)
      return shape;
  }
  // Otherwise the innermost axes that are short enough, so that the table is soon made.
  BrickShape shape(axes.size(), 1);
  int64_t elements = 1;
  for (size_t index = axes.size(); index-- > 0;) {
    const int64_t more = elements * axes[index].length;
    if (more > Brick::kMostElements || more * more > 8 * count) continue;
    shape[index] = axes[index].length;
    elements = more;
  }
  return elements > 1 ? shape : BrickShape();
}

void copy_bricks(std::byte* to, const std::byte* from, size_t width, const Axes& axes,
                 const BrickShape& shape) {
  Axes inside;
  Axes outside;
  for (size_t index = 0; index < axes.size(); ++index) {
    const auto [length, to_step, from_step] = axes[index];
    const int64_t part = shape[index];
    if (part > 1) inside.push_back({part, to_step, from_step});
    if (part < length) outside.push_back({length / part, to_step * part, from_step * part});
  }
  order_for_cache(outside);

  const Tables tables(inside, width);
  const auto count = static_cast<size_t>(count_of(outside));
  const size_t size = tables.elements.size() * width;
  constexpr size_t kWorthPrefetching = size_t{4} << 20;
  const Brick brick{to,
                    from,
                    width,
                    {tables.elements.data(), tables.elements.size()},
                    {tables.by_source.data(), tables.by_source.size()},
                    tables.to_run,
                    tables.from_run,
                    count * size >= kWorthPrefetching};

  const size_t each = divide_up(kCopyTaskBytes / 2, size * Brick::kAtOnce) * Brick::kAtOnce;
  const auto copy_some = [&](size_t task) {
    boost::container::static_vector<Offsets, Brick::kAtOnce> corners;
    const size_t end = std::min((task + 1) * each, count);
    size_t done = task * each;
    for_each_position(outside, static_cast<int64_t>(done), static_cast<int64_t>(end),
                      [&](Offsets corner) {
                        corners.push_back(corner);
                        if (++done != end && corners.size() != Brick::kAtOnce) return;
                        kernels::copy_bricks(brick, {corners.data(), corners.size()});
                        corners.clear();
                      });
  };
  parallel_for(divide_up(count, each), copy_some, count * size >= kParallelBytes / 2);
}

}  // namespace tensorwire
