// The native backends behind one interface, for tests that every one of them must pass.
#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "tests/support/support.h"

namespace tensorwire::test {

struct NativeBackend {
  std::string name;

  BufferChain encode(const Message& message, const Registry& registry,
                     const EncodeOptions& options) const {
    return tensorwire::encode(format_named(name), message, registry, options);
  }
  Message decode(const BufferChain& bytes, const Registry& registry,
                 const DecodeOptions& options) const {
    return tensorwire::decode(format_named(name), bytes, registry, options);
  }

  friend std::ostream& operator<<(std::ostream& out, const NativeBackend& backend) {
    return out << backend.name;
  }
};

inline std::vector<NativeBackend> native_backends() {
  std::vector<NativeBackend> backends;
  for (const Format& format : formats()) {
    if (format.family == Format::Family::native) backends.push_back({std::string(format.name)});
  }
  return backends;
}

class NativeBackendTest : public testing::TestWithParam<NativeBackend> {
 protected:
  /// In one block, so that nothing refers to the message's own memory.
  static Buffer encode(const Message& message, const EncodeOptions& options = {},
                       const Registry& registry = standard_registry()) {
    return Buffer::copy(GetParam().encode(message, registry, options).copy_to_string());
  }
  static Message decode(const BufferChain& bytes, const DecodeOptions& options = {},
                        const Registry& registry = standard_registry()) {
    return GetParam().decode(bytes, registry, options);
  }
  static Buffer encode(const Tensor& tensor) { return encode(message_of({{"t", tensor}})); }
  static Tensor round_trip(const Tensor& tensor) { return decode(encode(tensor)).at("t"); }
};

}  // namespace tensorwire::test
