#include <bit>
#include <charconv>

#include "python/native/values.h"

namespace tensorwire::python {
namespace {

constexpr Imported kRestoreExtension("tensorwire._adapters", "restore_extension");
constexpr Imported kRequireNoState("tensorwire._adapters", "require_no_state");

// Reads untrusted text. A null object stands for a tensor that is not in the message.
class TreeReader {
 public:
  TreeReader(std::string_view text, const Message& message, Values& values, const Limits& limits)
      : text_(text),
        message_(message),
        values_(values),
        max_nesting_(std::min(limits.max_nesting, kMaxNesting)),
        used_(message.size()) {}

  nb::object read() {
    if (const char version = take(1)[0]; version != kTreeVersion) {
      fail(ErrorCode::unsupported, "the tree has version {}, and this release reads version {}",
           quote({&version, 1}), kTreeVersion);
    }
    nb::object tree = node(0, false);
    require(at_ == text_.size());
    return tree.is_valid() ? tree : nb::none();
  }

  void require_all_used() const {
    for (size_t index = 0; index < used_.size(); ++index) {
      if (used_[index]) continue;
      fail(ErrorCode::bad_data, "tensor {} has no place in the tree", quote(message_[index].name));
    }
  }

 private:
  void require(bool holds) const {
    if (!holds) fail(ErrorCode::bad_data, "the tree is malformed at byte {}", at_);
  }

  std::string_view take(size_t size) {
    require(size <= text_.size() - at_);
    at_ += size;
    return text_.substr(at_ - size, size);
  }
  std::string_view take_until(char end) {
    const std::string_view taken = take(text_.find(end, at_) - at_);
    ++at_;
    return taken;
  }
  bool accept(Tag tag) {
    const bool found = at_ < text_.size() && text_[at_] == static_cast<char>(tag);
    at_ += found ? 1 : 0;
    return found;
  }
  template <class Number>
  Number parse(std::string_view digits, int base = 10) const {
    Number number = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), number, base);
    require(error == std::errc() && end == digits.data() + digits.size());
    return number;
  }
  std::string_view take_counted() { return take(parse<size_t>(take_until(':'))); }
  std::string take_hex() {
    const auto size = parse<size_t>(take_until(':'));
    require(size <= (text_.size() - at_) / 2);
    std::string bytes(size, '\0');
    for (char& byte : bytes) byte = static_cast<char>(parse<uint8_t>(take(2), 16));
    return bytes;
  }
  double take_real() { return std::bit_cast<double>(parse<uint64_t>(take(16), 16)); }

