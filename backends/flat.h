#pragma once

#include <tensorwire/buffer.h>
#include <tensorwire/options.h>

#include <cstddef>

namespace tensorwire {

/// The `size` bytes that were written to a block made for the worst case. After filters they may be
/// a small part of it, and are then copied so as not to keep all of it alive.
inline Buffer first_bytes(const Buffer& block, size_t size) {
  constexpr size_t kWorthFreeing = size_t{64} << 10;
  const bool wasteful = block.size() >= kWorthFreeing && size < block.size() / 4;
  return wasteful ? Buffer::copy(block.bytes().first(size)) : block.slice(0, size);
}

/// For input that is given as a bare pointer, which nothing keeps alive.
inline DecodeOptions copying(DecodeOptions options) {
  options.copy = true;
  return options;
}

}  // namespace tensorwire
