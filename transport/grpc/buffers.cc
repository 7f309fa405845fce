#include <grpcpp/support/proto_buffer_reader.h>
#include <tensorwire/grpc/buffers.h>
#include <tensorwire/protobuf_io.h>

#include <boost/container/small_vector.hpp>
#include <vector>

#include "backends/protobuf/component/checks.h"
#include "core/pool.h"
#include "transport/grpc/received.h"
#include "transport/grpc/status.h"

namespace tensorwire::grpc {
namespace {

using google::protobuf::MessageLite;
using ::grpc::ByteBuffer;
using ::grpc::Slice;

// Below this, one allocation and a copy cost less than the two allocations of sharing.
constexpr size_t kSharedBytes = 2048;

Slice to_slice(const Buffer& bytes) {
  if (bytes.size() < kSharedBytes) return {bytes.data(), bytes.size()};
  auto* held = new Buffer(bytes.identity() != 0 ? bytes : Buffer::copy(bytes.bytes()));
  return {const_cast<std::byte*>(held->data()), held->size(),
          [](void* buffer) { delete static_cast<Buffer*>(buffer); }, held};
}

// A small slice holds its bytes within itself, so their address is taken once it is in place.
Buffer to_buffer(Slice slice) {
  const size_t size = slice.size();
  auto* holder = new detail::Holder<Slice>(std::move(slice), size);
  return {holder, holder->held.begin(), size, false};
}

ByteBuffer of_slice(const Slice& slice) { return {&slice, 1}; }

void require_valid(const ByteBuffer& buffer) {
  if (!buffer.Valid()) fail(ErrorCode::invalid_argument, "the gRPC buffer holds no message");
}

// Protobuf's streams, gRPC's among them, count in `int`.
size_t checked_length(const ByteBuffer& buffer) {
  require_valid(buffer);
  const size_t size = buffer.Length();
  protobuf::require_size(size);
  return size;
}

// Calls `visit(data, size)` for each slice. Unlike `Dump`, it allocates and counts nothing.
template <class Visit>
void for_each_slice(const ByteBuffer& buffer, Visit visit) {
  ::grpc::ProtoBufferReader reader(const_cast<ByteBuffer*>(&buffer));
  const void* data = nullptr;
  for (int size = 0; reader.Next(&data, &size);) {
    visit(static_cast<const char*>(data), static_cast<size_t>(size));
  }
}

BufferChain borrow_slices(const ByteBuffer& buffer) {
  checked_length(buffer);
  BufferChain chain;
  for_each_slice(buffer,
                 [&](const char* data, size_t size) { chain.append(Buffer::borrow(data, size)); });
  return chain;
}

Message decode_copies(const BufferChain& bytes, const Registry& registry,
                      const DecodeOptions& options, transport::BudgetShare& share) {
  DecodeOptions copying = options;
  copying.copy = true;
  copying.allocator = [&](std::string_view name, size_t size) {
    share.charge(size);
    return options.allocator ? options.allocator(name, size) : Buffer::allocate(size);
  };
  Message message = protobuf::decode(bytes, registry, copying);
  share.charge(message.payload().size());
  return message;
}

// Field 0 and wire type 7: neither exists. The reason follows.
constexpr char kFailureMark = 0x07;

const Registry& standard_registry() {
  static const auto* const registry = new Registry(Registry::standard());
  return *registry;
}

}  // namespace

const std::shared_ptr<transport::SharedBudget>& shared_budget() {
  // Never destroyed, since gRPC's threads may outlive static destructors.
  static const auto* const budget = new std::shared_ptr<transport::SharedBudget>(
      new transport::SharedBudget{default_allocation_budget()});
  return *budget;
}

void set_max_shared_allocation(uint64_t bytes) { shared_budget()->limit = bytes; }

Message decode_received(const ByteBuffer& buffer, const Registry& registry,
                        const DecodeOptions& options, transport::BudgetShare& share) {
  return decode_copies(borrow_slices(buffer), registry, options, share);
}

ByteBuffer to_byte_buffer(const BufferChain& chain) {
  if (chain.size() < kSharedBytes) {
    const Slice whole(chain.size());
    chain.copy_to(
        std::as_writable_bytes(std::span(const_cast<uint8_t*>(whole.begin()), whole.size())));
    return of_slice(whole);
  }
  boost::container::small_vector<Slice, 4> slices;
  for (const Buffer& slice : chain.slices()) slices.push_back(to_slice(slice));
  return {slices.data(), slices.size()};
}

BufferChain to_chain(const ByteBuffer& buffer) {
  require_valid(buffer);
  std::vector<Slice> slices;
  if (const ::grpc::Status status = buffer.Dump(&slices); !status.ok()) {
    fail(ErrorCode::bad_data, "cannot read the gRPC buffer: {}", status.error_message());
  }
  BufferChain chain;
  for (Slice& slice : slices) chain.append(to_buffer(std::move(slice)));
  return chain;
}

ByteBuffer serialize(const MessageLite& proto) {
  const size_t size = protobuf::serialized_size(proto);
  if (size >= kPooledBytes) return of_slice(to_slice(protobuf::serialize_flat(proto, size)));
  const Slice slice(size);
  static_cast<void>(proto.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(slice.begin())));
  return of_slice(slice);
}