  // Takes over a new reference. Without one, Python has refused the text.
  nb::object valid(PyObject* object) const {
    if (object == nullptr && PyErr_ExceptionMatches(PyExc_ValueError) != 0) {
      PyErr_Clear();
      require(false);
    }
    return checked(object);
  }
  nb::object text(std::string_view bytes, const char* errors) const {
    // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed.
    return valid(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), errors));
  }

  nb::object node(size_t depth, bool plain) {
    const auto tag = static_cast<Tag>(take(1)[0]);
    switch (tag) {
      case Tag::none:
        return nb::none();
      case Tag::yes:
      case Tag::no:
        return nb::bool_(tag == Tag::yes);
      case Tag::integer:
        return checked(PyLong_FromLongLong(parse<int64_t>(take_until(';'))));
      case Tag::long_integer: {
        const std::string digits(take_until(';'));
        require(digits.find('\0') == std::string::npos);
        return valid(PyLong_FromString(digits.c_str(), nullptr, 16));
      }
      case Tag::real:
        return checked(PyFloat_FromDouble(take_real()));
      case Tag::complex: {
        const double real = take_real();
        return checked(PyComplex_FromDoubles(real, take_real()));
      }
      case Tag::text:
        return text(take_counted(), nullptr);
      case Tag::text_in_hex:
        return text(take_hex(), kAnyText);
      case Tag::bytes: {
        const std::string bytes = take_hex();
        return nb::bytes(bytes.data(), bytes.size());
      }
      case Tag::bytes_in_tensor:
      case Tag::tensor:
        require(!plain);
        return tensor(tag);
      default:
        if (depth >= max_nesting_) {
          fail(ErrorCode::limit_exceeded, "the tree is past max_nesting of {}", max_nesting_);
        }
        return container(tag, depth + 1, plain);
    }
  }

  nb::object container(Tag tag, size_t depth, bool plain) {
    if (tag == Tag::list) return list(depth, plain);
    if (tag == Tag::tuple) return checked(PyList_AsTuple(list(depth, plain).ptr()));
    if (tag == Tag::dict) return fill(nb::dict(), depth, plain);
    if (tag == Tag::ordered_dict) {
      nb::object dict = fill(checked(PyODict_New()), depth, plain);
      const nb::object attribute = node(depth, true);
      if (!attribute.is_none()) nb::setattr(dict, "_metadata", attribute);
      return dict;
    }
    require(tag == Tag::extension && accept(Tag::text));
    const nb::object name = text(take_counted(), nullptr);
    return kRestoreExtension(name, node(depth, true));
  }

  nb::object list(size_t depth, bool plain) {
    nb::list items;
    while (!accept(Tag::end)) {
      const nb::object item = node(depth, plain);
      items.append(item.is_valid() ? item : nb::none());
    }
    return items;
  }

  // Python salts only the hashes of strings, and a dict of keys with one hash takes quadratic time.
  void count_hash(nb::handle key, std::map<Py_hash_t, size_t>& counts) const {
    constexpr size_t kMostKeysPerHash = 256;
    if (PyUnicode_CheckExact(key.ptr())) return;
    const Py_hash_t hash = PyObject_Hash(key.ptr());
    if (hash == -1) PyErr_Clear();
    require(hash != -1);
    // An integer that is its own hash shares that with no other of its sort.
    int overflow = 0;
    if (PyLong_Check(key.ptr()) && PyLong_AsLongAndOverflow(key.ptr(), &overflow) == hash) return;
    if (++counts[hash] > kMostKeysPerHash) {
      fail(ErrorCode::limit_exceeded, "a dict has over {} keys with one hash", kMostKeysPerHash);
    }
  }

  nb::object fill(nb::object dict, size_t depth, bool plain) {
    std::map<Py_hash_t, size_t> keys_by_hash;
    for (Py_ssize_t size = 0; !accept(Tag::end);) {
      const nb::object key = node(depth, true);
      count_hash(key, keys_by_hash);
      const nb::object value = node(depth, plain);
      if (!value.is_valid()) continue;
      if (PyObject_SetItem(dict.ptr(), key.ptr(), value.ptr()) != 0) throw nb::python_error();
      require(PyDict_Size(dict.ptr()) == ++size);
    }
    return dict;
  }

  std::optional<size_t> find(std::string_view name) {
    if (next_ < message_.size() && message_[next_].name == name) return next_++;
    if (indices_.empty()) {
      for (const auto& entry : message_) indices_.emplace(entry.name, indices_.size());
    }
    const auto found = indices_.find(name);
    return found != indices_.end() ? std::optional(found->second) : std::nullopt;
  }

  nb::object tensor(Tag tag) {
    require(accept(Tag::text));
    const std::optional<size_t> index = find(take_counted());
    if (!index) return {};
    require(!used_[*index]);
    used_[*index] = true;
    if (tag == Tag::tensor) return values_.make(*index);
    const Tensor& bytes = message_[*index].tensor;
    require(bytes.kind() == Kind::dense && bytes.dtype() == DType::uint8);
    return values_.make_bytes(*index);
  }

  std::string_view text_;
  size_t at_ = 0;
  const Message& message_;
  Values& values_;
  size_t max_nesting_;
  std::vector<bool> used_;
  size_t next_ = 0;  // Tensors come in the order of the tree, unless a format has sorted them.
  std::map<std::string_view, size_t> indices_;
};

nb::object read_tree(const Message& message, Values& values, const DecodeOptions& options) {
  if (const auto tree = message.metadata().find(kTreeKey); tree != message.metadata().end()) {
    TreeReader reader(tree->second, message, values, options.limits);
    nb::object result = reader.read();
    reader.require_all_used();
    return result;
  }
  // A hint may have outlived the message that it was written for, so it is used only if it fits.
  const std::string_view hint = message.empty() ? "" : attribute_text(message[0].tensor, kTreeHint);
  if (hint == "1Ts1:0" && message.size() == 1 && message[0].name == "0") return values.make(0);
  nb::object dict = hint.starts_with("1<.")
                        ? TreeReader(hint, message, values, options.limits).read()
                        : nb::dict();
  for (size_t index = 0; index < message.size(); ++index) {
    const nb::object name = decode_text(message[index].name, kAnyBytes);
    if (PyObject_SetItem(dict.ptr(), name.ptr(), values.make(index).ptr()) != 0) {
      throw nb::python_error();
    }
  }
  return dict;
}

}  // namespace

nb::object tree_of(const Message& message, Framework framework, const Targets& targets,
                   const DecodeOptions& options) {
  Values values(message, framework, targets, options);
  nb::object tree = read_tree(message, values, options);
  values.fill_targets();
  return tree;
}

void check_tree(const Message& message, Framework framework, const Targets& targets,
                const DecodeOptions& options) {
  Values values(message, framework, targets, options);
  const nb::object tree = read_tree(message, values, options);
  for (const nb::list& keys : targets.empty_states) kRequireNoState(tree, keys);
  values.check_fills();
}

}  // namespace tensorwire::python
