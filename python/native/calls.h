// The arguments that every way of writing and of reading shares.
#pragma once

#include <tensorwire/registry.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "python/native/tree.h"

namespace tensorwire::python {

/// `registry`, or for None the one that the environment names.
Registry registry_or_default(nb::handle registry);

/// The value of the option `name`, which must equal True or False, as 1 and `numpy.True_` do.
bool flag_of(nb::handle value, std::string_view name);
/// The same, or nothing for None.
std::optional<bool> optional_flag_of(nb::handle value, std::string_view name);

/// A tree that is ready to be encoded without the GIL.
class Outgoing {
 public:
  Outgoing(nb::handle tree, nb::handle checksum, nb::handle compress, nb::handle base);
  Outgoing(const Outgoing&) = delete;
  Outgoing& operator=(const Outgoing&) = delete;

  const Message& message() const { return message_; }
  const EncodeOptions& options() const { return options_; }

 private:
  Message message_;
  Message base_;
  EncodeOptions options_;
};

/// How to decode, without the GIL, and how to turn the result into Python objects.
class Incoming {
 public:
  Incoming(nb::handle framework, nb::handle base, nb::handle into, nb::handle only, nb::handle copy,
           const Limits* limits, nb::handle as_message);
  Incoming(const Incoming&) = delete;
  Incoming& operator=(const Incoming&) = delete;

  const DecodeOptions& options() const { return options_; }
  /// A tree or a `tensorwire.Message`, from what `decode(options)` makes on this thread.
  template <class Decode>
  nb::object read(Decode decode) const {
    return result(patches() ? decode_if_it_fits(decode) : decode(options_));
  }
  /// For a decode on another thread, which could not ask Python before it patches the targets.
  DecodeOptions staged_options() const;
  /// As `read`, from what was decoded with those.
  nb::object read_staged(const Message& message) const;
  /// The first tensor alone.
  nb::object first_value(const Message& message) const;

 private:
  void select(nb::handle only);
  // Then an error must leave every target as it was.
  bool patches() const {
    return options_.into != nullptr && (options_.base != nullptr || targets_.needs_check);
  }
  DecodeOptions patch_options() const;
  void require_matches(const Message& message) const;
  void check(const Message& message) const;
  Message decode_if_it_fits(const std::function<Message(const DecodeOptions&)>& decode) const;
  nb::object result(const Message& message) const;

  Framework framework_;
  bool as_message_;
  Message base_;
  Targets targets_;
  std::vector<std::string> names_;  // Sorted.
  std::vector<std::string> patterns_;
  DecodeOptions options_;
};

/// Without the key that holds the tree.
nb::dict dict_of(const Metadata& metadata);

void bind_calls(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_formats(nb::module_& module);
void bind_transport(nb::module_& module);

}  // namespace tensorwire::python
