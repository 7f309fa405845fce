// Copies along one axis. Included once for each SIMD level.
#if defined(TENSORWIRE_LINE_KERNELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TENSORWIRE_LINE_KERNELS_INL_H
#undef TENSORWIRE_LINE_KERNELS_INL_H
#else
#define TENSORWIRE_LINE_KERNELS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <cstring>

#include "core/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace tensorwire::kernels::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr int64_t kLine = 64;

HWY_INLINE int64_t to_line(const std::byte* address) {
  return static_cast<int64_t>((0 - reinterpret_cast<uintptr_t>(address)) % kLine);
}

// Stores whole cache lines around the cache. The caller flushes.
HWY_INLINE void stream_run(std::byte* to, const std::byte* from, size_t size) {
  const hn::ScalableTag<uint8_t> bytes;
  const size_t unit = std::max<size_t>(kLine, hn::Lanes(bytes));
  size_t done = std::min(size, (0 - reinterpret_cast<uintptr_t>(to)) % unit);
  if (done != 0) std::memcpy(to, from, done);
  for (const size_t end = done + ((size - done) / unit * unit); done < end;
       done += hn::Lanes(bytes)) {
    hn::Stream(hn::LoadU(bytes, reinterpret_cast<const uint8_t*>(from + done)), bytes,
               reinterpret_cast<uint8_t*>(to + done));
  }
  if (done != size) std::memcpy(to + done, from + done, size - done);
}

// Two moves that overlap, for `kLeast` to twice as many bytes.
template <size_t kLeast>
HWY_INLINE void copy_ends(std::byte* to, const std::byte* from, size_t size) {
  std::memcpy(to, from, kLeast);
  std::memcpy(to + size - kLeast, from + size - kLeast, kLeast);
}

HWY_INLINE void copy_run(std::byte* to, const std::byte* from, size_t size, bool bypass_cache) {
  if (bypass_cache && size >= 4 * kLine) return stream_run(to, from, size);
  if (size > 128) return static_cast<void>(std::memcpy(to, from, size));
  if (size >= 64) return copy_ends<64>(to, from, size);
  if (size >= 32) return copy_ends<32>(to, from, size);
  if (size >= 16) return copy_ends<16>(to, from, size);
  if (size >= 8) return copy_ends<8>(to, from, size);
  if (size >= 4) return copy_ends<4>(to, from, size);
  if (size >= 2) return copy_ends<2>(to, from, size);
  *to = *from;
}

// With both steps known, the compiler turns this into vector loads and shuffles.
template <int64_t kWidth, int64_t kStep>
HWY_NOINLINE void gather(std::byte* HWY_RESTRICT to, const std::byte* HWY_RESTRICT from,
                         int64_t length) {
  for (int64_t i = 0; i < length; ++i) {
    std::memcpy(to + (i * kWidth), from + (i * kStep * kWidth), kWidth);
  }
}

// The same for a step of -1. It reads upwards, so that the hardware's prefetching runs on from one
// line into the next. The last vector overlaps the one before it.
template <int64_t kWidth>
HWY_INLINE void reverse(std::byte* to, const std::byte* from, int64_t length) {
#if HWY_TARGET == HWY_SCALAR
  gather<kWidth, -1>(to, from, length);
#else
  constexpr int64_t kCount = 16 / kWidth;
  const hn::Full128<uint8_t> bytes;
  const auto order = hn::Xor(hn::Iota(bytes, 0), hn::Set(bytes, 16 - kWidth));
  for (int64_t next = length; next > 0; next -= kCount) {
    const int64_t at = std::max<int64_t>(next - kCount, 0);
    const auto* source = reinterpret_cast<const uint8_t*>(from - ((at + kCount - 1) * kWidth));
    hn::StoreU(hn::TableLookupBytes(hn::LoadU(bytes, source), order), bytes,
               reinterpret_cast<uint8_t*>(to + (at * kWidth)));
  }
#endif
}

// `kWidth` is 0 for a width that is known only at run time.
template <int64_t kWidth>
HWY_INLINE void copy_line(std::byte* to, const std::byte* from, const Axis axis, size_t width) {
  constexpr int64_t kWorthVectors = 16;
  if constexpr (kWidth == 1 || kWidth == 2 || kWidth == 4 || kWidth == 8) {
    if (axis.to_step == kWidth && axis.length >= kWorthVectors) {
      if (axis.from_step == -kWidth) return reverse<kWidth>(to, from, axis.length);
      if (axis.from_step == 0) return gather<kWidth, 0>(to, from, axis.length);
      if (axis.from_step == 2 * kWidth) return gather<kWidth, 2>(to, from, axis.length);
      if (axis.from_step == 3 * kWidth) return gather<kWidth, 3>(to, from, axis.length);
      if (axis.from_step == 4 * kWidth) return gather<kWidth, 4>(to, from, axis.length);
    }
  }
  for (int64_t i = 0; i < axis.length; ++i) {
    copy_run(to + (i * axis.to_step), from + (i * axis.from_step), kWidth != 0 ? kWidth : width,
             false);
  }
}

}  // namespace tensorwire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
