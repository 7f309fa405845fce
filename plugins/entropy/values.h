// Numbers of one width, coded as planes of bytes. See docs/encodings.md.
#pragma once

#include "plugins/entropy/stream.h"

namespace tensorwire::entropy {

/// How values are cut into planes.
struct Layout {
  size_t width;  ///< 1, 2, 4 or 8.
  int rotation;  ///< To the left, of the top 16 bits: it brings an exponent into one byte.

  /// That of a floating-point or complex dtype.
  static std::optional<Layout> of_floats(const tw_dtype& dtype);

  void encode(Writer& out) const;
  static Layout decode(Reader& in);
};

/// The most that `encode_values` adds to a block of 1 MiB.
inline constexpr size_t kMostGrowth = 64;

/// `values` holds a whole number of them.
void encode_values(Bytes values, Layout layout, Writer& out);
/// `bypass` is for `values` that are `kernels::worth_bypassing`, and not about to be read.
void decode_values(Reader& in, Layout layout, std::span<uint8_t> values, bool bypass = false);

}  // namespace tensorwire::entropy
