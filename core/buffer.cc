#include <sanitizer/asan_interface.h>
#include <tensorwire/buffer.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <new>

#include "core/checked.h"
#include "core/copy.h"
#include "core/pool.h"

namespace tensorwire {

Buffer Buffer::allocate(size_t size) {
  if (size == 0) return {};
  if (size >= kPooledBytes) return allocate_pooled(size).buffer;
  // One allocation holds the count and the bytes. Aligning by hand is several times quicker than
  // aligned_alloc, which bypasses the per-thread cache.
  void* memory = std::malloc(sizeof(detail::Owner) + kAlignment + size);
  if (memory == nullptr) fail(ErrorCode::out_of_memory, "cannot allocate {} bytes", size);
  auto* owner =
      new (memory) detail::Owner([](detail::Owner* self) noexcept { std::free(self); }, size);
  auto* data = reinterpret_cast<std::byte*>(owner + 1);
  const size_t lead = padding_to(reinterpret_cast<uintptr_t>(data), kAlignment);
  ASAN_POISON_MEMORY_REGION(data, lead);
  ASAN_POISON_MEMORY_REGION(data + lead + size, kAlignment - lead);
  return {owner, data + lead, size, true};
}

Buffer Buffer::zeros(size_t size) {
  PooledBlock block =
      size >= kPooledBytes ? allocate_pooled(size) : PooledBlock{allocate(size), false};
  if (!block.zeroed) zero_bytes(block.buffer.mutable_data(), size);
  return std::move(block.buffer);
}

Buffer Buffer::copy(std::span<const std::byte> bytes) {
  Buffer buffer = allocate(bytes.size());
  copy_bytes(buffer.mutable_data(), bytes.data(), bytes.size());
  return buffer;
}

uint64_t Buffer::identity() const noexcept {
  if (owner_ == nullptr) return 0;
  static std::atomic<uint64_t> last;
  uint64_t unset = 0;
  if (owner_->identity == 0) owner_->identity.compare_exchange_strong(unset, ++last);
  return owner_->identity;
}

void Buffer::refuse_write() {
  fail(ErrorCode::invalid_argument, "the memory was given read-only; write to a copy");
}

void Buffer::refuse_slice(size_t offset, size_t size) const {
  fail(ErrorCode::invalid_argument, "{} bytes at offset {} do not fit a buffer of {}", size, offset,
       size_);
}

}  // namespace tensorwire