ByteBuffer serialize(const std::shared_ptr<const MessageLite>& proto) {
  return to_byte_buffer(protobuf::serialize(proto));
}

ByteBuffer serialize(const std::string& bytes) {
  protobuf::require_size(bytes.size());
  return of_slice(to_slice(Buffer::borrow(bytes.data(), bytes.size())));
}

ByteBuffer serialize(std::string&& bytes) {
  protobuf::require_size(bytes.size());
  if (bytes.size() < kSharedBytes) return serialize(std::as_const(bytes));
  return of_slice(to_slice(Buffer::adopt(std::move(bytes))));
}

void parse(const ByteBuffer& buffer, MessageLite& proto) {
  const size_t size = checked_length(buffer);
  ::grpc::ProtoBufferReader reader(const_cast<ByteBuffer*>(&buffer));
  const void* first = "";
  int first_size = 0;
  if (!reader.Next(&first, &first_size) || static_cast<size_t>(first_size) == size) {
    protobuf::require_parsed(proto.ParsePartialFromArray(first, first_size), proto, size);
    return;
  }
  reader.BackUp(first_size);
  protobuf::require_parsed(proto.ParsePartialFromZeroCopyStream(&reader), proto, size);
}

void parse(const ByteBuffer& buffer, std::string& bytes) {
  const size_t total = checked_length(buffer);
  bytes.clear();
  bytes.reserve(total);
  for_each_slice(buffer, [&](const char* data, size_t size) { bytes.append(data, size); });
}

ByteBuffer encode(const Message& message, const Registry& registry, const EncodeOptions& options) {
  return to_byte_buffer(protobuf::encode(message, registry, options));
}

Message decode(const ByteBuffer& buffer, const Registry& registry, const DecodeOptions& options) {
  return protobuf::decode(to_chain(buffer), registry, options);
}

}  // namespace tensorwire::grpc

namespace grpc {

using Traits = SerializationTraits<tensorwire::Message, void>;

Status Traits::Serialize(const tensorwire::Message& message, ByteBuffer* buffer, bool* own_buffer) {
  using namespace tensorwire::grpc;
  *own_buffer = true;
  const Status status = guarded([&] {
    encode(message, standard_registry()).Swap(buffer);
    return Status::OK;
  });
  if (!status.ok()) serialize(kFailureMark + status.error_message()).Swap(buffer);
  return Status::OK;
}

Status Traits::Deserialize(ByteBuffer* buffer, tensorwire::Message* message) {
  using namespace tensorwire::grpc;
  const Status status = guarded([&] {
    const tensorwire::BufferChain bytes = borrow_slices(*buffer);
    if (bytes.size() >= 2 && bytes.slices()[0].text()[0] == kFailureMark) {
      constexpr size_t kLongestReason = 1024;
      const std::string reason =
          bytes.share(1, std::min(bytes.size() - 1, kLongestReason)).copy_to_string();
      return Status(StatusCode::INTERNAL,
                    "the peer could not encode its message: " + tensorwire::printable(reason));
    }
    tensorwire::transport::BudgetShare share(shared_budget());
    *message = decode_copies(bytes, standard_registry(), {}, share);
    return Status::OK;
  });
  buffer->Clear();  // gRPC leaves that to the traits.
  return status;
}

}  // namespace grpc
