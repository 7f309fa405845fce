#include "backends/wire/parser.h"

#include <algorithm>

#include "backends/wire/metadata.h"

namespace tensorwire::wire {
namespace {

void claim_once(uint32_t& part, uint32_t named) {
  if (named == kNoPart) return;
  if (part != kNoPart) fail(ErrorCode::bad_data, "two frames hold a payload, or metadata");
  part = named;
}

}  // namespace

bool Parser::has(const ChainReader& input, uint64_t size) {
  needed_ = checked_add(position_, size);
  return needed_ <= input.size();
}

bool Parser::read_prefix(ChainReader& input, const Limits& limits) {
  const bool whole = has(input, sizeof prefix_);
  const uint16_t earlier_flags = prefix_.flags;
  Prefix prefix{kMagic, 0, 0, 0, 0};
  if (whole) {
    prefix = input.load<Prefix>(position_);
  } else {
    input.copy(position_, input.size() - position_, &prefix);
  }
  if (prefix.magic != kMagic) {
    if (position_ == 0) fail(ErrorCode::bad_data, "byte 0 does not start a tensorwire message");
    fail(ErrorCode::bad_data, "byte {} does not start a frame", position_);
  }
  if (!whole) return false;
  if (prefix.version != kVersion || (prefix.flags & ~(Prefix::kLast | Prefix::kSums)) != 0) {
    fail(ErrorCode::unsupported,
         "the frame at byte {} has version {} and flags {:#x}, which are damaged or too new for "
         "this reader of version {}",
         position_, prefix.version, prefix.flags, kVersion);
  }
  if (position_ != 0 && ((prefix.flags ^ earlier_flags) & Prefix::kSums) != 0) {
    fail(ErrorCode::bad_data, "the frame at byte {} differs from the first in having checksums",
         position_);
  }
  if (prefix.header_size > limits.max_header_bytes) {
    fail(ErrorCode::limit_exceeded,
         "the frame at byte {} has a header of {} bytes, past max_header_bytes of {}", position_,
         prefix.header_size, limits.max_header_bytes);
  }
  prefix_ = prefix;
  position_ = needed_;
  stage_ = Stage::header;
  return true;
}

// A stream of messages mostly repeats its names and shapes, and equal bytes need no second check.
bool Parser::repeats_last_header(ChainReader& input, const Limits& limits) const {
  const auto* last = reinterpret_cast<const std::byte*>(header_.data());
  if (std::memcmp(last, &prefix_, sizeof prefix_) != 0 || checked_rank_ > limits.max_rank ||
      contents_.size() > limits.max_tensors) {
    return false;
  }
  const std::byte* header = input.contiguous(position_, prefix_.header_size);
  return header != nullptr && std::memcmp(last + sizeof prefix_, header, prefix_.header_size) == 0;
}

bool Parser::read_header(ChainReader& input, const Limits& limits) {
  if (!has(input, prefix_.header_size)) return false;
  const bool remembers = std::exchange(remembers_, false);
  if (!remembers || !repeats_last_header(input, limits)) {
    if (remembers) forget_contents();
    check_header(input, limits);
  }
  position_ = needed_;
  stage_ = Stage::part;
  return true;
}

[[gnu::noinline]] void Parser::check_header(ChainReader& input, const Limits& limits) {
  // A copy is aligned and in one piece, and cannot change between its check and its use.
  const size_t size = sizeof prefix_ + prefix_.header_size;
  if (header_.size() * sizeof header_[0] < size) header_.resize(divide_up(size, sizeof header_[0]));
  store_unaligned(header_.data(), prefix_);
  auto* header = reinterpret_cast<std::byte*>(header_.data()) + sizeof prefix_;
  input.copy(position_, prefix_.header_size, header);
  try {
    if (prefix_.compute_sum(header_.data()) != prefix_.sum) {
      fail(ErrorCode::checksum_mismatch, "the checksum of its header does not match");
    }
    const FrameInfo info = wire::read_header({header, prefix_.header_size}, contents_.description);
    if (info.number != frames_.number) {
      fail(ErrorCode::bad_data, "it is number {}, where {} belongs", info.number, frames_.number);
    }
    ++frames_.number;
    claim_once(frames_.payload, info.payload);
    claim_once(frames_.metadata, info.metadata);
    contents_.check(limits);
  } catch (const Error& error) {
    throw error.within(fmt::format("the frame at byte {}", position_ - sizeof prefix_));
  }
  checked_rank_ = limits.max_rank;
}

bool Parser::begin_part(ChainReader& input) {
  if (part() == contents_.description.parts.size()) {
    stage_ = (prefix_.flags & Prefix::kLast) != 0 ? Stage::done : Stage::prefix;
    return true;
  }
  const bool plain = record().chain == 0 && record().size != 0;
  if (!has(input, plain ? padding_to(position_, kPartAlignment) : 0)) return false;
  input.for_each_piece(position_, needed_ - position_, [&](std::span<const std::byte> padding) {
    static constexpr std::array<std::byte, kPartAlignment> kZeros{};
    if (std::memcmp(padding.data(), kZeros.data(), padding.size()) != 0) refuse_padding();
  });
  part_offset_ = position_ = needed_;
  raw_left_ = record().size;
  stage_ = plain ? Stage::data : Stage::block;
  return true;
}

[[gnu::noinline]] void Parser::refuse_padding() const {
  fail(ErrorCode::bad_data, "the padding at byte {}, before {}, is not zero", position_,
       contents_.describe(part()));
}

// Asks for the data and for its CRCs separately, so that a transport can place the data alone.
bool Parser::skip_data(const ChainReader& input) {
  const uint64_t size = record().size;
  if (position_ == part_offset_) {
    if (!has(input, size)) return false;
    position_ = needed_;
  }
  if (!has(input, summed() ? sizeof(uint32_t) * block_count(size, record().width) : 0))
    return false;
  contents_.stored.push_back({part_offset_, size, summed() ? position_ : StoredPart::kNoSums});
  position_ = needed_;
  stage_ = Stage::part;
  return true;
}

bool Parser::skip_block(ChainReader& input) {
  if (raw_left_ == 0) {
    contents_.stored.push_back(
        {part_offset_, position_ - part_offset_, summed() ? 0 : StoredPart::kNoSums});
    stage_ = Stage::part;
    return true;
  }
  if (!has(input, sizeof(BlockHeader))) return false;
  const auto header = input.load<BlockHeader>(position_);
  const uint64_t raw_size = std::min<uint64_t>(raw_left_, block_size(record().width));
  check_block_header(header, raw_size, position_);
  if (!has(input, sizeof header + header.stored_size + (summed() ? sizeof(uint32_t) : 0)))
    return false;
  position_ = needed_;
  raw_left_ -= raw_size;
  return true;
}

// Inlined as a whole, so that one stage jumps straight to the next.
[[gnu::flatten]] bool Parser::advance(ChainReader& input, const Limits& limits) {
  for (bool moved = true; moved;) {
    switch (stage_) {
      case Stage::prefix:
        moved = read_prefix(input, limits);
        break;
      case Stage::header:
        moved = read_header(input, limits);
        break;
      case Stage::part:
        moved = begin_part(input);
        break;
      case Stage::data:
        moved = skip_data(input);
        break;
      case Stage::block:
        moved = skip_block(input);
        break;
      case Stage::done:
        return true;
    }
  }
  return false;
}

std::string Parser::awaited() const {
  if (stage_ == Stage::prefix || stage_ == Stage::header) return "a frame's header";
  return contents_.describe(part());
}

void Parser::parse(ChainReader& input, const Limits& limits) {
  if (!advance(input, limits)) {
    fail(ErrorCode::truncated,
         "the input is truncated: it ends at byte {}, but {} goes on to byte {}", input.size(),
         awaited(), needed_);
  }
  if (position_ != input.size()) {
    fail(ErrorCode::bad_data, "the message ends at byte {}, and {} more follow", position_,
         input.size() - position_);
  }
}

Message Parser::decode(ChainReader& input, Decoder& decoder, const Limits& limits) const {
  Message message;
  if (frames_.payload != kNoPart) message.set_payload(decoder.read_bytes(input, frames_.payload));
  if (frames_.metadata != kNoPart) {
    message.metadata() =
        unpack_metadata(decoder.read_bytes(input, frames_.metadata).text(), limits);
  }
  decoder.read(input, message);
  return message;
}

Listing Parser::list(ChainReader& input, const Limits& limits) const {
  Listing listing{contents_.list(limits), {}, 0, summed()};
  if (frames_.payload != kNoPart) listing.payload_size = contents_.loose_part(frames_.payload).size;
  if (frames_.metadata != kNoPart) {
    const StoredPart& stored = contents_.loose_part(frames_.metadata);
    verify_part(contents_, input, frames_.metadata);
    listing.metadata = unpack_metadata(input.view(stored.offset, stored.size).text(), limits);
  }
  return listing;
}

bool Parser::forget_contents() {
  frames_ = {};
  return contents_.reset();
}

bool Parser::reset() {
  constexpr size_t kMostRemembered = size_t{256} << 10;
  remembers_ |=
      stage_ == Stage::done && frames_.number == 1 && prefix_.header_size <= kMostRemembered;
  stage_ = Stage::prefix;
  position_ = 0;
  contents_.stored.clear();
  return remembers_ || forget_contents();
}

}  // namespace tensorwire::wire
