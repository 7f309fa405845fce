// Copies of plain and strided memory. Source and destination never overlap.
#pragma once

#include <tensorwire/array.h>

#include <cstddef>
#include <cstdint>

namespace tensorwire {

/// How much of a large copy one thread takes at a time.
inline constexpr size_t kCopyTaskBytes = size_t{256} << 10;

/// Whether the destination should pass through the cache.
enum class Caching : uint8_t { keep, bypass };

/// A job whose two sides outgrow the cache would only evict itself, and pay to read each line it
/// overwrites.
constexpr Caching caching_for(uint64_t job_bytes) {
  return job_bytes >= (uint64_t{16} << 20) ? Caching::bypass : Caching::keep;
}

/// On the caller's thread. Pointers may be null if `size` is 0.
TENSORWIRE_API void copy_block(void* to, const void* from, size_t size, Caching caching);

// The rest use several threads when the job is large.

TENSORWIRE_API void copy_bytes(void* to, const void* from, size_t size);
TENSORWIRE_API void zero_bytes(void* to, size_t size);

/// Copies each element of `from` to the same index of `to`, an array with the same shape.
TENSORWIRE_API void copy_strided(void* to, const int64_t* to_strides, const tw_array& from);

/// Writes the elements in row-major order. `to` need not be aligned.
TENSORWIRE_API void pack(const tw_array& array, void* to);
/// Writes bytes [begin, end) of that, both on element boundaries.
TENSORWIRE_API void pack_range(const tw_array& array, uint64_t begin, uint64_t end, void* to);
/// The reverse: overwrites those elements of a writable array. `from` need not be aligned.
TENSORWIRE_API void unpack_range(const tw_array& array, uint64_t begin, uint64_t end,
                                 const void* from);

}  // namespace tensorwire
