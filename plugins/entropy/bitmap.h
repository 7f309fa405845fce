#pragma once

#include <algorithm>

#include "plugins/entropy/kernels.h"
#include "plugins/entropy/stream.h"

namespace tensorwire::entropy {

/// Marks some of at most 2^21 values. Fill it once, by marking every value or by `decode`. Ranges
/// begin at multiples of 64, and end at one or at the last value.
class Bitmap {
 public:
  Bitmap(size_t size, Scratch& scratch)
      : words_(reinterpret_cast<uint64_t*>(scratch.get(words_for(size) * sizeof(uint64_t))),
               words_for(size)),
        size_(size) {}

  size_t size() const { return size_; }
  size_t marks() const { return marks_; }
  const uint64_t* words() const { return words_.data(); }
  std::span<uint8_t> bytes() const {
    return {reinterpret_cast<uint8_t*>(words_.data()), (size_ + 7) / 8};
  }

  void mark_other_than(const uint8_t* values, size_t width, uint64_t value) {
    marks_ = kernels::mark_other_than(values, value, size_, width, words_.data());
  }
  void mark_members(const uint8_t* bytes, const kernels::ByteSet& set, Lookahead& ahead) {
    kernels::mark_members(bytes, size_, set, words_.data(), ahead);
    marks_ = kernels::count_marks(words_);
  }
  /// Marks the values of [begin, end) that differ from `others`.
  void mark_changed(const uint8_t* values, const uint8_t* others, size_t width, size_t begin,
                    size_t end, Lookahead& ahead) {
    marks_ += kernels::mark_changed(values + (begin * width), others + (begin * width), end - begin,
                                    width, words_.data() + (begin / 64), ahead);
  }

  /// Calls `visit(index)` for each mark in [begin, end), in order.
  template <class Visit>
  void for_each(size_t begin, size_t end, Lookahead ahead, Visit visit) const {
    ahead.pace(words_for(end - begin) / kernels::kStepWords);
    std::array<uint16_t, kChunk + kernels::kListSlack> offsets;
    for (; begin < end; begin += kChunk) {
      const size_t count =
          kernels::list_marks(words_.subspan(begin / 64, words_for(std::min(kChunk, end - begin))),
                              offsets.data(), ahead);
      for (const size_t offset : std::span(offsets).first(count)) visit(begin + offset);
    }
  }
  template <class Visit>
  void for_each(Visit visit) const {
    if (marks_ != 0) for_each(0, size_, {}, visit);
  }

  /// Writes at most one byte more than `size() / 8`, rounded up. `depth` is as in bytes.h.
  void encode(Writer& out, size_t depth = 0) const;
  void decode(Reader& in, size_t depth = 0);

 private:
  // Few enough values that their list stays in the first-level cache.
  static constexpr size_t kChunk = 4096;

  static size_t words_for(size_t bits) { return (bits + 63) / 64; }

  std::span<uint64_t> words_;
  size_t size_;
  size_t marks_ = 0;
};

}  // namespace tensorwire::entropy
