// Cursors over a block's bytes, and working memory.
#pragma once

#include <sanitizer/asan_interface.h>
#include <tensorwire/sdk/types.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <span>

#include "plugins/entropy/lookahead.h"

namespace tensorwire::entropy {

using Bytes = std::span<const uint8_t>;

inline Bytes bytes_of(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
}

template <class T>
T load(const uint8_t* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class T>
void store(uint8_t* to, T value) {
  std::memcpy(to, &value, sizeof value);
}

/// Calls `work` with a zero of the unsigned type of this width: 1, 2, 4 or 8.
template <class Work>
auto with_width(size_t width, Work work) {
  if (width == 1) return work(uint8_t{});
  if (width == 2) return work(uint16_t{});
  if (width == 4) return work(uint32_t{});
  return work(uint64_t{});
}

class Writer {
 public:
  explicit Writer(std::span<std::byte> memory)
      : memory_(reinterpret_cast<uint8_t*>(memory.data()), memory.size()) {}

  size_t size() const { return size_; }
  size_t room() const { return memory_.size() - size_; }
  const uint8_t* next() const { return memory_.data() + size_; }
  /// Takes back what was written after the first `size` bytes.
  void rewind(size_t size) { size_ = size; }

  /// The next bytes, to be filled.
  uint8_t* take(size_t size) {
    if (size > room()) sdk::fail(TW_FAILED, "the output has no room");
    size_ += size;
    return memory_.data() + size_ - size;
  }
  template <class T>
  void put(T value) {
    store(take(sizeof value), value);
  }
  /// LEB128.
  void put_number(size_t number) {
    for (; number >= 0x80; number >>= 7) put(static_cast<uint8_t>(number | 0x80));
    put(static_cast<uint8_t>(number));
  }

  Lookahead ahead;

 private:
  std::span<uint8_t> memory_;
  size_t size_ = 0;
};

/// Reads untrusted bytes.
class Reader {
 public:
  explicit Reader(std::span<const std::byte> input) : rest_(bytes_of(input)) {}

  Bytes rest() const { return rest_; }

  Bytes take(size_t size) {
    sdk::require(size <= rest_.size(), "the block ends early");
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }
  template <class T>
  T get() {
    return load<T>(take(sizeof(T)).data());
  }
  /// LEB128, of at most three bytes.
  size_t get_number(size_t most) {
    size_t number = 0;
    for (int shift = 0; shift < 21; shift += 7) {
      const auto byte = get<uint8_t>();
      number |= size_t{byte & 0x7FU} << shift;
      if (byte < 0x80 && number <= most) return number;
    }
    sdk::fail(TW_BAD_DATA, "a count is out of range");
  }
  void require_end() const { sdk::require(rest_.empty(), "the block has bytes left over"); }

  Lookahead ahead;

 private:
  Bytes rest_;
};

/// Memory for a `thread_local` to keep between blocks, so that it stays mapped and in cache.
class Scratch {
 public:
  /// Uninitialised, and valid until the next call.
  uint8_t* get(size_t size) {
    const size_t lines = (size / sizeof(Line)) + 1;
    if (lines > lines_) {
      memory_ = std::make_unique_for_overwrite<Line[]>(lines);
      lines_ = lines;
    }
    ASAN_UNPOISON_MEMORY_REGION(memory_.get(), lines * sizeof(Line));
    ASAN_POISON_MEMORY_REGION(memory_.get() + lines, (lines_ - lines) * sizeof(Line));
    return reinterpret_cast<uint8_t*>(memory_.get());
  }

 private:
  struct alignas(64) Line {
    uint8_t bytes[64];
  };

  std::unique_ptr<Line[]> memory_;
  size_t lines_ = 0;
};

}  // namespace tensorwire::entropy
