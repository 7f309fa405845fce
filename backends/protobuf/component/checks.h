// What the protobuf library would only log or assert, as errors.
#pragma once

#include <google/protobuf/message_lite.h>

#include "backends/protobuf/writer.h"
#include "core/fail.h"

namespace tensorwire::protobuf {

/// Leaves the sizes cached in `proto`.
inline size_t serialized_size(const google::protobuf::MessageLite& proto) {
  if (!proto.IsInitialized()) {
    fail(ErrorCode::invalid_argument, "the {} lacks required fields: {}", proto.GetTypeName(),
         proto.InitializationErrorString());
  }
  const size_t size = proto.ByteSizeLong();
  require_size(size);
  return size;
}

/// `size` is what `serialized_size` has just returned.
TENSORWIRE_API Buffer serialize_flat(const google::protobuf::MessageLite& proto, size_t size);

/// `parsed` is the result of a partial parse of `size` bytes.
inline void require_parsed(bool parsed, const google::protobuf::MessageLite& proto, size_t size) {
  if (!parsed) fail(ErrorCode::bad_data, "{} bytes are no valid {}", size, proto.GetTypeName());
  if (!proto.IsInitialized()) {
    fail(ErrorCode::bad_data, "the {} lacks required fields: {}", proto.GetTypeName(),
         proto.InitializationErrorString());
  }
}

}  // namespace tensorwire::protobuf
