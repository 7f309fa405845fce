#pragma once

#include <tensorwire/buffer.h>
#include <tensorwire/export.h>
#include <tensorwire/plugin.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string_view>

namespace tensorwire {

class Message;

/// Half of the memory that this process may use: the least of RAM, cgroup limit and `ulimit`.
TENSORWIRE_API uint64_t default_allocation_budget();

/// What untrusted input may ask for. Past one of these, decoding fails with `limit_exceeded`.
struct Limits {
  size_t max_rank = TW_MAX_RANK;  ///< Can be lowered, not raised.
  size_t max_tensors = size_t{1} << 22;
  size_t max_header_bytes = size_t{16} << 20;  ///< For each frame.
  size_t max_nesting = 256;
  /// Bytes that one call may allocate or expand to. Views of the input are free; a broadcast
  /// counts at its full size.
  uint64_t max_allocation = default_allocation_budget();
};

struct EncodeOptions {
  /// Adds a CRC32C to each block of data. Unless set, it is on for files and channels and off in
  /// memory. A wire header always has one.
  std::optional<bool> checksum = {};
  /// Compresses each array that no rule gives filters, in the way that suits its dtype.
  bool compress = false;
  /// Sends only what differs from this message's tensors of the same name, dtype and shape.
  const Message* base = nullptr;
};

/// Returns at least `size` writable bytes, aligned for any dtype, for an array of the named tensor.
using Allocator = std::function<Buffer(std::string_view tensor, size_t size)>;

struct DecodeOptions {
  Limits limits = {};
  /// Gives tensors memory of their own, instead of views of the input.
  bool copy = false;
  /// The source of whatever memory arrays need. With `copy`, every array lands in it.
  Allocator allocator = {};
  /// Tensors to fill, matched by name; the result holds them in place of new ones. Each must be in
  /// the input with the same dtype and shape, be writable, and not overlap itself. Tensors whose
  /// targets share memory must agree on its values. After an error
  /// their content is unspecified, unless a `base` is given: then it is unchanged.
  const Message* into = nullptr;
  /// The message that the input was encoded against.
  const Message* base = nullptr;
  /// Decodes only the tensors whose names pass.
  std::function<bool(std::string_view name)> only = {};
  /// With both `into` and `base`: is shown the result before any target is written, and may refuse
  /// it by throwing an `Error`. The targets' values are still the old ones.
  std::function<void(const Message& result)> before_patch = {};
};

}  // namespace tensorwire
