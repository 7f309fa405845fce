#include "backends/protobuf/parser.h"

#include <algorithm>

#include "backends/protobuf/description_sum.h"
#include "backends/protobuf/schema.h"
#include "backends/protobuf/writer.h"
#include "core/recycled.h"

namespace tensorwire::protobuf {
namespace {

using pb::bytes_tag;
using pb::varint_tag;

uint64_t sums_size(uint64_t size, const PartRecord& record) {
  return sizeof(uint32_t) * block_count(size, record.width);
}

}  // namespace

Message Parser::decode(Input& input, const Registry& registry, const DecodeOptions& options) {
  const Recycled<Parser> parser;
  parser->parse(input, options.limits);
  Decoder& decoder = parser->decoder_;
  decoder.start(registry.catalog(), parser->contents_, options);
  Message message;
  if (!parser->metadata_.empty()) message.metadata().swap(parser->metadata_);
  if (parser->payload_ != kNoPart) {
    message.set_payload(decoder.read_bytes(input.data(), parser->payload_));
  }
  decoder.read(input.data(), message);
  return message;
}

Listing Parser::list(Input& input, const Limits& limits) {
  Parser parser;
  parser.parse(input, limits);
  const Contents& contents = parser.contents_;
  return {contents.list(limits), std::move(parser.metadata_),
          parser.payload_ == kNoPart ? 0 : contents.stored[parser.payload_].size,
          std::ranges::any_of(contents.stored, &StoredPart::summed)};
}

void Parser::verify(Input& input, const Limits& limits) {
  Parser parser;
  parser.parse(input, limits);
  verify_parts(parser.contents_, input.data());
}

void Parser::parse(Input& input, const Limits& limits) {
  require_size(input.fields.size());
  input_ = &input;
  limits_ = &limits;
  Data payload;
  bool expects_end = false;
  bool ended = false;
  std::optional<uint32_t> checksum;
  uint64_t attachment_size = 0;
  pb::Reader in(input.fields);
  while (const uint32_t tag = in.next()) {
    switch (tag) {
      case varint_tag(MessageField::kExpectsEnd):
        expects_end = in.varint() != 0;
        break;
      case bytes_tag(MessageField::kTensors):
        read_tensor(in.message());
        break;
      case bytes_tag(MessageField::kMetadata):
      case bytes_tag(MessageField::kRawMetadata):
        read_entry(in.message());
        break;
      case varint_tag(MessageField::kAttachmentSize):
        attachment_size = in.varint();
        break;
      case pb::fixed32_tag(MessageField::kDescriptionChecksum):
        checksum = in.fixed<uint32_t>();
        break;
      case varint_tag(MessageField::kEnd):
        ended = in.varint() != 0;
        break;
      default:
        read_data_field(tag, in, payload);
    }
  }
  if ((expects_end || checksum) && !ended) {
    fail(ErrorCode::truncated, "the input is truncated: it ends at byte {}, before its last field",
         input.fields.size());
  }
  // Most protobuf messages of other types would otherwise pass for an empty one.
  if (input.fields.size() != 0 && !ended && contents_.description.tensors.empty() &&
      metadata_.empty() && payload.empty()) {
    fail(ErrorCode::bad_data,
         "this is not a tensorwire.v1.Message: it has other fields and no tensor, metadata or "
         "payload");
  }
  if (input.attachment && attachment_size != input.attachment->size()) {
    fail(attachment_size > input.attachment->size() ? ErrorCode::truncated : ErrorCode::bad_data,
         "the attachment has {} bytes, and its description says {}", input.attachment->size(),
         attachment_size);
  }
  payload.id = 0;
  if (!payload.empty()) payload_ = add_part(payload);
  link_shared_parts();
  contents_.check(limits);
  if (checksum) check_description(*checksum);
}

void Parser::check_description(uint32_t expected) const {
  std::vector<uint32_t> ids(contents_.stored.size());
  for (const Link& link : ids_) ids[link.index] = link.id;
  const uint64_t payload_size = payload_ == kNoPart ? 0 : contents_.stored[payload_].size;
  if (description_sum(contents_.description, ids, metadata_, payload_size) != expected) {
    fail(ErrorCode::checksum_mismatch,
         "the names, types, shapes or metadata do not match their checksum: the input is damaged, "
         "or was edited without clearing description_checksum");
  }
  // A damaged tag could hide an array's checksums, and put them in the place of its data.
  for (uint32_t part = 0; part < contents_.stored.size(); ++part) {
    if (contents_.stored[part].size != 0 && !contents_.stored[part].summed()) {
      fail(ErrorCode::checksum_mismatch,
           "{} has lost its checksums, which description_checksum requires",
           contents_.describe(part));
    }
  }
  if (!input_->attachment) return;
  // A damaged offset could lead to another array of the same size, whose checksums would match.
  Table<StoredPart> parts = contents_.stored;
  std::erase_if(parts, [](const StoredPart& part) { return part.size == 0; });
  std::ranges::sort(parts, {}, &StoredPart::offset);
  const auto overlap = [](const StoredPart& a, const StoredPart& b) {
    return a.offset + a.size > b.offset;
  };
  if (std::ranges::adjacent_find(parts, overlap) != parts.end()) {
    fail(ErrorCode::bad_data, "arrays overlap in the attachment");
  }
}

// A few bytes of input can describe much, so what they become counts as an allocation.
void Parser::check_size() const {
  const uint64_t size = contents_.description.counts().bytes() + metadata_bytes_ +
                        (contents_.stored.size() * sizeof(StoredPart));
  if (size > limits_->max_header_bytes && size > limits_->max_allocation) {
    fail(ErrorCode::limit_exceeded,
         "the description and metadata are past both max_header_bytes of {} and max_allocation of "
         "{}",
         limits_->max_header_bytes, limits_->max_allocation);
  }
}

void Parser::read_entry(pb::Reader in) {
  constexpr size_t kBytesPerEntry = 128;
  metadata_bytes_ += kBytesPerEntry + in.remaining();
  check_size();
  std::string key;
  std::string value;
  while (const uint32_t tag = in.next()) {
    if (tag == bytes_tag(EntryField::kKey)) {
      key = in.text(joined_.other);
    } else if (tag == bytes_tag(EntryField::kValue)) {
      value = in.text(joined_.other);
    } else {
      in.skip();
    }
  }
  metadata_.insert_or_assign(std::move(key), std::move(value));
}

// Skips any other field.
void Parser::read_data_field(uint32_t tag, pb::Reader& in, Data& data) {
  switch (tag) {
    case bytes_tag(DataField::kData):
      data.bytes = in.bytes();
      break;
    case bytes_tag(DataField::kChecksums):
      data.checksums = in.bytes();
      break;
    case bytes_tag(DataField::kAttached):
      for (pb::Reader attached = in.message(); !attached.done();) {
        const uint32_t inner = attached.next();
        if (inner == varint_tag(AttachedField::kOffset)) {
          data.attached.offset = attached.varint();
        } else if (inner == varint_tag(AttachedField::kSize)) {
          data.attached.size = attached.varint();
        } else if (inner == varint_tag(AttachedField::kChecksummed)) {
          data.sums_follow = attached.varint() != 0;
        } else {
          attached.skip();
        }
      }
      break;
    case varint_tag(DataField::kId):
      data.id = static_cast<uint32_t>(in.varint());
      break;
    default:
      in.skip();
  }
}

uint32_t Parser::add_part(const Data& data) {
  StoredPart stored = input_->attachment ? place_attached(data) : place_inline(data);
  PartRecord record = data.record;
  if (record.chain == 0) {
    record.size = stored.size;
  } else if (stored.summed()) {
    fail(ErrorCode::bad_data,
         "a filtered array has its checksums among its blocks, not after them");
  } else if (data.blocks_summed) {
    stored.sums = 0;
  }
  const size_t index = contents_.stored.size();
  if (data.id != 0) ids_.push_back({data.id, index});
  contents_.stored.push_back(stored);
  contents_.description.parts.push_back(record);
  return static_cast<uint32_t>(index);
}

StoredPart Parser::place_inline(const Data& data) {
  if (data.attached.size != 0) {
    fail(ErrorCode::bad_data, "its data is in an attachment: decode it as the iobuf format");
  }
  if (data.checksums.size == 0) return {data.bytes.offset, data.bytes.size, StoredPart::kNoSums};
  if (data.checksums.size != sums_size(data.bytes.size, data.record)) {
    fail(ErrorCode::bad_data, "{} bytes of checksums do not suit {} bytes of data",
         data.checksums.size, data.bytes.size);
  }
  return {data.bytes.offset, data.bytes.size, data.checksums.offset};
}

StoredPart Parser::place_attached(const Data& data) {
  if (data.bytes.size != 0 || data.checksums.size != 0) {
    fail(ErrorCode::bad_data, "its data is not in an attachment: decode it as the protobuf format");
  }
  const auto [offset, size] = data.attached;
  const uint64_t available = input_->attachment->size();
  const uint64_t sums = data.sums_follow ? sums_size(size, data.record) : 0;
  if (offset > available || size > available - offset || sums > available - offset - size) {
    fail(ErrorCode::truncated, "{} bytes at offset {} do not fit an attachment of {}", size, offset,
         available);
  }
  // Otherwise a short description could ask for the same bytes to be summed over and over.
  attached_bytes_ += size;
  if (attached_bytes_ > available) fail(ErrorCode::bad_data, "arrays overlap in the attachment");
  return {offset, size, sums != 0 ? offset + size : StoredPart::kNoSums};
}

void Parser::link_shared_parts() {
  if (uses_.empty()) return;
  std::ranges::sort(ids_, {}, &Link::id);
  if (const auto twice = std::ranges::adjacent_find(ids_, {}, &Link::id); twice != ids_.end()) {
    fail(ErrorCode::bad_data, "two arrays have the id {}", twice->id);
  }
  for (const Link& use : uses_) {
    const auto found = std::ranges::lower_bound(ids_, use.id, {}, &Link::id);
    if (found == ids_.end() || found->id != use.id) {
      fail(ErrorCode::bad_data, "an array is the same as the one with id {}, which is missing",
           use.id);
    }
    contents_.description.arrays[use.index].part = static_cast<uint32_t>(found->index);
  }
}

bool Parser::reset() {
  const bool small_decoder = decoder_.reset();
  decoder_.forget();
  if (!metadata_.empty()) metadata_.clear();
  payload_ = kNoPart;
  metadata_bytes_ = 0;
  attached_bytes_ = 0;
  ids_.clear();
  uses_.clear();
  // The next message is likely to have the same few types.
  const bool keep_tables = tables_.few();
  if (!keep_tables) tables_.clear();
  const bool small_contents = keep_tables ? contents_.forget_tensors() : contents_.reset();
  return small_contents && small_decoder && joined_.other.capacity() <= kMaxNameBytes;
}

}  // namespace tensorwire::protobuf
