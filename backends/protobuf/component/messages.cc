#include <google/protobuf/io/coded_stream.h>
#include <tensorwire/protobuf_io.h>

#include "backends/protobuf/component/checks.h"

namespace tensorwire::protobuf {
namespace {

void require_our_type(const MessageLite& proto) {
  if (proto.GetTypeName() != "tensorwire.v1.Message") {
    fail(ErrorCode::invalid_argument, "a {} is no tensorwire.v1.Message", proto.GetTypeName());
  }
}

BufferChain serialize_around(const MessageLite& proto, std::shared_ptr<const void> owner) {
  serialized_size(proto);
  ChainOutputStream stream(std::move(owner));
  {
    google::protobuf::io::CodedOutputStream coded(&stream);
    coded.EnableAliasing(true);
    proto.SerializeWithCachedSizes(&coded);
  }
  return stream.take();
}

const MessageLite& not_null(const std::shared_ptr<const MessageLite>& proto) {
  if (!proto) fail(ErrorCode::invalid_argument, "the protobuf message is null");
  return *proto;
}

}  // namespace

BufferChain serialize(const MessageLite& proto) {
  Buffer bytes = Buffer::allocate(serialized_size(proto));
  if (!bytes.empty()) {
    // It returns the end of what it wrote, which is known.
    static_cast<void>(
        proto.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(bytes.mutable_data())));
  }
  return bytes;
}

BufferChain serialize(const std::shared_ptr<const MessageLite>& proto) {
  return serialize_around(not_null(proto), proto);
}

void parse(const BufferChain& bytes, MessageLite& proto) {
  require_size(bytes.size());
  ChainInputStream stream(bytes);
  require_parsed(
      proto.ParsePartialFromBoundedZeroCopyStream(&stream, static_cast<int>(bytes.size())), proto,
      bytes.size());
}

void to_proto(const Message& message, MessageLite& proto, const Registry& registry,
              const EncodeOptions& options) {
  require_our_type(proto);
  parse(encode(message, registry, options), proto);
}

Message from_proto(const MessageLite& proto, const Registry& registry,
                   const DecodeOptions& options) {
  require_our_type(proto);
  DecodeOptions copying = options;
  copying.copy = true;
  return decode(serialize_around(proto, nullptr), registry, copying);
}

Message from_proto(const std::shared_ptr<const MessageLite>& proto, const Registry& registry,
                   const DecodeOptions& options) {
  require_our_type(not_null(proto));
  return decode(serialize(proto), registry, options);
}

}  // namespace tensorwire::protobuf
