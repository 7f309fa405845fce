// What counts as a finding, besides a crash.
#pragma once

#include <tensorwire/error.h>
#include <tensorwire/message.h>
#include <tensorwire/options.h>

#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace tensorwire::fuzz {

/// Small, so that an input that asks for much is refused at once.
inline const Limits kLimits{.max_allocation = uint64_t{2} << 20};

inline void require(bool holds, std::string_view otherwise) {
  if (!holds) throw std::logic_error(printable(otherwise));
}

/// Of two tensors or two messages.
template <class T>
void require_same(const T& a, const T& b, const std::string& what) {
  if (const auto found = difference(a, b)) throw std::logic_error(what + ": " + *found);
}

inline void require_plain_text(const Error& error) {
  require(printable(error.what()) == error.what(), error.what());
}

/// Nothing if `work` refuses its input, which it must do in plain text and without blaming its
/// caller, a plugin or the machine.
template <class Work>
auto unless_refused(Work work) -> std::optional<decltype(work())> {
  try {
    return work();
  } catch (const Error& error) {
    using enum ErrorCode;
    const ErrorCode code = error.code();
    require_plain_text(error);
    require(code != invalid_argument && code != plugin && code != out_of_memory,
            std::string(to_string(code)) + ": " + error.what());
    return std::nullopt;
  }
}

/// A copy that ends where its allocation does, so that a sanitizer sees any access past it. It
/// starts `misalignment` bytes into the allocation.
inline Buffer exact_copy(std::string_view bytes, size_t misalignment = 0) {
  std::vector<char> memory(misalignment + bytes.size());
  if (!bytes.empty()) bytes.copy(memory.data() + misalignment, bytes.size());
  return Buffer::adopt(std::move(memory)).slice(misalignment);
}

/// An `Allocator` of the same sort.
inline Buffer exact_allocator(std::string_view /*tensor*/, size_t size) {
  return Buffer::adopt(std::vector<char>(size));
}

}  // namespace tensorwire::fuzz
