#include <fmt/format.h>

#include <bit>
#include <unordered_set>

#include "python/native/arrays.h"
#include "python/native/tree.h"

namespace tensorwire::python {
namespace {

constexpr Imported kDescribe("tensorwire._adapters", "describe");
constexpr Imported kDescribeTarget("tensorwire._adapters", "describe_target");
constexpr Imported kIsSparse("tensorwire._adapters", "is_sparse");
constexpr Imported kMessage("tensorwire._types", "Message");

// A tensor costs about as much as this many bytes do in hex.
constexpr size_t kMostInlineBytes = 64;
constexpr std::string_view kHexDigits = "0123456789abcdef";

constexpr std::string_view kCopiedState =
    "it is a copy of a module's state, so filling it would not change the module; "
    "use model.load_state_dict(tw.load(...))";

// The keys under which a torch state dict holds copies of a module's state, of any type.
bool names_copied_state(nb::handle key) {
  const std::string_view name = PyUnicode_Check(key.ptr()) ? utf8_of(key).value_or("") : "";
  const std::string_view last = name.substr(name.rfind('.') + 1);
  return last == "_extra_state" || last == "_packed_params";
}

// The way from the root to a value.
struct Step {
  const Step* parent = nullptr;  // Null at the root.
  nb::handle key = {};           // Null in a list or tuple.
  size_t index = 0;
  size_t depth = 0;
  bool plain = false;  // Inside a key or the like, where no tensor can stand.

  Step item(size_t position) const { return {this, {}, position, depth + 1, plain}; }
  Step entry(nb::handle name) const { return {this, name, 0, depth + 1, plain}; }
  Step inside() const { return {parent, key, index, depth + 1, true}; }

  bool is_in_copied_state() const {
    return parent != nullptr &&
           ((key.is_valid() && names_copied_state(key)) || parent->is_in_copied_state());
  }

  nb::list keys() const {
    if (parent == nullptr) return {};
    nb::list result = parent->keys();
    result.append(key.is_valid() ? nb::borrow(key) : nb::cast(index));
    return result;
  }

  // As in ['layers'][0].
  std::string expression() const {
    if (parent == nullptr) return {};
    const std::string text = key.is_valid() ? nb::repr(key).c_str() : std::to_string(index);
    return fmt::format("{}[{}]", parent->expression(), printable(text));
  }

  // As in layers/0.
  void append_name(std::string& name) const {
    if (parent->parent != nullptr) {
      parent->append_name(name);
      name += '/';
    }
    if (!key.is_valid()) {
      name += std::to_string(index);
    } else if (!PyUnicode_Check(key.ptr())) {
      name += nb::repr(key).c_str();
    } else if (const auto text = utf8_of(key)) {
      name += *text;
    } else {
      name += encode_text(key, "backslashreplace");
    }
  }
};

class TreeWriter {
 public:
  explicit TreeWriter(Message& message) : message_(message) {}
  // Gathers the tensors that are to be filled.
  TreeWriter(Message& message, Targets& targets, const Selection& only)
      : message_(message), targets_(&targets), only_(only ? &only : nullptr) {}

  // Their tensors are left empty, not out, so that clashing names stay as they are.
  TreeWriter& without_bytes() {
    keeps_bytes_ = false;
    return *this;
  }

  void write(nb::handle tree) {
    if (PyDict_Check(tree.ptr())) message_.reserve(static_cast<size_t>(PyDict_Size(tree.ptr())));
    bool is_tensor = walk(tree);
    if (!shared_names_.empty()) {
      // None keeps a name that several want, so that names do not depend on the order of keys.
      message_ = {};
      if (targets_ != nullptr) *targets_ = {};
      text_.clear();
      knows_shared_names_ = true;
      is_tensor = walk(tree);
    }
    if (targets_ != nullptr || (is_flat_ && PyDict_CheckExact(tree.ptr()))) return;
    if (is_flat_ && !message_.empty()) {
      // The tensors' names say everything but the type of the dict, and its attribute.
      add_hint(fmt::format("{}{}{}", kTreeVersion, static_cast<char>(Tag::ordered_dict),
                           text().substr(root_end_)));
    } else if (is_tensor) {
      add_hint(text());
    } else {
      message_.metadata().emplace(kTreeKey, text());
    }
  }

