// Making bitmaps, and listing their marks.
#include <bit>

#include "plugins/entropy/kernels.h"
#include "plugins/entropy/stream.h"

// The target that compresses and expands bytes, which Highway 1.0 builds only on request.
#define HWY_WANT_AVX3_DL
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/entropy/mark_kernels.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorwire::entropy::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Without `others`, compares with `value`.
template <class T>
size_t mark_as(const uint8_t* values, const uint8_t* others, uint64_t value, size_t count,
               uint64_t* bits, Lookahead& ahead) {
  Lookahead own = ahead;
  const hn::CappedTag<T, 64> d;
  // No more than was stored: a wider load would stall until the store had reached the cache.
  using MaskBits = hwy::UnsignedFromSize<(hn::MaxLanes(d) + 7) / 8>;
  const auto same = hn::Set(d, static_cast<T>(value));
  const auto values_at = [d](const uint8_t* first, size_t index) HWY_ATTR {
    return hn::LoadU(d, reinterpret_cast<const T*>(first) + index);
  };
  size_t marks = 0;
  size_t index = 0;
  for (; index + 64 <= count; index += 64) {
    for (size_t line = 0; line < (sizeof(T) + 1) / 2; ++line) own.fetch_line();
    uint64_t word = 0;
#pragma GCC unroll 16
    for (size_t bit = 0; bit < 64; bit += hn::Lanes(d)) {
      const auto other = others != nullptr ? values_at(others, index + bit) : same;
      std::array<uint8_t, 8> mask{};
      hn::StoreMaskBits(d, hn::Ne(values_at(values, index + bit), other), mask.data());
      word |= uint64_t{load<MaskBits>(mask.data())} << bit;
    }
    *bits++ = word;
    marks += static_cast<size_t>(std::popcount(word));
  }
  ahead = own;
  if (index == count) return marks;
  for (*bits = 0; index < count; ++index) {
    const T other =
        others != nullptr ? load<T>(others + (index * sizeof(T))) : static_cast<T>(value);
    *bits |= uint64_t{load<T>(values + (index * sizeof(T))) != other} << (index % 64);
  }
  return marks + static_cast<size_t>(std::popcount(*bits));
}

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL

HWY_INLINE void list_word(uint64_t word, size_t first, uint16_t* next) {
  const hn::Full512<uint8_t> bytes;
  const hn::Full512<uint16_t> wide;
  const hn::Full128<uint16_t> few;
  const hn::Vec512<uint8_t> places{_mm512_maskz_compress_epi8(word, hn::Iota(bytes, 0).raw)};
  const auto lower = hn::LowerHalf(places);
  const auto offset = hn::Set(wide, static_cast<uint16_t>(first));
  if (HWY_LIKELY(std::popcount(word) <= 8)) {
    const auto eight = hn::PromoteTo(few, hn::LowerHalf(hn::LowerHalf(lower)));
    return hn::StoreU(hn::Add(eight, hn::LowerHalf(hn::LowerHalf(offset))), few, next);
  }
  hn::StoreU(hn::Add(hn::PromoteTo(wide, lower), offset), wide, next);
  hn::StoreU(hn::Add(hn::PromoteTo(wide, hn::UpperHalf(hn::Full256<uint8_t>(), places)), offset),
             wide, next + 32);
}

#else

HWY_INLINE void list_word(uint64_t word, size_t first, uint16_t* next) {
  const auto take = [&]() HWY_ATTR {
    *next++ = static_cast<uint16_t>(first + static_cast<size_t>(std::countr_zero(word)));
    word &= word - 1;
  };
  // Writing a few whether or not they are there costs less than mispredicting how many are.
  for (size_t step = 0; step < 2; ++step) take();
  while (word != 0) {
    for (size_t step = 0; step < 4; ++step) take();
  }
}

#endif

size_t mark(const uint8_t* values, const uint8_t* others, uint64_t value, size_t count,
            size_t width, uint64_t* bits, Lookahead& ahead) {
  constexpr std::array kByWidth{mark_as<uint8_t>, mark_as<uint16_t>, mark_as<uint32_t>,
                                mark_as<uint64_t>};
  return kByWidth[static_cast<size_t>(std::countr_zero(width))](values, others, value, count, bits,
                                                                ahead);
}

size_t count_marks(const uint64_t* bits, size_t words) {
  size_t marks = 0;
  for (size_t index = 0; index < words; ++index) {
    marks += static_cast<size_t>(std::popcount(bits[index]));
  }
  return marks;
}

size_t list_marks(const uint64_t* bits, size_t words, uint16_t* indices, Lookahead& ahead) {
  Lookahead own = ahead;
  size_t marks = 0;
  for (size_t index = 0; index < words; ++index) {
    if (index % kStepWords == 0) own.step();
    const uint64_t word = bits[index];
    list_word(word, index * 64, indices + marks);
    marks += static_cast<size_t>(std::popcount(word));
  }
  ahead = own;
  return marks;
}

}  // namespace
}  // namespace tensorwire::entropy::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwire::entropy::kernels {

HWY_EXPORT(mark);
HWY_EXPORT(count_marks);
HWY_EXPORT(list_marks);

size_t mark_changed(const uint8_t* values, const uint8_t* others, size_t count, size_t width,
                    uint64_t* bits, Lookahead& ahead) {
  return HWY_DYNAMIC_DISPATCH(mark)(values, others, 0, count, width, bits, ahead);
}

size_t mark_other_than(const uint8_t* values, uint64_t value, size_t count, size_t width,
                       uint64_t* bits) {
  Lookahead none;
  return HWY_DYNAMIC_DISPATCH(mark)(values, nullptr, value, count, width, bits, none);
}

size_t count_marks(std::span<const uint64_t> bits) {
  return HWY_DYNAMIC_DISPATCH(count_marks)(bits.data(), bits.size());
}

size_t list_marks(std::span<const uint64_t> bits, uint16_t* indices, Lookahead& ahead) {
  return HWY_DYNAMIC_DISPATCH(list_marks)(bits.data(), bits.size(), indices, ahead);
}

}  // namespace tensorwire::entropy::kernels
#endif
