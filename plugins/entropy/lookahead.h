#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace tensorwire::entropy {

/// Two ranges of memory that will be used once a long computation is over. That
/// fetches a little at each step, so that waiting for memory takes no time of its own. Neither
/// range need exist.
class Lookahead {
 public:
  Lookahead() = default;
  /// Both ranges have `size` bytes, and begin `offset` bytes after their address.
  Lookahead(const void* first, const void* second, size_t offset, size_t size)
      : first_(reinterpret_cast<uintptr_t>(first) + offset),
        second_(reinterpret_cast<uintptr_t>(second) + offset),
        size_(size) {}

  /// Spreads what is left over about this many steps.
  void pace(size_t steps) { step_ = (size_ - done_) / (steps + 1) / kLine * kLine + kLine; }

  void step() {
    const size_t end = std::min(done_ + step_, size_);
    size_t at = done_;
    for (; at < end; at += kLine) {
      fetch(first_ + at);
      fetch(second_ + at);
    }
    done_ = end;
  }

  /// A step of the least size, whatever the pace.
  void fetch_line() {
    if (done_ >= size_) return;
    fetch(first_ + done_);
    fetch(second_ + done_);
    done_ = std::min(done_ + kLine, size_);
  }

 private:
  static constexpr size_t kLine = 64;

  static void fetch(uintptr_t address) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a pointer may not be moved past its array.
    __builtin_prefetch(reinterpret_cast<const void*>(address), 0, 2);
  }

  uintptr_t first_ = 0;
  uintptr_t second_ = 0;
  size_t size_ = 0;
  size_t done_ = 0;
  size_t step_ = 0;
};

}  // namespace tensorwire::entropy
