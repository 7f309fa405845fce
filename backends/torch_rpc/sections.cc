#include "backends/torch_rpc/sections.h"

#include <algorithm>
#include <charconv>

#include "core/fail.h"

namespace tensorwire::torch_rpc {
namespace {

// Inlining the conversion makes its base a constant.
[[gnu::flatten]] std::optional<uint64_t> decimal(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

// "7" is section 7, but "07" is another name.
uint64_t number_of(std::string_view name) {
  return name.size() > 1 && name[0] == '0' ? UINT64_MAX : decimal(name).value_or(UINT64_MAX);
}

// With the empty line.
uint64_t header_size(ChainReader& input, size_t limit) {
  uint64_t size = 0;
  auto last = std::byte{'\n'};
  while (size < input.size()) {
    for (const std::byte next : input.piece(size)) {
      if (++size > limit) {
        fail(ErrorCode::limit_exceeded, "the list of sections is past max_header_bytes of {}",
             limit);
      }
      if (next == std::byte{'\n'} && last == next) return size;
      last = next;
    }
  }
  fail(ErrorCode::truncated, "the list of sections does not end within the {} bytes of input",
       input.size());
}

}  // namespace

void Sections::parse(ChainReader& input, const Limits& limits) {
  uint64_t offset = header_size(input, limits.max_header_bytes);
  header_ = input.view(0, offset);
  for (std::string_view rest = header_.text(); rest[0] != '\n';) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(line.size() + 1);
    const std::string_view name(line.begin(), std::ranges::find(line, ' '));
    const auto size =
        line.size() == name.size() ? std::nullopt : decimal(line.substr(name.size() + 1));
    if (!size) fail(ErrorCode::bad_data, "{} is not a section's name and size", quote(line));
    if (*size > input.size() - offset) {
      fail(ErrorCode::truncated, "section {} has {} bytes, but only {} are left", quote(name),
           *size, input.size() - offset);
    }
    add(name, {offset, *size});
    offset += *size;
  }
  if (offset != input.size()) {
    fail(ErrorCode::bad_data, "{} bytes follow the last section", input.size() - offset);
  }
}

void Sections::add(std::string_view name, Section section) {
  if (name == "payload") {
    payload_ = section;
  } else if (name == "meta") {
    meta_ = section;
  } else if (const uint64_t number = number_of(name); number == numbered_.size()) {
    numbered_.push_back(section);
  } else if (number < numbered_.size()) {
    numbered_[number] = section;
  } else {
    others_.insert_or_assign(name, section);
  }
}

std::optional<Section> Sections::find(std::string_view name) const {
  if (name == "payload") return payload_;
  if (name == "meta") return meta_;
  if (const uint64_t number = number_of(name); number < numbered_.size()) return numbered_[number];
  const auto found = others_.find(name);
  return found == others_.end() ? std::nullopt : std::optional(found->second);
}

bool Sections::reset() {
  constexpr size_t kMostKept = 4096;
  header_ = {};
  payload_ = meta_ = std::nullopt;
  numbered_.clear();
  others_.clear();
  return numbered_.capacity() <= kMostKept;
}

}  // namespace tensorwire::torch_rpc
