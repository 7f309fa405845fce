#include "transport/receiver.h"

#include <algorithm>
#include <cstring>

#include "core/pool.h"

namespace tensorwire::transport {
namespace {

constexpr size_t kFirstBlock = 896;  // Within malloc's per-thread cache.
constexpr size_t kLargestBlock = size_t{64} << 10;
constexpr size_t kSeparateBytes = kLargestBlock / 4;

}  // namespace

void Receiver::start(const Registry& registry, const DecodeOptions& options) {
  if (!reader_) reader_ = std::make_unique<Reader>();
  options_ = options;
  // Every part arrives in memory of its own, so there is nothing left to copy.
  separate_parts_ = std::exchange(options_.copy, false);
  reader_->decoder.start(registry.catalog(), reader_->parser.contents(), options_);
}

Buffer Receiver::allocate(size_t size, bool is_part) {
  reader_->decoder.charge(size);
  // Pooled memory is quick because it is resident, so peers that go silent must not hold much of
  // it. Past the advance, they get pages that cost nothing until their bytes arrive.
  if (size >= kPooledBytes && !share_.try_advance(size)) return allocate_untouched(size);
  if (size >= kSeparateBytes || (is_part && separate_parts_)) return Buffer::allocate(size);

  size_t offset = block_used_ + ((input_.size() - block_used_) % Buffer::kAlignment);
  if (offset + size > block_.size()) {
    offset = input_.size() % Buffer::kAlignment;
    block_ = Buffer::allocate(
        std::max(offset + size, std::clamp(4 * block_.size(), kFirstBlock, kLargestBlock)));
  }
  block_used_ = offset + size;
  return block_.slice(offset, size);
}

Buffer Receiver::destination(uint32_t part) {
  try {
    return reader_->decoder.destination(part);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::missing_codec) throw;
    return {};  // `finish` reports it, once the message has been read.
  }
}

std::span<std::byte> Receiver::space() {
  if (piece_.empty()) {
    const wire::Parser& parser = reader_->parser;
    const uint32_t part = parser.awaited_part();
    if (part != kNoPart) piece_ = destination(part);
    piece_is_ours_ = piece_.empty();
    if (piece_is_ours_) {
      const size_t size =
          input_.size() == 0 ? sizeof(wire::Prefix) : parser.needed() - input_.size();
      piece_ = allocate(size, part != kNoPart);
    }
  }
  return {piece_.mutable_data() + filled_, piece_.size() - filled_};
}

void Receiver::commit(size_t size) {
  filled_ += size;
  if (piece_is_ours_ || options_.allocator) share_.charge(size);
  if (filled_ < piece_.size()) return;
  filled_ = 0;
  share_.repay_advance();
  chain_.append(std::exchange(piece_, {}));
  input_.extend(chain_);
  whole_ = reader_->parser.advance(input_, options_.limits);
}

size_t Receiver::feed(std::span<const std::byte> bytes) {
  size_t fed = 0;
  while (fed < bytes.size() && !whole_) {
    const std::span<std::byte> to = space();
    const size_t size = std::min(to.size(), bytes.size() - fed);
    std::memcpy(to.data(), bytes.data() + fed, size);
    commit(size);
    fed += size;
  }
  return fed;
}

Message Receiver::finish() {
  for (const PartRecord& part : reader_->parser.contents().description.parts) {
    if (part.chain != 0) share_.charge(part.size);
  }
  Message message = reader_->parser.decode(input_, reader_->decoder, options_.limits);
  reset();
  return message;
}

void Receiver::reset() {
  if (reader_) {
    const bool small_decoder = reader_->decoder.reset();
    reader_->decoder.forget();
    if (!reader_->parser.reset() || !small_decoder) reader_ = nullptr;
  }
  share_.release();
  options_.allocator = nullptr;
  options_.only = nullptr;
  options_.before_patch = nullptr;
  chain_ = {};
  input_ = {};
  whole_ = false;
  piece_ = {};
  filled_ = 0;
  block_ = {};
  block_used_ = 0;
}

}  // namespace tensorwire::transport
