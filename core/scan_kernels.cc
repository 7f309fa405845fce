// Loops with no early exit, which the compiler vectorises for each target.
#include <algorithm>
#include <array>

#include "core/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/scan_kernels.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorwire::kernels::HWY_NAMESPACE {
namespace {

// A sign bit shows a negative value, or one past `last`. Unlike a maximum, it needs no comparison,
// which AVX2 is slow at for 64 bits.
template <class T>
bool all_up_to(const void* data, size_t count, T last) {
  const auto* values = static_cast<const T*>(data);
  T signs = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < count; ++i) signs |= values[i] | static_cast<T>(last - values[i]);
  return signs >> ((8 * sizeof(T)) - 1) == 0;
}

template <class T>
bool columns_increase_in(const void* matrix, size_t rows, size_t pitch, size_t pairs) {
  constexpr size_t kBatch = 512;
  T all = 1;
  for (size_t first = 0; first < pairs; first += kBatch) {
    const size_t count = std::min(kBatch, pairs - first);
    std::array<T, kBatch> before{};
    for (size_t row = rows; row-- > 0;) {
      const T* values = static_cast<const T*>(matrix) + (row * pitch) + first;
      for (size_t i = 0; i < count; ++i) before[i] = values[i] < values[i + 1] + before[i] ? 1 : 0;
    }
    for (size_t i = 0; i < count; ++i) all &= before[i];
  }
  return all != 0;
}

bool columns_increase(const void* matrix, size_t rows, size_t pitch, size_t pairs, size_t width) {
  return width == 4 ? columns_increase_in<uint32_t>(matrix, rows, pitch, pairs)
                    : columns_increase_in<uint64_t>(matrix, rows, pitch, pairs);
}

bool all_below(const void* values, size_t count, size_t width, uint64_t bound) {
  const uint64_t last = std::min(bound, uint64_t{1} << ((8 * width) - 1)) - 1;
  if (width == 1) return all_up_to(values, count, static_cast<uint8_t>(last));
  return width == 4 ? all_up_to(values, count, static_cast<uint32_t>(last))
                    : all_up_to(values, count, last);
}

bool never_decreases(const int64_t* values, size_t count) {
  const auto* bits = reinterpret_cast<const uint64_t*>(values);
  uint64_t signs = count == 0 ? 0 : bits[0];
  for (size_t i = 1; i < count; ++i) signs |= bits[i] | (bits[i] - bits[i - 1]);
  return signs >> 63 == 0;
}

}  // namespace
}  // namespace tensorwire::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwire::kernels {

HWY_EXPORT(all_below);
HWY_EXPORT(columns_increase);
HWY_EXPORT(never_decreases);

bool columns_increase(const void* matrix, size_t rows, size_t pitch, size_t pairs, size_t width) {
  return HWY_DYNAMIC_DISPATCH(columns_increase)(matrix, rows, pitch, pairs, width);
}

bool all_below(const void* values, size_t count, size_t width, uint64_t bound) {
  return HWY_DYNAMIC_DISPATCH(all_below)(values, count, width, bound);
}

bool never_decreases(const int64_t* values, size_t count) {
  return HWY_DYNAMIC_DISPATCH(never_decreases)(values, count);
}

}  // namespace tensorwire::kernels
#endif
