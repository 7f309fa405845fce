#include "plugins/entropy/huffman.h"

#include <algorithm>
#include <bit>
#include <numeric>
#include <tuple>

namespace tensorwire::entropy {
namespace {

// A byte that is counted less often does not repay its place in the tree.
constexpr uint32_t kFewest = 4;
constexpr uint32_t kEscape = 256;
constexpr size_t kSymbols = kEscape + 1;

// The depth of each leaf, for ascending weights. Inner nodes are made in ascending order too, so
// the lightest node is always at the head of one of two queues.
void find_depths(std::span<const uint64_t> leaves, uint8_t* depths) {
  const size_t count = leaves.size();
  std::array<uint64_t, kSymbols> inner;
  std::array<uint8_t, kSymbols> leaf_parents;
  std::array<uint8_t, kSymbols> inner_parents;
  size_t next_leaf = 0;
  size_t next_inner = 0;
  for (size_t node = 0; node + 1 < count; ++node) {
    inner[node] = UINT64_MAX;
    const auto take = [&] {
      if (next_leaf < count && leaves[next_leaf] <= inner[next_inner]) {
        leaf_parents[next_leaf] = static_cast<uint8_t>(node);
        return leaves[next_leaf++];
      }
      inner_parents[next_inner] = static_cast<uint8_t>(node);
      return inner[next_inner++];
    };
    const uint64_t first = take();
    inner[node] = first + take();
  }
  std::array<uint8_t, kSymbols> inner_depths{};
  for (size_t node = count - 2; node-- > 0;) {
    inner_depths[node] = static_cast<uint8_t>(inner_depths[inner_parents[node]] + 1);
  }
  for (size_t leaf = 0; leaf < count; ++leaf) {
    depths[leaf] = static_cast<uint8_t>(inner_depths[leaf_parents[leaf]] + 1);
  }
}

// For ascending counts. Rare symbols are given more and more weight until no word is too long.
void choose_lengths(std::span<const uint64_t> counts, uint8_t* lengths) {
  std::array<uint64_t, kSymbols> weights;
  for (uint64_t least = std::accumulate(counts.begin(), counts.end(), uint64_t{0});;
       least += least / 2) {
    for (size_t at = 0; at < counts.size(); ++at) {
      weights[at] = std::max(counts[at] << kMaxCodeBits, least);
    }
    find_depths(std::span(weights).first(counts.size()), lengths);
    if (lengths[0] <= kMaxCodeBits) return;
  }
}

}  // namespace

Code make_code(const Histogram& counts) {
  // A count above a symbol, so that they sort together. The escape must exist, since a sample may
  // have missed some bytes.
  constexpr int kSymbolBits = 9;
  std::array<uint64_t, kSymbols> order;
  size_t size = 0;
  uint64_t rare = 0;
  for (size_t symbol = 0; symbol < counts.size(); ++symbol) {
    order[size] = (uint64_t{counts[symbol]} << kSymbolBits) | symbol;
    size += counts[symbol] >= kFewest ? 1 : 0;
    rare += counts[symbol] >= kFewest ? 0 : counts[symbol];
  }
  order[size++] = (std::max<uint64_t>(rare, 1) << kSymbolBits) | kEscape;
  std::ranges::sort(std::span(order).first(size));
  std::array<uint64_t, kSymbols> sorted;
  for (size_t at = 0; at < size; ++at) sorted[at] = order[at] >> kSymbolBits;
  std::array<uint8_t, kSymbols> lengths{};
  if (size > 1) choose_lengths(std::span(sorted).first(size), lengths.data());

  Code code{{},
            std::inner_product(lengths.begin(), lengths.begin() + size, sorted.begin(), 8 * rare)};
  std::array<uint8_t, kSymbols> waiting;
  size_t count = 0;
  for (size_t at = 0; at < size; ++at) {
    if ((order[at] & kEscape) != 0) {
      code.leaves.push_back({lengths[at], 0, {}, true});
    } else {
      waiting[count++] = static_cast<uint8_t>(order[at]);
    }
    if (at + 1 < size && lengths[at + 1] == lengths[at]) continue;
    // The commonest symbols of a length get its largest table, which is nearest to the root.
    while (count > 0) {
      const size_t bits =
          std::min(static_cast<size_t>(std::bit_width(count)) - 1, kernels::kMostTableBits);
      count -= size_t{1} << bits;
      Leaf& leaf = code.leaves.emplace_back(Leaf{lengths[at] - bits, bits, {}, false});
      std::copy_n(waiting.begin() + count, size_t{1} << bits, leaf.symbols.begin());
    }
  }
  // No two leaves compare equal, so every library sorts them alike.
  std::ranges::sort(code.leaves, {}, [](const Leaf& leaf) {
    return std::tuple(leaf.depth, leaf.is_escape, leaf.symbols[0]);
  });
  return code;
}

}  // namespace tensorwire::entropy
