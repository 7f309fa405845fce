// The axes of a strided copy, and a walk over them.
#pragma once

#include <tensorwire/plugin.h>

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <cstdlib>

#include "core/kernels.h"

namespace tensorwire {

/// Outermost first.
using Axes = boost::container::static_vector<kernels::Axis, TW_MAX_RANK>;

/// How far apart an axis lies in the source. A broadcast one counts as the farthest.
inline int64_t source_distance(const kernels::Axis& axis) {
  return axis.from_step == 0 ? INT64_MAX : std::abs(axis.from_step);
}

inline int64_t count_of(const Axes& axes) {
  int64_t count = 1;
  for (const kernels::Axis& axis : axes) count *= axis.length;
  return count;
}

/// Small pieces use only part of each cache line, so this walks next to those that use the rest.
inline void order_for_cache(Axes& axes) {
  std::ranges::sort(axes, std::greater{}, [](const kernels::Axis& axis) {
    return std::min(axis.to_step, source_distance(axis));
  });
}

/// Calls `visit(kernels::Offsets)` for the positions [begin, end), which are at least one.
template <class Visit>
void for_each_position(const Axes& axes, int64_t begin, int64_t end, Visit visit) {
  boost::container::static_vector<int64_t, TW_MAX_RANK> index(axes.size());
  kernels::Offsets at{0, 0};
  const auto move = [&](size_t axis, int64_t steps) {
    index[axis] += steps;
    at.to += steps * axes[axis].to_step;
    at.from += steps * axes[axis].from_step;
  };
  int64_t rest = begin;
  for (size_t axis = axes.size(); rest > 0; rest /= axes[axis].length) {
    --axis;
    move(axis, rest % axes[axis].length);
  }
  for (;;) {
    visit(at);
    if (++begin == end) return;
    size_t axis = axes.size() - 1;
    for (; index[axis] + 1 == axes[axis].length; --axis) move(axis, -index[axis]);
    move(axis, 1);
  }
}

}  // namespace tensorwire
