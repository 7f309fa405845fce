#include <tensorwire/grpc/streams.h>

#include <algorithm>

#include "backends/protobuf/encoding.h"
#include "backends/protobuf/schema.h"
#include "transport/grpc/received.h"
#include "transport/grpc/status.h"
#include "transport/receiver.h"

namespace tensorwire::grpc {
namespace {

using protobuf::ChunkField;

EncodeOptions with_checksums(EncodeOptions options) {
  options.checksum = options.checksum.value_or(true);
  return options;
}

BufferChain encode_chunk(const Chunk& chunk) {
  Output out;
  pb::Writer fields(out);
  if (chunk.last) fields.varint(ChunkField::kLast, true);
  fields.bytes(ChunkField::kData, chunk.data.size(), [&](Output& data) {
    for (const Buffer& slice : chunk.data.slices()) data.append(slice);
  });
  return out.take();
}

Chunk decode_chunk(const BufferChain& bytes) {
  ChainReader input(bytes);
  pb::Range data;
  bool last = false;
  for (pb::Reader in(input); !in.done();) {
    const uint32_t tag = in.next();
    if (tag == pb::varint_tag(ChunkField::kLast)) {
      last = in.varint() != 0;
    } else if (tag == pb::bytes_tag(ChunkField::kData)) {
      data = in.bytes();
    } else {
      in.skip();
    }
  }
  return {input.share(data.offset, data.size), last};
}

}  // namespace

Splitter::Splitter(Message message, Registry registry, EncodeOptions options)
    : stream_(std::move(message), std::move(registry), with_checksums(options)) {}

Chunk Splitter::next() {
  while (ready_.size() <= kChunkBytes && !stream_.done()) ready_.append(stream_.next());
  if (ready_.size() > kChunkBytes) return {ready_.cut(kChunkBytes), false};
  // gRPC can report a write as done and still need its bytes: to retry a short call, or for a
  // reader in this process. That is only ever so for the last chunk, which is therefore a copy.
  Buffer last = Buffer::allocate(ready_.size());
  std::exchange(ready_, {}).copy_to({last.mutable_data(), last.size()});
  return {std::move(last), true};
}

struct Joiner::State {
  Registry registry;
  DecodeOptions options;
  transport::Receiver receiver{shared_budget()};
  bool in_message = false;
  bool failed = false;

  std::optional<Message> add(const Chunk& chunk) {
    if (!std::exchange(in_message, true)) receiver.start(registry, options);
    for (const Buffer& slice : chunk.data.slices()) {
      if (receiver.feed(slice.bytes()) != slice.size()) {
        fail(ErrorCode::bad_data, "the message ends at byte {}, and its chunks go on",
             receiver.size());
      }
    }
    if (!chunk.last) return std::nullopt;
    if (!receiver.whole()) {
      fail(ErrorCode::truncated, "the last chunk ends at byte {}, inside its message",
           receiver.size());
    }
    in_message = false;
    return receiver.finish();
  }
};

Joiner::Joiner(Registry registry, DecodeOptions options)
    : state_(new State{std::move(registry), std::move(options)}) {}

Joiner::Joiner(Joiner&&) noexcept = default;
Joiner& Joiner::operator=(Joiner&&) noexcept = default;
Joiner::~Joiner() = default;

std::optional<Message> Joiner::add(const Chunk& chunk) {
  if (std::exchange(state_->failed, true)) fail(ErrorCode::closed, "an earlier chunk was refused");
  try {
    std::optional<Message> message = state_->add(chunk);
    state_->failed = false;
    return message;
  } catch (const Error& error) {
    state_->failed = !state_->receiver.can_go_on_after(error);
    state_->receiver.reset();
    throw;
  }
}

void Joiner::finish() const {
  if (state_->failed) fail(ErrorCode::closed, "an earlier chunk was refused");
  if (!state_->in_message) return;
  fail(ErrorCode::truncated, "the gRPC stream ended after {} bytes of a message",
       state_->receiver.size());
}

}  // namespace tensorwire::grpc

namespace grpc {

using Traits = SerializationTraits<tensorwire::grpc::Chunk, void>;

Status Traits::Serialize(const tensorwire::grpc::Chunk& chunk, ByteBuffer* buffer,
                         bool* own_buffer) {
  using namespace tensorwire::grpc;
  *own_buffer = true;
  to_byte_buffer(encode_chunk(chunk)).Swap(buffer);
  return Status::OK;
}

Status Traits::Deserialize(ByteBuffer* buffer, tensorwire::grpc::Chunk* chunk) {
  using namespace tensorwire::grpc;
  const Status status = guarded([&] {
    *chunk = decode_chunk(to_chain(*buffer));
    return Status::OK;
  });
  buffer->Clear();  // gRPC leaves that to the traits.
  return status;
}

}  // namespace grpc
