#include "backends/npy/elements.h"

#include <algorithm>
#include <array>
#include <boost/endian/conversion.hpp>
#include <boost/nowide/utf/utf.hpp>
#include <charconv>
#include <optional>

#include "backends/refusal.h"
#include "core/copy.h"
#include "core/layout.h"
#include "core/threads.h"
#include "core/utf8.h"

namespace tensorwire::npy {
namespace {

using Utf8 = boost::nowide::utf::utf_traits<char>;

constexpr Refusal kRefuse("NumPy");
constexpr size_t kLargestItem = INT32_MAX;  // NumPy's own limit.
constexpr size_t kCharacter = sizeof(char32_t);

constexpr std::pair<std::string_view, DType::Id> kCodes[] = {
    {"f4", DType::float32},   {"f8", DType::float64},     {"f2", DType::float16},
    {"i1", DType::int8},      {"i2", DType::int16},       {"i4", DType::int32},
    {"i8", DType::int64},     {"u1", DType::uint8},       {"u2", DType::uint16},
    {"u4", DType::uint32},    {"u8", DType::uint64},      {"b1", DType::boolean},
    {"c8", DType::complex64}, {"c16", DType::complex128},
};

std::string_view code_of(DType dtype) {
  for (const auto& [code, id] : kCodes) {
    if (id == dtype.id()) return code;
  }
  kRefuse.dtype(dtype);
}

template <class Unit>
void reverse_each(const std::byte* from, std::byte* to, size_t size) {
  for (size_t at = 0; at < size; at += sizeof(Unit)) {
    store_unaligned(to + at, boost::endian::endian_reverse(load_unaligned<Unit>(from + at)));
  }
}

// The loops for ASCII have no branch, so that they vectorise.

template <class Unit>
bool is_ascii(const void* units, size_t size) {
  Unit bits = 0;
  for (size_t at = 0; at < size; at += sizeof(Unit)) {
    bits |= load_unaligned<Unit>(static_cast<const std::byte*>(units) + at);
  }
  return bits < 0x80;
}

template <class From, class To>
void convert_ascii(const void* __restrict from, void* __restrict to, size_t count) {
  for (size_t at = 0; at < count; ++at) {
    const auto code =
        load_unaligned<From>(static_cast<const std::byte*>(from) + (at * sizeof(From)));
    store_unaligned(static_cast<std::byte*>(to) + (at * sizeof(To)), static_cast<To>(code));
  }
}

bool is_ascii(const Strings& strings, size_t begin, size_t end) {
  if (begin == end) return true;
  const std::string_view all(strings[begin].begin(), strings[end - 1].end());
  return is_ascii<uint8_t>(all.data(), all.size());
}

// As `first_code_point`, but a surrogate passes: a U array may hold one.
CodePoint first_character(std::string_view text) {
  const auto byte = [&](size_t at) { return char32_t{static_cast<uint8_t>(text[at])}; };
  if (byte(0) < 0x80) return {byte(0), 1};
  if (text.size() >= 3 && byte(0) == 0xed && byte(1) >> 6 == 2 && byte(2) >> 6 == 2) {
    return {0xd000 | (byte(1) & 0x3f) << 6 | (byte(2) & 0x3f), 3};
  }
  return first_code_point(text);
}

// The characters of the longest string, unless one is not text.
std::optional<size_t> most_characters(const Strings& strings, bool surrogates) {
  size_t most = 0;
  for (std::string_view text : strings) {
    size_t count = 0;
    for (; !text.empty(); ++count) {
      const CodePoint next = first_character(text);
      if (next.size == 0 || (!surrogates && next.value >> 11 == 0xd800 >> 11)) return std::nullopt;
      text.remove_prefix(next.size);
    }
    most = std::max(most, count);
  }
  return most;
}

Descr fixed_width_for(const Tensor& tensor) {
  const Strings strings = tensor.as_strings();
  size_t width = 0;
  size_t total = 0;
  for (size_t index = 0; index < strings.size(); ++index) {
    if (strings[index].ends_with('\0')) {
      kRefuse.other(fmt::format("a string that ends in a NUL byte, as number {} does", index));
    }
    width = std::max(width, strings[index].size());
    total += strings[index].size();
  }
  std::vector<int64_t> hint = {0, 1};
  if (const Tensor given = tensor.attribute(kFixedWidthHint);
      given && given.dtype() == DType::int64 && given.count() == 2) {
    hint = given.to_vector<int64_t>();
  }
  std::optional<size_t> characters;
  if (hint[0] != 'S') {
    characters =
        is_ascii(strings, 0, strings.size()) ? width : most_characters(strings, hint[0] == 'U');
  }
  const size_t unit = characters ? kCharacter : 1;
  width = std::max(characters.value_or(width), static_cast<size_t>(std::max<int64_t>(hint[1], 0)));
  // One long string among many short ones can make an array far larger than its tensor.
  if (width > kLargestItem / unit || (checked_multiply(width * unit, strings.size()) / unit) >
                                         total + (default_allocation_budget() / unit)) {
    fail(ErrorCode::limit_exceeded, "padding {} strings to a width of {} takes too many bytes",
         strings.size(), width);
  }
  return {DType::string, width * unit, characters.has_value()};
}

// Calls `visit` with each item, less its padding, in row-major order.
template <class Visit>
void for_each_item(const Descr& descr, const std::byte* item, Dims shape, const int64_t* strides,
                   Visit visit) {
  const size_t unit = descr.unicode ? kCharacter : 1;
  std::array<int64_t, TW_MAX_RANK> index{};
  for (int64_t left = element_count(shape); left > 0; --left) {
    size_t size = descr.item_size;
    while (size >= 8 && load_unaligned<uint64_t>(item + size - 8) == 0) size -= 8;
    while (size > 0 && item[size - 1] == std::byte{0}) --size;
    visit(std::span(item, size + padding_to(size, unit)));
    if (strides == nullptr) {
      item += descr.item_size;
      continue;
    }
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) {
        item += strides[axis];
        break;
      }
      item -= (shape[axis] - 1) * strides[axis];
      index[axis] = 0;
    }
  }
}

