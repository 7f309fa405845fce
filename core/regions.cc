#include "core/regions.h"

#include <tensorwire/message.h>

#include <algorithm>

namespace tensorwire {

std::vector<Region> find_regions(const DecodeOptions& options) {
  std::vector<Region> regions;
  regions.reserve(options.into->size());
  for (const auto& [name, target] : *options.into) {
    if (options.only && !options.only(name)) continue;
    for (const Array& array : target.arrays()) {
      if (array.count != 0)
        regions.push_back({extent_of(array), &array, 1, target.kind().is_plain(), false});
    }
  }
  std::ranges::sort(regions, {}, [](const Region& region) { return region.extent.begin; });
  size_t merged = 0;
  for (const Region& next : regions) {
    if (merged == 0 || !regions[merged - 1].extent.overlaps(next.extent)) {
      regions[merged++] = next;
      continue;
    }
    Region& last = regions[merged - 1];
    last.extent.end = std::max(last.extent.end, next.extent.end);
    last.entangled |= !last.plain || !next.plain || !same_view(*last.first, *next.first);
    ++last.arrays;
  }
  regions.resize(merged);
  return regions;
}

const Region* region_of(const std::vector<Region>& regions, const Array& array) {
  const Extent extent = extent_of(array);
  const auto next = std::ranges::upper_bound(
      regions, extent.begin, {}, [](const Region& region) { return region.extent.end; });
  return next != regions.end() && next->extent.overlaps(extent) ? &*next : nullptr;
}

}  // namespace tensorwire
