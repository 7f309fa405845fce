// Values to planes of bytes, and back. This file must not ask for HWY_AVX3_DL: there, Highway 1.0.3
// truncates 32-bit lanes to the wrong bytes.
#include <algorithm>

#include "plugins/entropy/kernels.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/entropy/plane_kernels.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/cache_control.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorwire::entropy::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class D, class V>
HWY_INLINE V rotate_top(D d, V values, int rotation) {
  using T = hn::TFromD<D>;
  const V mask = hn::Set(d, static_cast<T>(T{0xFFFF} << (8 * sizeof(T) - 16)));
  const V top = hn::And(values, mask);
  const V rotated =
      hn::Or(hn::ShiftLeftSame(top, rotation), hn::ShiftRightSame(top, -rotation & 15));
  return hn::Or(hn::And(mask, rotated), hn::AndNot(mask, values));
}

template <class D>
HWY_INLINE auto load_values(D d, const uint8_t* values, size_t index) {
  return hn::LoadU(d, reinterpret_cast<const hn::TFromD<D>*>(values) + index);
}

// These take whole vectors from `index` on, and return where they stopped.

template <class D>
HWY_INLINE size_t split_from(D d, size_t index, const uint8_t* values, size_t count, int rotation,
                             uint8_t* planes, size_t stride) {
  const hn::Rebind<uint8_t, D> bytes;
  for (; index + hn::Lanes(d) <= count; index += hn::Lanes(d)) {
    auto rest = rotate_top(d, load_values(d, values, index), rotation);
    for (size_t plane = 0; plane < sizeof(hn::TFromD<D>); ++plane) {
      hn::StoreU(hn::TruncateTo(bytes, rest), bytes, planes + (plane * stride) + index);
      rest = hn::ShiftRight<8>(rest);
    }
  }
  return index;
}

template <class D>
HWY_INLINE auto load_widened(D d, const uint8_t* bytes) {
  const auto narrow = hn::LoadU(hn::Rebind<uint8_t, D>(), bytes);
  if constexpr (sizeof(hn::TFromD<D>) == 8) {
    return hn::PromoteTo(d, hn::PromoteTo(hn::Rebind<uint32_t, D>(), narrow));
  } else {
    return hn::PromoteTo(d, narrow);
  }
}

template <bool kBypass, class D>
HWY_INLINE size_t merge_from(D d, size_t index, const uint8_t* const* planes, size_t count,
                             int rotation, uint8_t* values) {
  constexpr size_t kWidth = sizeof(hn::TFromD<D>);
  std::array<const uint8_t*, kWidth> from;
  std::copy_n(planes, kWidth, from.begin());
  for (; index + hn::Lanes(d) <= count; index += hn::Lanes(d)) {
    auto merged = hn::Zero(d);
    for (size_t plane = kWidth; plane-- > 0;) {
      merged = hn::Or(hn::ShiftLeft<8>(merged), load_widened(d, from[plane] + index));
    }
    merged = rotate_top(d, merged, -rotation & 15);
    auto* to = reinterpret_cast<hn::TFromD<D>*>(values) + index;
    if constexpr (kBypass) {
      hn::Stream(merged, d, to);
    } else {
      hn::StoreU(merged, d, to);
    }
  }
  return index;
}

template <class T>
void split_as(const uint8_t* values, size_t count, int rotation, uint8_t* planes, size_t stride) {
  const size_t done = split_from(hn::ScalableTag<T>(), 0, values, count, rotation, planes, stride);
  split_from(hn::CappedTag<T, 1>(), done, values, count, rotation, planes, stride);
}

template <class T>
void merge_as(const uint8_t* const* planes, size_t count, int rotation, uint8_t* values,
              bool bypass) {
  const hn::ScalableTag<T> d;
  const size_t done = bypass ? merge_from<true>(d, 0, planes, count, rotation, values)
                             : merge_from<false>(d, 0, planes, count, rotation, values);
  merge_from<false>(hn::CappedTag<T, 1>(), done, planes, count, rotation, values);
}

void copy_bypassing(const uint8_t* from, size_t size, uint8_t* to) {
  const hn::ScalableTag<uint8_t> d;
  size_t at = 0;
  for (; at + hn::Lanes(d) <= size; at += hn::Lanes(d))
    hn::Stream(hn::LoadU(d, from + at), d, to + at);
  std::copy(from + at, from + size, to + at);
}

void split(const uint8_t* values, size_t count, size_t width, int rotation, uint8_t* planes,
           size_t stride) {
  constexpr std::array kByWidth{split_as<uint16_t>, split_as<uint32_t>, split_as<uint64_t>};
  kByWidth[width / 4](values, count, rotation, planes, stride);
}

void merge(const uint8_t* const* planes, size_t count, size_t width, int rotation, uint8_t* values,
           bool bypass) {
  constexpr std::array kByWidth{merge_as<uint16_t>, merge_as<uint32_t>, merge_as<uint64_t>};
  kByWidth[width / 4](planes, count, rotation, values, bypass);
}

}  // namespace
}  // namespace tensorwire::entropy::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwire::entropy::kernels {

HWY_EXPORT(split);
HWY_EXPORT(merge);
HWY_EXPORT(copy_bypassing);

void split(const uint8_t* values, size_t count, size_t width, int rotation, uint8_t* planes,
           size_t stride) {
  HWY_DYNAMIC_DISPATCH(split)(values, count, width, rotation, planes, stride);
}

void merge(const uint8_t* const* planes, size_t count, size_t width, int rotation, uint8_t* values,
           bool bypass) {
  HWY_DYNAMIC_DISPATCH(merge)(planes, count, width, rotation, values, bypass);
}

void copy_bypassing(std::span<const uint8_t> from, uint8_t* to) {
  HWY_DYNAMIC_DISPATCH(copy_bypassing)(from.data(), from.size(), to);
}

void end_bypassing() { hwy::FlushStream(); }

}  // namespace tensorwire::entropy::kernels
#endif