 private:
  bool walk(nb::handle tree) {
    text_.push_back(kTreeVersion);
    return node(tree, {});
  }

  std::string_view text() const { return {text_.data(), text_.size()}; }
  void put(Tag tag) { text_.push_back(static_cast<char>(tag)); }

  void put_counted(Tag tag, size_t size) {
    put(tag);
    const fmt::format_int digits(size);
    text_.append(digits.data(), digits.data() + digits.size());
    text_.push_back(':');
  }
  void put_text(std::string_view utf8) {
    put_counted(Tag::text, utf8.size());
    text_.append(utf8);
  }
  void put_hex(Tag tag, std::string_view bytes) {
    put_counted(tag, bytes.size());
    for (const char byte : bytes) {
      text_.push_back(kHexDigits[static_cast<uint8_t>(byte) >> 4]);
      text_.push_back(kHexDigits[byte & 15]);
    }
  }
  void put_bits(double value) {
    std::array<char, 16> digits;
    auto bits = std::bit_cast<uint64_t>(value);
    for (size_t at = digits.size(); at-- > 0; bits >>= 4) digits[at] = kHexDigits[bits & 15];
    text_.append(digits);
  }

  // Returns whether `value` is a tensor.
  bool node(nb::handle value, const Step& step) {
    PyObject* object = value.ptr();
    if (PyDict_CheckExact(object) || PyODict_CheckExact(object)) {
      dict(value, step);
    } else if (PyList_CheckExact(object)) {
      sequence(Tag::list, value, step);
    } else if (PyTuple_CheckExact(object)) {
      sequence(Tag::tuple, value, step);
    } else {
      nb::object extension;
      try {
        if (scalar(value, step)) return false;
        extension = tensor(value, step);
      } catch (...) {
        rethrow_within(root_name() + step.expression());
      }
      if (!extension.is_valid()) return true;
      check_depth(step);
      put(Tag::extension);
      for (const nb::handle part : extension) node(part, step.inside());
    }
    return false;
  }

  const char* root_name() const { return targets_ != nullptr ? "into" : "tree"; }

  void check_depth(const Step& step) const {
    if (step.depth < kMaxNesting) return;
    fail(ErrorCode::limit_exceeded, "{}{:.100}...: it contains itself, or nests past {} levels",
         root_name(), step.expression(), kMaxNesting);
  }

  void sequence(Tag tag, nb::handle items, const Step& step) {
    check_depth(step);
    put(tag);
    // Python code runs during the walk, and may change the list.
    for (Py_ssize_t at = 0; at < PySequence_Fast_GET_SIZE(items.ptr()); ++at) {
      node(nb::borrow(PySequence_Fast_GET_ITEM(items.ptr(), at)),
           step.item(static_cast<size_t>(at)));
    }
    put(Tag::end);
  }

  void dict(nb::handle entries, const Step& step) {
    check_depth(step);
    const bool ordered = !PyDict_CheckExact(entries.ptr());
    put(ordered ? Tag::ordered_dict : Tag::dict);
    bool is_flat = true;
    const auto entry = [&](const nb::object& key, const nb::object& value) {
      const Step child = step.entry(key);
      if (targets_ != nullptr && !step.plain && names_copied_state(key) && is_selected(child)) {
        copied_state(value, child);
      }
      const size_t key_at = text_.size();
      node(key, child.inside());
      is_flat &= text_[key_at] == static_cast<char>(Tag::text);
      is_flat &= node(value, child);
    };
    if (ordered) {
      for (const nb::handle pair : entries.attr("items")()) entry(pair[0], pair[1]);
    } else {
      PyObject* key = nullptr;
      PyObject* value = nullptr;
      for (Py_ssize_t at = 0; PyDict_Next(entries.ptr(), &at, &key, &value) != 0;) {
        entry(nb::borrow(key), nb::borrow(value));
      }
    }
    if (step.depth == 0) {
      is_flat_ = is_flat;
      root_end_ = text_.size();
    }
    put(Tag::end);
    // A torch state dict keeps the version of each module here, and loads differently without it.
    if (ordered) node(nb::getattr(entries, "_metadata", nb::none()), step.inside());
  }

