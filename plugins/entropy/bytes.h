// A run of bytes whose length the reader knows. See docs/encodings.md.
#pragma once

#include "plugins/entropy/stream.h"

namespace tensorwire::entropy {

// `depth` is the number of runs that this one lies within.

/// Writes at most one byte more than it is given.
void encode_bytes(Bytes bytes, Writer& out, size_t depth = 0);

/// Returns as many bytes as `room` has: those of `room`, or of the input if they lie there as they
/// are.
const uint8_t* decode_bytes(Reader& in, std::span<uint8_t> room, size_t depth = 0);

/// The same, always into `room`.
void decode_bytes_into(Reader& in, std::span<uint8_t> room, size_t depth = 0);

}  // namespace tensorwire::entropy
