#include "python/native/calls.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

#include "core/names.h"
#include "python/native/bytes.h"
#include "python/native/values.h"

namespace tensorwire::python {
namespace {

using namespace nb::literals;

constexpr Imported kMessage("tensorwire._types", "Message");

Framework framework_named(nb::handle name) {
  if (name.is_none()) return Framework::original;
  const std::string text = encode_text(name, kAnyText);
  if (text == "numpy") return Framework::numpy;
  if (text == "torch") return Framework::torch;
  fail(ErrorCode::invalid_argument, "framework must be 'numpy', 'torch' or None, not {}",
       quote(text));
}

// A reader keeps its `bytes` values, which other writers may have used as a base.
Message base_of(nb::handle base, bool for_writing) {
  // Each is a tree with nothing to compare, so the mistake would go unnoticed.
  if (PyUnicode_Check(base.ptr()) || nb::hasattr(base, "__fspath__") ||
      (for_writing && (PyBytes_Check(base.ptr()) || PyByteArray_Check(base.ptr())))) {
    fail(ErrorCode::invalid_argument,
         "base must be a tree of tensors, not {}; pass tw.load(path) or tw.loads(data)",
         type_name_of(base));
  }
  try {
    return for_writing ? writers_base_of(base) : message_of(base);
  } catch (...) {
    rethrow_within("the base");
  }
}

// Large limits are often written as floats, such as 1e9.
uint64_t limit_of(nb::handle value, std::string_view name) {
  if (PyFloat_Check(value.ptr())) {
    const double real = PyFloat_AS_DOUBLE(value.ptr());
    if (real >= 0 && real < 0x1p64 && real == std::floor(real)) return static_cast<uint64_t>(real);
  } else if (uint64_t limit = 0; nb::try_cast(value, limit)) {
    return limit;
  }
  fail(ErrorCode::invalid_argument, "{} must be a whole number from 0 to 2**64 - 1, not {:.100}",
       name, printable(nb::repr(value).c_str()));
}

// Whether `matches` is true of `name`, or of a subtree that holds it.
template <class Predicate>
bool any_ancestor(std::string_view name, Predicate matches) {
  for (size_t end = name.size(); end != std::string_view::npos; end = name.rfind('/')) {
    name = name.substr(0, end);
    if (matches(name)) return true;
  }
  return false;
}

bool fits(const std::string& pattern, std::string_view name) {
  return matches_glob(pattern, name, true);
}

}  // namespace

Registry registry_or_default(nb::handle registry) {
  if (!registry.is_none()) {
    if (!nb::isinstance<Registry>(registry)) {
      fail(ErrorCode::invalid_argument, "registry must be a tensorwire.Registry, not {}",
           type_name_of(registry));
    }
    return nb::cast<const Registry&>(registry);
  }
  struct Loaded {
    std::string file;
    std::optional<Registry> registry;
  };
  static Loaded loaded;
  const char* named = std::getenv("TENSORWIRE_REGISTRY");
  const std::string_view file = named != nullptr ? named : "";
  if (!loaded.registry || loaded.file != file) {
    loaded.registry = Registry::from_environment();
    loaded.file = file;
  }
  return *loaded.registry;
}

bool flag_of(nb::handle value, std::string_view name) {
  if (PyBool_Check(value.ptr())) return value.ptr() == Py_True;
  // An array has no hash, and would compare element by element.
  if (Py_TYPE(value.ptr())->tp_hash != PyObject_HashNotImplemented) {
    if (value.equal(nb::bool_(true))) return true;
    if (value.equal(nb::bool_(false))) return false;
  }
  fail(ErrorCode::invalid_argument, "{} must be True or False, not {:.100}", name,
       printable(nb::repr(value).c_str()));
}

std::optional<bool> optional_flag_of(nb::handle value, std::string_view name) {
  if (value.is_none()) return std::nullopt;
  return flag_of(value, name);
}

Outgoing::Outgoing(nb::handle tree, nb::handle checksum, nb::handle compress, nb::handle base)
    : message_(message_of(tree)),
      options_{optional_flag_of(checksum, "checksum"), flag_of(compress, "compress")} {
  if (base.is_none()) return;
  base_ = base_of(base, /*for_writing=*/true);
  options_.base = &base_;
}

Incoming::Incoming(nb::handle framework, nb::handle base, nb::handle into, nb::handle only,
                   nb::handle copy, const Limits* limits, nb::handle as_message)
    : framework_(framework_named(framework)), as_message_(flag_of(as_message, "as_message")) {
  options_.copy = flag_of(copy, "copy");
  if (limits != nullptr) options_.limits = *limits;
  if (!base.is_none()) {
    base_ = base_of(base, /*for_writing=*/false);
    options_.base = &base_;
  }
  if (!only.is_none()) select(only);
  if (into.is_none()) return;
  targets_ = Targets(into, options_.only);
  if (targets_.objects.empty()) {
    fail(ErrorCode::invalid_argument, "into holds no array or tensor to fill");
  }
  options_.into = &targets_.direct;
}

void Incoming::select(nb::handle only) {
  for (const nb::handle each :
       PyUnicode_Check(only.ptr()) ? nb::make_tuple(only) : nb::tuple(only)) {
    const std::string& name = names_.emplace_back(encode_text(each, kAnyBytes));
    if (name.find_first_of("*?[") != std::string::npos) patterns_.push_back(name);
  }
  std::ranges::sort(names_);
  options_.only = [this](std::string_view name) {
    const auto is_named = [&](std::string_view part) {
      return std::ranges::binary_search(names_, part, std::less<>());
    };
    return any_ancestor(name, is_named) ||
           std::ranges::any_of(patterns_, [&](const auto& each) { return fits(each, name); });
  };
}

// Refuses a name or pattern of `only` that selects nothing.
void Incoming::require_matches(const Message& message) const {
  if (names_.empty()) return;
  std::vector<bool> met(names_.size());
  for (const auto& entry : message) {
    any_ancestor(entry.name, [&](std::string_view part) {
      for (const auto& same : std::ranges::equal_range(names_, part, std::less<>())) {
        met[static_cast<size_t>(&same - names_.data())] = true;
      }
      return false;
    });
  }
  for (size_t at = 0; at < names_.size(); ++at) {
    bool found = met[at];
    for (size_t index = 0; !found && index < message.size(); ++index) {
      found = fits(names_[at], message[index].name);
    }
    if (!found) fail(ErrorCode::not_found, "no tensor matches {}", quote(names_[at]));
  }
}

// Fails where `result` would, and writes to no target.
void Incoming::check(const Message& message) const {
  require_matches(message);
  check_tree(message, framework_, targets_, options_);
}

// With a base, even an empty one, no target is written until all of the input has been checked.
DecodeOptions Incoming::patch_options() const {
  DecodeOptions options = options_;
  options.base = &base_;
  return options;
}

Message Incoming::decode_if_it_fits(
    const std::function<Message(const DecodeOptions&)>& decode) const {
  std::exception_ptr refusal;  // It may be Python's, of which the library knows nothing.
  DecodeOptions options = patch_options();
  options.before_patch = [&](const Message& message) {
    const Locked locked;
    try {
      check(message);
    } catch (...) {
      refusal = std::current_exception();
      fail(ErrorCode::wrong_base, "a patch did not fit its targets");
    }
  };
  try {
    return decode(options);
  } catch (const Error&) {
    if (refusal) std::rethrow_exception(refusal);
    throw;
  }
}

DecodeOptions Incoming::staged_options() const {
  DecodeOptions options = options_;
  if (patches()) options.into = nullptr;
  return options;
}

nb::object Incoming::read_staged(const Message& message) const {
  if (patches()) {
    check(message);
    const Unlocked unlocked;
    const DecodeOptions options = patch_options();
    Delivery delivery(options);
    Message delivered;
    for (const auto& entry : message) {
      if (!targets_.direct.contains(entry.name)) continue;
      naming("tensor", entry.name, [&] { delivery.add(delivered, entry.name, entry.tensor); });
    }
    delivery.finish(delivered);
  }
  return result(message);
}

nb::object Incoming::result(const Message& message) const {
  require_matches(message);
  nb::object tree = tree_of(message, framework_, targets_, options_);
  if (!as_message_) return tree;
  return kMessage(tree, bytes_of(message.payload()), dict_of(message.metadata()));
}

nb::object Incoming::first_value(const Message& message) const {
  return Values(message, framework_, targets_, options_).make(0);
}

nb::dict dict_of(const Metadata& metadata) {
  nb::dict dict;
  for (const auto& [key, value] : metadata) {
    if (key != kTreeKey) dict[decode_text(key, kAnyBytes)] = decode_text(value, kAnyBytes);
  }
  return dict;
}

void bind_calls(nb::module_& module) {
  const Limits defaults;
  nb::class_<Limits>(
      module, "Limits",
      "What untrusted input may ask for. `max_allocation` counts the bytes that one\n"
      "call may allocate; its default is half of what the process may use.")
      .def(
          "__init__",
          [](Limits* self, nb::handle rank, nb::handle tensors, nb::handle header_bytes,
             nb::handle nesting, nb::handle allocation) {
            new (self)
                Limits{limit_of(rank, "max_rank"), limit_of(tensors, "max_tensors"),
                       limit_of(header_bytes, "max_header_bytes"), limit_of(nesting, "max_nesting"),
                       limit_of(allocation, "max_allocation")};
          },
          nb::kw_only(), "max_rank"_a.none() = defaults.max_rank,
          "max_tensors"_a.none() = defaults.max_tensors,
          "max_header_bytes"_a.none() = defaults.max_header_bytes,
          "max_nesting"_a.none() = defaults.max_nesting,
          "max_allocation"_a.none() = defaults.max_allocation)
      .def_ro("max_rank", &Limits::max_rank)
      .def_ro("max_tensors", &Limits::max_tensors)
      .def_ro("max_header_bytes", &Limits::max_header_bytes)
      .def_ro("max_nesting", &Limits::max_nesting)
      .def_ro("max_allocation", &Limits::max_allocation);

  nb::class_<Outgoing>(module, "Outgoing")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle>(), "tree"_a.none(),
           "checksum"_a.none(), "compress"_a.none(), "base"_a.none());
  nb::class_<Incoming>(module, "Incoming")
      .def(nb::init<nb::handle, nb::handle, nb::handle, nb::handle, nb::handle, const Limits*,
                    nb::handle>(),
           "framework"_a.none(), "base"_a.none(), "into"_a.none(), "only"_a.none(), "copy"_a.none(),
           "limits"_a.none(), "as_message"_a.none());
}

}  // namespace tensorwire::python
