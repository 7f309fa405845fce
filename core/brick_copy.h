// Strided copies whose innermost axes are short, as in most permutations of many axes. A plane of
// such axes fills only part of a vector and of a cache line. A brick takes as many axes as make
// a run of contiguous bytes on each side.
#pragma once

#include <cstddef>

#include "core/copy_axes.h"

namespace tensorwire {

/// From this many bytes, a brick is shaped to be copied in vectors. That takes a microsecond to
/// plan.
inline constexpr int64_t kWorthLanes = 16 << 10;

/// The lengths along `axes` of a brick, for elements of `width` bytes. They need not divide the
/// axes.
using BrickShape = boost::container::static_vector<int64_t, TW_MAX_RANK>;

/// Empty if the copy is too small to gain from bricks.
BrickShape choose_brick(const Axes& axes, size_t width);

/// The length of each axis must be a multiple of the brick's.
void copy_bricks(std::byte* to, const std::byte* from, size_t width, const Axes& axes,
                 const BrickShape& shape);

}  // namespace tensorwire
