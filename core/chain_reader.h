#pragma once

#include <tensorwire/buffer.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace tensorwire {

/// Reads sliced bytes by offset. It remembers its last slice, so reading in order takes constant
/// time a call, and in any other order logarithmic time. The slices must outlive it; a copy is an
/// independent cursor for another thread. Every range must lie within `size()`.
class TENSORWIRE_API ChainReader {
 public:
  ChainReader() = default;
  ChainReader(const BufferChain& chain) : slices_(chain.slices()), size_(chain.size()) {}
  ChainReader(const Buffer& buffer) : slices_(&buffer, 1), size_(buffer.size()) {}

  uint64_t size() const { return size_; }

  /// Goes on with `chain`, which is the one read so far with more bytes appended.
  void extend(const BufferChain& chain) {
    slices_ = chain.slices();
    size_ = chain.size();
    starts_ = nullptr;
  }

  /// The bytes from `offset`, which is below `size()`, to the end of their slice.
  std::span<const std::byte> piece(uint64_t offset) {
    if (offset - start_ >= slices_[index_].size()) seek(offset);
    return slices_[index_].bytes().subspan(offset - start_);
  }

  /// The slice that the last `piece` or `contiguous` came from.
  const Buffer& slice() const { return slices_[index_]; }

  /// The address of a range that is not empty, or null if it is split between slices.
  const std::byte* contiguous(uint64_t offset, uint64_t size) {
    const std::span<const std::byte> bytes = piece(offset);
    return size <= bytes.size() ? bytes.data() : nullptr;
  }

  template <class Visit>
  void for_each_piece(uint64_t offset, uint64_t size, Visit visit) {
    while (size > 0) {
      std::span<const std::byte> bytes = piece(offset);
      bytes = bytes.first(std::min(bytes.size(), size));
      visit(bytes);
      offset += bytes.size();
      size -= bytes.size();
    }
  }

  template <class T>
  T load(uint64_t offset) {
    T value;
    if (const std::byte* bytes = contiguous(offset, sizeof value)) {
      __builtin_memcpy(&value, bytes, sizeof value);
    } else {
      copy(offset, sizeof value, &value);
    }
    return value;
  }

  /// Uses several threads for a large range.
  void copy(uint64_t offset, uint64_t size, void* to);
  /// A view of the range, or a copy if it is split.
  Buffer view(uint64_t offset, uint64_t size);
  BufferChain share(uint64_t offset, uint64_t size);

 private:
  void seek(uint64_t offset);
  void jump(uint64_t offset);

  std::span<const Buffer> slices_;
  uint64_t size_ = 0;
  size_t index_ = 0;
  uint64_t start_ = 0;  // The offset of slice `index_`.
  // Of every slice, once a read has gone far back.
  std::shared_ptr<const std::vector<uint64_t>> starts_;
};

}  // namespace tensorwire
