// The nodes of a code tree. Each loop takes the 64 bytes that belong to one word of a bitmap.
#include <algorithm>
#include <bit>

#include "plugins/entropy/kernels.h"

// The target that compresses and expands bytes, which Highway 1.0 builds only on request.
#define HWY_WANT_AVX3_DL
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "plugins/entropy/tree_kernels.cc"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tensorwire::entropy::kernels::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kGroup = 64;

// Calls `use(word, group)` for each group. The last, if it is short, is padded in a copy.
template <class Use>
HWY_INLINE void read_groups(const uint8_t* bytes, size_t count, Lookahead& ahead, Use use) {
  Lookahead own = ahead;  // Stores of bytes could change the caller's, for all the compiler knows.
  for (size_t word = 0; word < count / kGroup; ++word) {
    own.fetch_line();
    use(word, bytes + (word * kGroup));
  }
  ahead = own;
  if (count % kGroup == 0) return;
  std::array<uint8_t, kGroup> last{};
  std::copy_n(bytes + (count / kGroup * kGroup), count % kGroup, last.data());
  use(count / kGroup, last.data());
}

template <class Fill>
HWY_INLINE void write_groups(uint8_t* bytes, size_t count, Lookahead& ahead, Fill fill) {
  Lookahead own = ahead;
  for (size_t word = 0; word < count / kGroup; ++word) {
    own.fetch_line();
    fill(word, bytes + (word * kGroup));
  }
  ahead = own;
  if (count % kGroup == 0) return;
  std::array<uint8_t, kGroup> last;
  fill(count / kGroup, last.data());
  std::copy_n(last.data(), count % kGroup, bytes + (count / kGroup * kGroup));
}

#if HWY_TARGET == HWY_SCALAR

HWY_INLINE void mark_group(const uint8_t* group, const ByteSet& set, uint64_t* word) {
  uint64_t marks = 0;
  for (size_t at = 0; at < kGroup; ++at) marks |= uint64_t{set.contains(group[at])} << at;
  *word = marks;
}

template <size_t kBits>
HWY_INLINE void look_up_group(const Table& table, size_t word, uint8_t* group) {
  for (size_t at = 0; at < kGroup; ++at) {
    size_t index = 0;
    for (size_t bit = 0; bit < kBits; ++bit) index |= (table.bitmaps[bit][word] >> at & 1) << bit;
    group[at] = table.symbols[index];
  }
}

#else

using Bytes = hn::CappedTag<uint8_t, kGroup>;

HWY_INLINE void mark_group(const uint8_t* group, const ByteSet& set, uint64_t* word) {
  alignas(16) static constexpr std::array<uint8_t, 16> kBits{1, 2, 4, 8, 16, 32, 64, 128,
                                                             1, 2, 4, 8, 16, 32, 64, 128};
  const Bytes d;
  for (size_t at = 0; at < kGroup; at += hn::Lanes(d)) {
    const auto bytes = hn::LoadU(d, group + at);
    const auto column = hn::And(bytes, hn::Set(d, uint8_t{0x8F}));
    const auto rows = hn::Or(hn::TableLookupBytesOr0(hn::LoadDup128(d, set.columns.data()), column),
                             hn::TableLookupBytesOr0(hn::LoadDup128(d, set.columns.data() + 16),
                                                     hn::Xor(column, hn::Set(d, uint8_t{0x80}))));
    const auto row =
        hn::TableLookupBytes(hn::LoadDup128(d, kBits.data()), hn::ShiftRight<4>(bytes));
    hn::StoreMaskBits(d, hn::TestBit(rows, row), reinterpret_cast<uint8_t*>(word) + (at / 8));
  }
}

template <size_t kBits>
HWY_INLINE void look_up_group(const Table& table, size_t word, uint8_t* group) {
  const Bytes d;
  for (size_t at = 0; at < kGroup; at += hn::Lanes(d)) {
    auto index = hn::Zero(d);
    for (size_t bit = 0; bit < kBits; ++bit) {
      const auto* marks = reinterpret_cast<const uint8_t*>(table.bitmaps[bit] + word) + (at / 8);
      index = hn::Or(index, hn::IfThenElseZero(hn::LoadMaskBits(d, marks),
                                               hn::Set(d, static_cast<uint8_t>(1U << bit))));
    }
    hn::StoreU(hn::TableLookupBytes(hn::LoadDup128(d, table.symbols.data()), index), d, group + at);
  }
}

#endif

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL

// Highway 1.0 neither compresses nor expands bytes.
HWY_INLINE void part_group(const uint8_t* group, uint64_t marks, uint8_t* unmarked,
                           uint8_t* marked) {
  const __m512i bytes = _mm512_loadu_si512(group);
  _mm512_storeu_si512(unmarked, _mm512_mask_compress_epi8(bytes, ~marks, bytes));
  _mm512_storeu_si512(marked, _mm512_mask_compress_epi8(bytes, marks, bytes));
}

HWY_INLINE void weave_group(const uint8_t* unmarked, const uint8_t* marked, uint64_t marks,
                            uint8_t* group) {
  const __m512i others = _mm512_loadu_si512(unmarked);
  _mm512_storeu_si512(
      group, _mm512_mask_expand_epi8(_mm512_mask_expand_epi8(others, ~marks, others), marks,
                                     _mm512_loadu_si512(marked)));
}

#elif HWY_TARGET != HWY_SCALAR

// Byte shuffles for each eight marks, between eight bytes in order and a vector that has the
// unmarked ones in its lower half and the marked ones in its upper half.
struct Shuffles {
  alignas(16) std::array<std::array<uint8_t, 16>, 256> part;
  std::array<std::array<uint8_t, 8>, 256> weave;
  std::array<uint8_t, 256> marked;
};