template <class Visit>
void for_each_character(std::span<const std::byte> item, bool big_endian, Visit visit) {
  for (size_t at = 0; at < item.size(); at += kCharacter) {
    const auto code = load_unaligned<uint32_t>(&item[at]);
    visit(big_endian ? boost::endian::endian_reverse(code) : code);
  }
}

}  // namespace

Descr Descr::parse(std::string_view text) {
  std::string_view code = text;
  if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
  const bool big_endian = text.starts_with('>');
  for (const auto& [known, id] : kCodes) {
    if (known == code) return {id, DType(id).width(), false, big_endian && DType(id).width() > 1};
  }
  if (code.find_first_of("SU") == 0) {
    const bool unicode = code[0] == 'U';
    const size_t unit = unicode ? kCharacter : 1;
    size_t width = 0;
    const auto [end, error] = std::from_chars(code.begin() + 1, code.end(), width);
    if (error == std::errc() && end == code.end() && width <= kLargestItem / unit) {
      return {DType::string, width * unit, unicode, big_endian && unicode};
    }
  }
  const char* reason = "no dtype matches it";
  if (code.starts_with('O')) reason = "it is an object array, whose pickle could run code";
  if (code.find_first_of("V[(") == 0) reason = "it is records or raw bytes";
  if (code.find_first_of("Mm") == 0) reason = "it is dates or durations; view them as int64";
  fail(ErrorCode::unsupported, "the NumPy type {} is refused: {}", quote(text), reason);
}

Descr Descr::of(const Tensor& tensor) {
  if (tensor.kind() == Kind::string) return fixed_width_for(tensor);
  if (!tensor.kind().is_plain()) kRefuse.kind(tensor);
  code_of(tensor.dtype());
  return {tensor.dtype(), tensor.dtype().width()};
}

std::string Descr::text() const {
  const char order = big_endian ? '>' : '<';
  if (unicode) return fmt::format("{}U{}", order, item_size / kCharacter);
  if (dtype == DType::string) return fmt::format("|S{}", item_size);
  return std::string(1, item_size == 1 ? '|' : order).append(code_of(dtype));
}