  // A module without state loses nothing, unless the input turns out to have one.
  void copied_state(nb::handle value, const Step& step) {
    if (!value.is_none())
      fail(ErrorCode::unsupported, "into{}: {}", step.expression(), kCopiedState);
    targets_->empty_states.push_back(step.keys());
    targets_->needs_check = true;
  }

  bool scalar(nb::handle value, const Step& step) {
    PyObject* object = value.ptr();
    if (PyUnicode_CheckExact(object)) {
      const auto utf8 = utf8_of(value);
      utf8 ? put_text(*utf8) : put_hex(Tag::text_in_hex, encode_text(value, kAnyText));
    } else if (PyLong_CheckExact(object)) {
      integer(value);
    } else if (PyFloat_CheckExact(object)) {
      put(Tag::real);
      put_bits(PyFloat_AS_DOUBLE(object));
    } else if (PyComplex_CheckExact(object)) {
      put(Tag::complex);
      put_bits(PyComplex_RealAsDouble(object));
      put_bits(PyComplex_ImagAsDouble(object));
    } else if (PyBytes_CheckExact(object)) {
      bytes(buffer_of(value), step);
    } else if (PyBool_Check(object)) {
      put(object == Py_True ? Tag::yes : Tag::no);
    } else if (value.is_none()) {
      put(Tag::none);
    } else {
      return false;
    }
    return true;
  }

  void integer(nb::handle value) {
    int overflow = 0;
    const fmt::format_int digits(PyLong_AsLongLongAndOverflow(value.ptr(), &overflow));
    if (overflow == 0) {
      put(Tag::integer);
      text_.append(digits.data(), digits.data() + digits.size());
    } else {
      // Decimal digits would take quadratic time.
      put(Tag::long_integer);
      text_.append(utf8_of(checked(PyNumber_ToBase(value.ptr(), 16))).value());
    }
    text_.push_back(';');
  }

  void bytes(const Buffer& value, const Step& step) {
    if (value.size() <= kMostInlineBytes || step.plain) return put_hex(Tag::bytes, value.text());
    if (targets_ != nullptr) return;
    put(Tag::bytes_in_tensor);
    const Buffer kept = keeps_bytes_ ? value : Buffer();
    add(put_name(step), Tensor::dense(kept, DType::uint8, {std::ssize(kept)}));
  }

  // Returns nothing, or if `value` is an extension instead, its name and content.
  nb::object tensor(nb::handle value, const Step& step) {
    const bool is_target = targets_ != nullptr;
    if (only_ != nullptr && !step.plain) {
      if (!is_selected(step)) {
        targets_->objects.emplace(put_name(step), nb::borrow(value));
        return {};
      }
      if (step.is_in_copied_state()) fail(ErrorCode::unsupported, "{}", kCopiedState);
    }
    const bool is_viewed = is_target && is_numeric_array(value);
    Tensor found;
    if (is_viewed) found = view_of_array(value);
    if (!is_target) found = tensor_of_array(value);
    if (!is_target && !found) found = tensor_of_scalar(value);
    if (!is_viewed && !found) {
      if (!memo_.is_valid()) memo_ = nb::dict();
      nb::object described = is_target ? kDescribeTarget(value) : kDescribe(value, memo_);
      if (PyTuple_Check(described.ptr())) return described;
      if (!described.is_none()) found = nb::cast<const Tensor&>(described);
    }
    if (step.plain) {
      fail(ErrorCode::unsupported,
           "{} cannot be a key, or a value in a Counter or _metadata; make it a Python value",
           type_name_of(value));
    }
    put(Tag::tensor);
    const std::string& name = put_name(step);
    if (is_target) targets_->objects.emplace(name, nb::borrow(value));
    if (is_target && !found) targets_->needs_check |= nb::cast<bool>(kIsSparse(value));
    if (found) add(name, std::move(found));
    return {};
  }

