// Trees of Python values as messages. docs/python-trees.md specifies the encoding.
#pragma once

#include <tensorwire/message.h>
#include <tensorwire/options.h>

#include <string>
#include <unordered_map>
#include <vector>

#include "core/names.h"
#include "python/native/interpreter.h"

namespace tensorwire::python {

inline constexpr std::string_view kTreeHint = "hint.python.tree";
inline constexpr char kTreeVersion = '1';
inline constexpr size_t kMaxNesting = 256;

enum class Tag : char {
  none = 'n',
  yes = 'y',
  no = 'f',
  integer = 'i',
  long_integer = 'I',
  real = 'd',
  complex = 'c',
  text = 's',
  text_in_hex = 'u',
  bytes = 'b',
  bytes_in_tensor = 'B',
  tensor = 'T',
  extension = 'x',
  list = '[',
  tuple = '(',
  dict = '{',
  ordered_dict = '<',
  end = '.',
};

/// A tree, or a `tensorwire.Message` with one, as a message that refers to its tensors.
Message message_of(nb::handle tree);
/// The same, to encode against. No `bytes` value serves as a base, since `into` cannot update one.
Message writers_base_of(nb::handle tree);

using Selection = decltype(DecodeOptions::only);

/// The tensors of an `into` argument.
struct Targets {
  Targets() = default;
  /// Those that `only` leaves out are just named, so none of them is refused.
  Targets(nb::handle tree, const Selection& only);

  /// Those that a decoder can write to. The others, such as one on a GPU, are filled afterwards.
  Message direct;
  /// All of them, by name.
  std::unordered_map<std::string, nb::object> objects;
  /// The keys that lead to each module state that is None, as it must be in the input too.
  std::vector<nb::list> empty_states;
  /// Whether an input with the right dtypes and shapes may still be refused.
  bool needs_check = false;
};

enum class Framework : uint8_t { original, numpy, torch };

/// The tree of `message`, with `targets` filled and in place of their tensors.
nb::object tree_of(const Message& message, Framework framework, const Targets& targets,
                   const DecodeOptions& options);
/// Fails where `tree_of` would, and writes to no target.
void check_tree(const Message& message, Framework framework, const Targets& targets,
                const DecodeOptions& options);

}  // namespace tensorwire::python
