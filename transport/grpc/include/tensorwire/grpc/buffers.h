// Chains, protobuf messages and tensors to and from `grpc::ByteBuffer`. Reading a buffer never
// changes it. One that was never filled, unlike an empty one, is refused.
#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/status.h>
#include <tensorwire/buffer.h>
#include <tensorwire/error.h>
#include <tensorwire/export.h>
#include <tensorwire/message.h>
#include <tensorwire/options.h>
#include <tensorwire/registry.h>

#include <cstdint>
#include <memory>
#include <string>

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace tensorwire::grpc {

/// Shares the slices. Borrowed ones are copied, since gRPC may hold a slice after its call has
/// ended.
TENSORWIRE_API ::grpc::ByteBuffer to_byte_buffer(const BufferChain& chain);
/// Shares the slices, read-only.
TENSORWIRE_API BufferChain to_chain(const ::grpc::ByteBuffer& buffer);

TENSORWIRE_API ::grpc::ByteBuffer serialize(const google::protobuf::MessageLite& proto);
/// Refers to large singular string and bytes fields: do not change `proto` afterwards.
TENSORWIRE_API ::grpc::ByteBuffer serialize(
    const std::shared_ptr<const google::protobuf::MessageLite>& proto);
/// A message that is serialized already. The first copies it, and the second takes it over.
TENSORWIRE_API ::grpc::ByteBuffer serialize(const std::string& bytes);
TENSORWIRE_API ::grpc::ByteBuffer serialize(std::string&& bytes);

TENSORWIRE_API void parse(const ::grpc::ByteBuffer& buffer, google::protobuf::MessageLite& proto);
TENSORWIRE_API void parse(const ::grpc::ByteBuffer& buffer, std::string& bytes);

/// A `tensorwire.v1.Message`, which refers to large tensors: do not change them until the call has
/// ended.
TENSORWIRE_API ::grpc::ByteBuffer encode(const Message& message, const Registry& registry,
                                         const EncodeOptions& options = {});
/// An array that lies aligned within one slice is a read-only view of it, and others are copied.
/// On an in-process channel such a view is the sender's tensor: give `copy` to keep it.
TENSORWIRE_API Message decode(const ::grpc::ByteBuffer& buffer, const Registry& registry,
                              const DecodeOptions& options = {});

/// Bounds what this process holds, over all calls, for the messages that `Service`, `Method`,
/// `Joiner` and the traits are receiving. It starts as `default_allocation_budget()`.
TENSORWIRE_API void set_max_shared_allocation(uint64_t bytes);

/// What to tell the peer. It does not name this machine's files or folders.
TENSORWIRE_API ::grpc::Status to_status(const Error& error);

}  // namespace tensorwire::grpc

/// Makes `tensorwire::Message` a request or response type, with the standard registry and the
/// default options. Its peer may use the generated `tensorwire.v1.Message`.
template <>
class TENSORWIRE_API grpc::SerializationTraits<tensorwire::Message, void> {
 public:
  /// Never fails, because gRPC would abort the process. A message that cannot be encoded becomes
  /// bytes that no parser accepts, and that tell `Deserialize` why.
  static Status Serialize(const tensorwire::Message& message, ByteBuffer* buffer, bool* own_buffer);
  static Status Deserialize(ByteBuffer* buffer, tensorwire::Message* message);
};