void swap_bytes(DType dtype, const void* from, void* to, size_t size) {
  const size_t unit = dtype.width() / (dtype.category() == DType::Category::complex ? 2 : 1);
  auto* reverse = reverse_each<uint8_t>;
  if (unit == 2) reverse = reverse_each<uint16_t>;
  if (unit == 4) reverse = reverse_each<uint32_t>;
  if (unit == 8) reverse = reverse_each<uint64_t>;
  parallel_for(
      divide_up(size, kCopyTaskBytes),
      [&](size_t task) {
        const size_t at = task * kCopyTaskBytes;
        reverse(static_cast<const std::byte*>(from) + at, static_cast<std::byte*>(to) + at,
                std::min(kCopyTaskBytes, size - at));
      },
      size >= kParallelBytes);
}

Tensor unpad_strings(const Descr& descr, const void* first, Dims shape, const int64_t* strides,
                     const Allocate& allocate) {
  const auto take = [&](size_t size, size_t alignment) {
    return allocate ? allocate(size, alignment) : Buffer::allocate(size);
  };
  check_shape(shape);
  const int64_t ends = checked_add(element_count(shape), 1);
  const Tensor offsets = Tensor::dense(take(packed_size(DType::int64, {ends}), alignof(int64_t)),
                                       DType::int64, {ends});
  const auto* items = static_cast<const std::byte*>(first);
  int64_t* offset = offsets.mutable_values<int64_t>().data();
  int64_t total = *offset = 0;
  bool ascii = descr.unicode && !descr.big_endian;  // So far.
  const auto count_character = [&](uint32_t code) {
    if (code > 0x10ffff) fail(ErrorCode::bad_data, "{:#x} is no Unicode character", code);
    total += Utf8::width(code);
  };
  for_each_item(descr, items, shape, strides, [&](std::span<const std::byte> item) {
    ascii = ascii && is_ascii<uint32_t>(item.data(), item.size());
    if (ascii) {
      total += static_cast<int64_t>(item.size() / kCharacter);
    } else if (descr.unicode) {
      for_each_character(item, descr.big_endian, count_character);
    } else {
      total += std::ssize(item);
    }
    *++offset = total;
  });

  Buffer bytes = take(static_cast<size_t>(total), 1);
  char* next = reinterpret_cast<char*>(bytes.mutable_data());
  for_each_item(descr, items, shape, strides, [&](std::span<const std::byte> item) {
    if (ascii) {
      convert_ascii<uint32_t, uint8_t>(item.data(), next, item.size() / kCharacter);
      next += item.size() / kCharacter;
    } else if (descr.unicode) {
      for_each_character(item, descr.big_endian,
                         [&](uint32_t code) { next = Utf8::encode(code, next); });
    } else {
      next = std::copy_n(reinterpret_cast<const char*>(item.data()), item.size(), next);
    }
  });
  const auto width = static_cast<int64_t>(descr.item_size / (descr.unicode ? kCharacter : 1));
  const std::array<int64_t, 2> hint = {descr.unicode ? 'U' : 'S', width};
  return Tensor::strings(offsets, std::move(bytes), shape)
      .with_attribute(kFixedWidthHint, Tensor::copy(hint, {2}));
}

void pad_strings(const Descr& descr, const Strings& strings, size_t begin, size_t end, void* to) {
  zero_bytes(to, (end - begin) * descr.item_size);
  const bool ascii = descr.unicode && is_ascii(strings, begin, end);
  for (size_t index = begin; index < end; ++index) {
    char* next = static_cast<char*>(to) + ((index - begin) * descr.item_size);
    std::string_view text = strings[index];
    if (!descr.unicode) {
      std::copy_n(text.data(), text.size(), next);
      continue;
    }
    if (ascii) {
      convert_ascii<uint8_t, uint32_t>(text.data(), next, text.size());
      continue;
    }
    for (; !text.empty(); next += kCharacter) {
      const CodePoint character = first_character(text);
      store_unaligned(next, character.value);
      text.remove_prefix(character.size);
    }
  }
}

}  // namespace tensorwire::npy
