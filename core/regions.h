#pragma once

#include <tensorwire/options.h>

#include <vector>

#include "core/layout.h"

namespace tensorwire {

/// Memory that the arrays of some targets cover together, because their extents overlap.
struct Region {
  Extent extent;
  const Array* first;
  size_t arrays;
  bool plain;      ///< The first belongs to a dense or strided tensor.
  bool entangled;  ///< They are not all one tensor's values, so filling one may undo another.
};

/// The regions of the wanted tensors of `options.into`, in order of address.
TENSORWIRE_API std::vector<Region> find_regions(const DecodeOptions& options);

/// The first of `regions` that overlaps `array`, or null.
const Region* region_of(const std::vector<Region>& regions, const Array& array);

}  // namespace tensorwire