constexpr Shuffles kShuffles = [] {
  Shuffles shuffles{};
  for (size_t marks = 0; marks < 256; ++marks) {
    std::array<uint8_t, 2> next{0, 8};
    for (uint8_t at = 0; at < 8; ++at) {
      const uint8_t place = next[marks >> at & 1]++;
      shuffles.part[marks][place] = at;
      shuffles.weave[marks][at] = place;
    }
    shuffles.marked[marks] = static_cast<uint8_t>(next[1] - 8);
  }
  return shuffles;
}();

HWY_INLINE void part_group(const uint8_t* group, uint64_t marks, uint8_t* unmarked,
                           uint8_t* marked) {
  const hn::Full128<uint8_t> whole;
  const hn::Full64<uint8_t> half;
  size_t taken = 0;
#pragma GCC unroll 8
  for (size_t at = 0; at < kGroup; at += 8) {
    const size_t eight = marks >> at & 0xFF;
    const auto parted = hn::TableLookupBytes(hn::LoadU(half, group + at),
                                             hn::Load(whole, kShuffles.part[eight].data()));
    hn::StoreU(hn::LowerHalf(half, parted), half, unmarked + at - taken);
    hn::StoreU(hn::UpperHalf(half, parted), half, marked + taken);
    taken += kShuffles.marked[eight];
  }
}

HWY_INLINE void weave_group(const uint8_t* unmarked, const uint8_t* marked, uint64_t marks,
                            uint8_t* group) {
  const hn::Full128<uint8_t> whole;
  const hn::Full64<uint8_t> half;
  size_t taken = 0;
#pragma GCC unroll 8
  for (size_t at = 0; at < kGroup; at += 8) {
    const size_t eight = marks >> at & 0xFF;
    const auto parted =
        hn::Combine(whole, hn::LoadU(half, marked + taken), hn::LoadU(half, unmarked + at - taken));
    hn::StoreU(hn::TableLookupBytes(parted, hn::LoadU(half, kShuffles.weave[eight].data())), half,
               group + at);
    taken += kShuffles.marked[eight];
  }
}

#else

HWY_INLINE void part_group(const uint8_t* group, uint64_t marks, uint8_t* unmarked,
                           uint8_t* marked) {
  for (size_t at = 0, taken = 0; at < kGroup; taken += marks >> at++ & 1) {
    unmarked[at - taken] = marked[taken] = group[at];
  }
}

HWY_INLINE void weave_group(const uint8_t* unmarked, const uint8_t* marked, uint64_t marks,
                            uint8_t* group) {
  for (size_t at = 0, taken = 0; at < kGroup; taken += marks >> at++ & 1) {
    const std::array both{unmarked[at - taken], marked[taken]};
    group[at] = both[marks >> at & 1];
  }
}

#endif

void mark_members(const uint8_t* bytes, size_t count, const ByteSet& set, uint64_t* bits,
                  Lookahead& ahead) {
  read_groups(bytes, count, ahead, [=](size_t word, const uint8_t* group) HWY_ATTR {
    mark_group(group, set, bits + word);
  });
  if (count % kGroup != 0) bits[count / kGroup] &= (uint64_t{1} << (count % kGroup)) - 1;
}

void part(const uint8_t* bytes, size_t count, const uint64_t* bits, uint8_t* unmarked,
          uint8_t* marked, Lookahead& ahead) {
  read_groups(bytes, count, ahead, [&](size_t word, const uint8_t* group) HWY_ATTR {
    const uint64_t marks = bits[word];
    part_group(group, marks, unmarked, marked);
    unmarked += std::popcount(~marks);
    marked += std::popcount(marks);
  });
}

void weave(const uint8_t* unmarked, const uint8_t* marked, const uint64_t* bits, size_t count,
           uint8_t* bytes, Lookahead& ahead) {
  write_groups(bytes, count, ahead, [&](size_t word, uint8_t* group) HWY_ATTR {
    const uint64_t marks = bits[word];
    weave_group(unmarked, marked, marks, group);
    unmarked += std::popcount(~marks);
    marked += std::popcount(marks);
  });
}

template <size_t kBits>
void look_up_as(const Table& table, size_t count, uint8_t* bytes, Lookahead& ahead) {
  write_groups(bytes, count, ahead, [=](size_t word, uint8_t* group) HWY_ATTR {
    look_up_group<kBits>(table, word, group);
  });
}

void look_up(const Table& table, size_t count, uint8_t* bytes, Lookahead& ahead) {
  constexpr std::array kByBits{look_up_as<0>, look_up_as<1>, look_up_as<2>, look_up_as<3>,
                               look_up_as<4>};
  kByBits[table.bits](table, count, bytes, ahead);
}

}  // namespace
}  // namespace tensorwire::entropy::kernels::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tensorwire::entropy::kernels {

HWY_EXPORT(mark_members);
HWY_EXPORT(part);
HWY_EXPORT(weave);
HWY_EXPORT(look_up);

void mark_members(const uint8_t* bytes, size_t count, const ByteSet& set, uint64_t* bits,
                  Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(mark_members)(bytes, count, set, bits, ahead);
}

void part(const uint8_t* bytes, size_t count, const uint64_t* bits, uint8_t* unmarked,
          uint8_t* marked, Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(part)(bytes, count, bits, unmarked, marked, ahead);
}

void weave(const uint8_t* unmarked, const uint8_t* marked, const uint64_t* bits, size_t count,
           uint8_t* bytes, Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(weave)(unmarked, marked, bits, count, bytes, ahead);
}

void look_up(const Table& table, size_t count, uint8_t* bytes, Lookahead& ahead) {
  HWY_DYNAMIC_DISPATCH(look_up)(table, count, bytes, ahead);
}

}  // namespace tensorwire::entropy::kernels
#endif
