#pragma once

#include <tensorwire/buffer.h>

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <functional>
#include <span>
#include <string_view>
#include <vector>

#include "core/checked.h"
#include "core/packed.h"

namespace tensorwire {

/// Where a backend writes: a chain that refers to large data, one block, or a stream. Large copies
/// and checksums are queued and then run across threads, so nothing is complete before `flush`.
class TENSORWIRE_API Output {
 public:
  using Drain = std::function<void(const BufferChain&)>;

  /// From this size a chain refers to bytes instead of copying them.
  static constexpr size_t kSharedBytes = 4096;
  /// What a stream handles at a time: enough for every thread, and still in cache when written.
  static constexpr size_t kBatchBytes = size_t{8} << 20;

  /// Builds a chain for `take`, in which copied bytes have the alignment of their position.
  Output() = default;
  /// Fills `block`, and refuses to write past it.
  explicit Output(std::span<std::byte> block)
      : begin_(block.data()), next_(begin_), end_(begin_ + block.size()), fixed_(true) {}
  /// Hands batches to `drain`, so that memory stays bounded.
  explicit Output(Drain drain) : drain_(std::move(drain)) {}

  uint64_t position() const { return sealed_ + static_cast<uint64_t>(next_ - begin_); }

  /// The next `size` bytes, to be filled before any other call.
  std::byte* claim(size_t size) {
    if (size > static_cast<size_t>(end_ - next_)) grow(size);
    return std::exchange(next_, next_ + size);
  }
  /// Gives back the end of the last claim.
  void unclaim(size_t size) { next_ -= size; }
  /// Makes the next `size` copied bytes one slice.
  void reserve(size_t size) {
    if (!fixed_ && size > static_cast<size_t>(end_ - next_)) grow(size);
  }

  void write(const void* bytes, size_t size) {
    if (size != 0) std::memcpy(claim(size), bytes, size);
  }
  void write(std::string_view text) { write(text.data(), text.size()); }
  template <class T>
  void store(const T& value) {
    store_unaligned(claim(sizeof value), value);
  }
  void pad_to(size_t alignment) {
    if (const size_t size = padding_to(position(), alignment)) std::memset(claim(size), 0, size);
  }

  /// Appends bytes [begin, end) of `source`. If `summed`, `begin` is on a block boundary, and the
  /// CRC of each block is kept for `append_sums`.
  void append(const Packed& source, size_t begin, size_t end, bool summed) {
    if (end - begin < kSharedBytes && !summed && !source.strided() && !drain_) {
      write(source.bytes().data() + begin, end - begin);
    } else {
      append_batches(source, begin, end, summed);
    }
  }
  void append(const Packed& source) { append(source, 0, source.size(), false); }
  void append(const Array& array) { append(Packed(array)); }
  void append(Buffer bytes) { append(Packed(std::move(bytes))); }
  /// Appends the CRCs kept since the last call, four bytes each.
  void append_sums();

  /// Runs the queued work and, for a stream, drains everything.
  void flush();
  /// Flushes, and returns the chain built since the last call.
  BufferChain take();

 private:
  static constexpr size_t kNoSum = SIZE_MAX;

  struct Task {
    const std::byte* from;
    std::byte* to;  // Null to sum without copying.
    size_t size;
    size_t sum;  // An index in `sums_`, or `kNoSum`.
  };
  struct SumsCopy {
    std::byte* to;
    size_t first;
    size_t count;
  };

  void grow(size_t size);
  void seal();
  void refer(Buffer bytes);
  void append_batches(const Packed& source, size_t begin, size_t end, bool summed);
  void append_batch(const Packed& source, size_t begin, size_t end, bool summed);
  void queue(const std::byte* from, std::byte* to, size_t size, size_t width, bool summed);
  void run_tasks();

  std::byte* begin_ = nullptr;  // Of the bytes that are not in the chain yet.
  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
  bool fixed_ = false;
  uint64_t sealed_ = 0;  // The position of `begin_`.
  Buffer block_;
  BufferChain chain_;
  Drain drain_;

  std::vector<Task> tasks_;
  std::vector<Buffer> sources_;  // Kept alive for the tasks.
  size_t task_bytes_ = 0;
  std::vector<uint32_t> sums_;
  size_t appended_sums_ = 0;
  std::vector<SumsCopy> sums_copies_;
};

}  // namespace tensorwire
