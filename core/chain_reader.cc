#include "core/chain_reader.h"

#include <cstring>
#include <functional>
#include <numeric>
#include <vector>

#include "core/copy.h"
#include "core/threads.h"

namespace tensorwire {
namespace {

Buffer slice_of(const Buffer& whole, std::span<const std::byte> bytes) {
  return whole.slice(static_cast<size_t>(bytes.data() - whole.data()), bytes.size());
}

}  // namespace

void ChainReader::seek(uint64_t offset) {
  constexpr size_t kMostSteps = 64;
  for (size_t steps = 0; offset - start_ >= slices_[index_].size(); ++steps) {
    if (steps == kMostSteps && (offset < start_ || starts_ != nullptr)) return jump(offset);
    if (offset < start_) {
      start_ -= slices_[--index_].size();
    } else {
      start_ += slices_[index_++].size();
    }
  }
}

void ChainReader::jump(uint64_t offset) {
  if (starts_ == nullptr) {
    std::vector<uint64_t> starts(slices_.size());
    std::transform_exclusive_scan(slices_.begin(), slices_.end(), starts.begin(), uint64_t{0},
                                  std::plus(), std::mem_fn(&Buffer::size));
    starts_ = std::make_shared<const std::vector<uint64_t>>(std::move(starts));
  }
  index_ = static_cast<size_t>(std::ranges::upper_bound(*starts_, offset) - starts_->begin()) - 1;
  start_ = (*starts_)[index_];
}

void ChainReader::copy(uint64_t offset, uint64_t size, void* to) {
  const Caching caching = caching_for(size);
  const auto copy_range = [&](ChainReader& reader, uint64_t begin, uint64_t length) {
    std::byte* next = static_cast<std::byte*>(to) + begin;
    reader.for_each_piece(offset + begin, length, [&](std::span<const std::byte> bytes) {
      copy_block(next, bytes.data(), bytes.size(), caching);
      next += bytes.size();
    });
  };
  if (size < kParallelBytes) {
    copy_range(*this, 0, size);
    return;
  }
  std::vector<ChainReader> cursors;
  for (uint64_t begin = 0; begin < size; begin += kCopyTaskBytes) {
    piece(offset + begin);
    cursors.push_back(*this);
  }
  parallel_for(cursors.size(), [&](size_t task) {
    const uint64_t begin = task * kCopyTaskBytes;
    copy_range(cursors[task], begin, std::min(kCopyTaskBytes, size - begin));
  });
}

Buffer ChainReader::view(uint64_t offset, uint64_t size) {
  if (size == 0) return {};
  if (const std::byte* bytes = contiguous(offset, size)) return slice_of(slice(), {bytes, size});
  Buffer joined = Buffer::allocate(size);
  copy(offset, size, joined.mutable_data());
  return joined;
}

BufferChain ChainReader::share(uint64_t offset, uint64_t size) {
  BufferChain chain;
  for_each_piece(offset, size,
                 [&](std::span<const std::byte> bytes) { chain.append(slice_of(slice(), bytes)); });
  return chain;
}

}  // namespace tensorwire
