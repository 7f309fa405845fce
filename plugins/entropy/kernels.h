// The inner loops, compiled for each instruction set. They allocate nothing and never throw. No
// pointer need be aligned, and a width is 1, 2, 4 or 8.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "plugins/entropy/lookahead.h"

namespace tensorwire::entropy::kernels {

/// Rotates the top 16 bits of each value left, and writes its byte `b` to `planes[b * stride + i]`.
/// For widths from 2.
void split(const uint8_t* values, size_t count, size_t width, int rotation, uint8_t* planes,
           size_t stride);
/// The inverse, from planes that may lie anywhere. `bypass` is as for `copy_bypassing`.
void merge(const uint8_t* const* planes, size_t count, size_t width, int rotation, uint8_t* values,
           bool bypass);

/// Whether to write this output past the caches, which saves reading what it held. So much would
/// leave the second-level cache before it was used.
inline bool worth_bypassing(std::span<const uint8_t> output) {
  return output.size() >= (size_t{512} << 10) &&
         reinterpret_cast<uintptr_t>(output.data()) % 64 == 0;
}
/// `to` is a multiple of 64 bytes into such an output.
void copy_bypassing(std::span<const uint8_t> from, uint8_t* to);
/// Must follow writes that bypass the caches, before another thread reads them.
void end_bypassing();

/// Sets bit `i` of whole words if value `i` is not that of `others`, and returns how many are set.
size_t mark_changed(const uint8_t* values, const uint8_t* others, size_t count, size_t width,
                    uint64_t* bits, Lookahead& ahead);
/// The same, against one value.
size_t mark_other_than(const uint8_t* values, uint64_t value, size_t count, size_t width,
                       uint64_t* bits);

size_t count_marks(std::span<const uint64_t> bits);

inline constexpr size_t kListSlack = 64;
/// How many words `list_marks` takes for each step of a `Lookahead`.
inline constexpr size_t kStepWords = 4;
/// Writes the index of each set bit of at most 1024 words, and returns how many. It may write
/// `kListSlack` more.
size_t list_marks(std::span<const uint64_t> bits, uint16_t* indices, Lookahead& ahead);

/// Laid out for byte shuffles: byte `b` is bit `b / 16 % 8` of column `b / 128 * 16 + b % 16`.
struct ByteSet {
  void add(uint8_t byte) { columns[column_of(byte)] |= bit_of(byte); }
  bool contains(uint8_t byte) const { return (columns[column_of(byte)] & bit_of(byte)) != 0; }
  void invert() {
    for (uint8_t& column : columns) column = static_cast<uint8_t>(~column);
  }

  static size_t column_of(size_t byte) { return (byte / 128 * 16) + (byte % 16); }
  static uint8_t bit_of(size_t byte) { return static_cast<uint8_t>(1U << (byte / 16 % 8)); }

  alignas(16) std::array<uint8_t, 32> columns{};
};

/// Sets bit `i` of whole words if byte `i` is in `set`.
void mark_members(const uint8_t* bytes, size_t count, const ByteSet& set, uint64_t* bits,
                  Lookahead& ahead);

/// How far past the end of `unmarked` and of `marked` these two may write and read.
inline constexpr size_t kPartSlack = 64;
/// Copies each byte to `marked` if its bit is set, and otherwise to `unmarked`, in order.
void part(const uint8_t* bytes, size_t count, const uint64_t* bits, uint8_t* unmarked,
          uint8_t* marked, Lookahead& ahead);
/// The inverse.
void weave(const uint8_t* unmarked, const uint8_t* marked, const uint64_t* bits, size_t count,
           uint8_t* bytes, Lookahead& ahead);

/// As many symbols as one byte shuffle can choose from.
inline constexpr size_t kMostTableBits = 4;

/// Bit `i` of bitmap `b` is bit `b` of the index of the symbol that byte `i` has.
struct Table {
  alignas(16) std::array<uint8_t, size_t{1} << kMostTableBits> symbols;
  std::array<const uint64_t*, kMostTableBits> bitmaps;
  size_t bits;
};

void look_up(const Table& table, size_t count, uint8_t* bytes, Lookahead& ahead);

}  // namespace tensorwire::entropy::kernels
