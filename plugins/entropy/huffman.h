// A Huffman code of bytes, as a tree whose leaves are small tables.
#pragma once

#include <vector>

#include "plugins/entropy/kernels.h"

namespace tensorwire::entropy {

using Histogram = std::array<uint32_t, 256>;

inline constexpr size_t kMaxCodeBits = 11;

/// Symbols whose words have one length, and differ only in their last `bits` bits.
struct Leaf {
  size_t depth;
  size_t bits;
  std::array<uint8_t, size_t{1} << kernels::kMostTableBits> symbols;
  /// Stands for every byte that no other leaf has. Those are stored as they are.
  bool is_escape;
};

struct Code {
  std::vector<Leaf> leaves;  ///< By depth, which is also their order in the tree.
  uint64_t cost;             ///< In bits, of the bytes that were counted.
};

/// `counts` may be those of a sample, of fewer than 2^24 bytes. Rare bytes take the escape.
Code make_code(const Histogram& counts);

}  // namespace tensorwire::entropy