  // Once a name has clashed, the first walk only looks for more clashes.
  void add(const std::string& name, Tensor tensor) {
    if (!knows_shared_names_ && !shared_names_.empty() && message_.contains(name)) return;
    message_.add(name, std::move(tensor));
  }

  bool is_taken(const std::string& name) const {
    return targets_ != nullptr ? targets_->objects.contains(name) : message_.contains(name);
  }

  bool is_selected(const Step& step) {
    if (only_ == nullptr) return true;
    set_name(step);
    return (*only_)(name_);
  }

  void set_name(const Step& step) {
    name_.clear();
    if (step.parent == nullptr) {
      name_ += '0';
    } else {
      step.append_name(name_);
    }
    if (knows_shared_names_ && shared_names_.contains(name_)) name_ += '#' + step.expression();
  }

  const std::string& put_name(const Step& step) {
    set_name(step);
    // Keys of the root that are valid text cannot clash with each other.
    may_clash_ |= step.depth != 1 || !step.key.is_valid() ||
                  !PyUnicode_CheckExact(step.key.ptr()) || !utf8_of(step.key);
    if (knows_shared_names_) {
      if (is_taken(name_)) {
        fail(ErrorCode::invalid_argument, "its name {} is also that of another tensor",
             quote(name_));
      }
    } else if (may_clash_ && is_taken(name_)) {
      shared_names_.insert(name_);
    }
    put_text(name_);
    return name_;
  }

  void add_hint(std::string_view tree) {
    const Tensor hint = Tensor::dense(Buffer::copy(tree), DType::uint8, {std::ssize(tree)});
    Message hinted;
    hinted.reserve(message_.size());
    for (const auto& [name, each] : message_) {
      hinted.add(name, hinted.empty() ? each.with_attribute(kTreeHint, hint) : each);
    }
    message_ = std::move(hinted);
  }

  Message& message_;
  Targets* targets_ = nullptr;
  const Selection* only_ = nullptr;
  nb::object memo_;  // For the adapters, during this walk.
  fmt::memory_buffer text_;
  std::string name_;
  std::unordered_set<std::string> shared_names_;  // Those that several paths join to.
  size_t root_end_ = 0;
  bool knows_shared_names_ = false;  // In the second walk.
  bool keeps_bytes_ = true;
  bool may_clash_ = false;
  bool is_flat_ = false;  // The root is a dict of tensors by name.
};

// A built-in type is told apart without importing the class.
bool is_message(nb::handle value) {
  return PyType_HasFeature(Py_TYPE(value.ptr()), Py_TPFLAGS_HEAPTYPE) != 0 &&
         value.type().is(kMessage.get());
}

nb::object tensors_of(nb::handle tree) {
  return is_message(tree) ? tree.attr("tensors") : nb::borrow(tree);
}

void add_payload_and_metadata(Message& message, nb::handle source) {
  try {
    message.set_payload(buffer_of(source.attr("payload")));
  } catch (...) {
    rethrow_within("the payload");
  }
  try {
    for (const nb::handle pair : source.attr("metadata").attr("items")()) {
      std::string key = encode_text(pair[0], kAnyBytes);
      if (key == kTreeKey) fail(ErrorCode::invalid_argument, "key {} is reserved", quote(key));
      message.metadata()[std::move(key)] = encode_text(pair[1], kAnyBytes);
    }
  } catch (...) {
    rethrow_within("the metadata");
  }
}

}  // namespace

Message message_of(nb::handle tree) {
  Message message;
  if (is_message(tree)) {
    TreeWriter(message).write(nb::object(tree.attr("tensors")));
    add_payload_and_metadata(message, tree);
  } else {
    TreeWriter(message).write(tree);
  }
  return message;
}

Message writers_base_of(nb::handle tree) {
  Message message;
  TreeWriter(message).without_bytes().write(tensors_of(tree));
  return message;
}

Targets::Targets(nb::handle tree, const Selection& only) {
  TreeWriter(direct, *this, only).write(tensors_of(tree));
}

}  // namespace tensorwire::python
