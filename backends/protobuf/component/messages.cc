#include <google/protobuf/io/coded_stream.h>
#include <tensorwire/protobuf_io.h>

#include <algorithm>

#include "backends/protobuf/component/checks.h"
#include "core/copy.h"

namespace tensorwire::protobuf {
namespace {

// Fills one block. Protobuf copies a field that fits the window itself, and leaves a larger one to
// `WriteAliasedRaw`, which shares the work between threads.
class BlockStream final : public ZeroCopyOutputStream {
 public:
  explicit BlockStream(const Buffer& block) : data_(block.mutable_data()), size_(block.size()) {}

  bool Next(void** data, int* size) override {
    *data = data_ + used_;
    *size = static_cast<int>(std::min(size_ - used_, kCopyTaskBytes));
    used_ += static_cast<size_t>(*size);
    return *size != 0;
  }
  void BackUp(int count) override { used_ -= static_cast<size_t>(count); }
  int64_t ByteCount() const override { return static_cast<int64_t>(used_); }
  bool AllowsAliasing() const override { return true; }
  bool WriteAliasedRaw(const void* data, int size) override {
    const auto count = static_cast<size_t>(size);
    if (count > size_ - used_) return false;
    copy_bytes(data_ + used_, data, count);
    used_ += count;
    return true;
  }

 private:
  std::byte* data_;
  size_t size_;
  size_t used_ = 0;
};

// The sizes are cached in `proto`.
void write_aliased(const MessageLite& proto, size_t size, ZeroCopyOutputStream& stream) {
  google::protobuf::io::CodedOutputStream coded(&stream);
  coded.EnableAliasing(true);
  proto.SerializeWithCachedSizes(&coded);
  coded.Trim();
  if (coded.HadError() || static_cast<size_t>(stream.ByteCount()) != size) {
    fail(ErrorCode::invalid_argument, "the {} changed while it was serialized",
         proto.GetTypeName());
  }
}

void require_our_type(const MessageLite& proto) {
  if (proto.GetTypeName() != "tensorwire.v1.Message") {
    fail(ErrorCode::invalid_argument, "a {} is no tensorwire.v1.Message", proto.GetTypeName());
  }
}

BufferChain serialize_around(const MessageLite& proto, std::shared_ptr<const void> owner) {
  ChainOutputStream stream(std::move(owner));
  write_aliased(proto, serialized_size(proto), stream);
  return stream.take();
}

const MessageLite& not_null(const std::shared_ptr<const MessageLite>& proto) {
  if (!proto) fail(ErrorCode::invalid_argument, "the protobuf message is null");
  return *proto;
}

}  // namespace

Buffer serialize_flat(const MessageLite& proto, size_t size) {
  Buffer bytes = Buffer::allocate(size);
  if (size > kCopyTaskBytes) {
    BlockStream stream(bytes);
    write_aliased(proto, size, stream);
  } else if (size != 0) {
    // It returns the end of what it wrote, which is known.
    static_cast<void>(
        proto.SerializeWithCachedSizesToArray(reinterpret_cast<uint8_t*>(bytes.mutable_data())));
  }
  return bytes;
}

BufferChain serialize(const MessageLite& proto) {
  return serialize_flat(proto, serialized_size(proto));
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
