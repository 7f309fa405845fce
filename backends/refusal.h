#pragma once

#include <tensorwire/message.h>
#include <tensorwire/options.h>

#include <initializer_list>
#include <string_view>

namespace tensorwire {

/// How a foreign format refuses, as `unsupported` and by name, what it would otherwise drop. Errors
/// about a tensor do not name it; wrap those calls in `naming`.
///
///     constexpr Refusal kRefuse("npy");
///     kRefuse.payload(message);
class TENSORWIRE_API Refusal {
 public:
  using Prefixes = std::initializer_list<std::string_view>;

  constexpr explicit Refusal(std::string_view format) : format_(format) {}

  // These return if there is nothing to refuse.

  /// Checksums, compression or a base.
  void options(const EncodeOptions& options) const {
    if (options.checksum.value_or(false) || options.compress || options.base != nullptr) {
      first_of(options);
    }
  }
  void payload(const Message& message) const {
    if (!message.payload().empty()) other("a payload");
  }
  /// Keys that start with none of `held`.
  void metadata(const Message& message, Prefixes held = {}) const;
  /// Attributes that are not hints, and start with none of `held`.
  void attributes(const Tensor& tensor, Prefixes held = {}) const {
    if (!tensor.attributes().empty()) first_of(tensor, held);
  }
  /// For a format that holds exactly one tensor.
  void all_but_one_tensor(const Message& message) const;

  // These always throw.

  [[noreturn]] void kind(const Tensor& tensor) const;
  [[noreturn]] void dtype(DType dtype) const;
  /// "<format> cannot hold `what`".
  [[noreturn]] void other(std::string_view what) const;

 private:
  [[noreturn]] void first_of(const EncodeOptions& options) const;
  void first_of(const Tensor& tensor, Prefixes held) const;

  std::string_view format_;
};

/// Refuses memory that is not the host's, and bools, indices or offsets that no reader would take:
/// they may have changed since the tensor was made.
void require_readable(const Tensor& tensor);

}  // namespace tensorwire
