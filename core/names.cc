#include "core/names.h"

#include <fnmatch.h>

#include <algorithm>
#include <locale>
#include <numeric>
#include <utility>
#include <vector>

#include "core/fail.h"

namespace tensorwire {
namespace {

constexpr size_t kLongestSymbol = 64;

// A missing letter costs half as much as a stray one, so that "bf16" is nearest to "bfloat16".
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char letter : a) {
    size_t diagonal = std::exchange(row[0], row[0] + 2);
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (letter == b[i - 1] ? 0 : 3);
      diagonal = std::exchange(row[i], std::min({replaced, row[i] + 2, row[i - 1] + 1}));
    }
  }
  return row.back();
}

}  // namespace

bool is_symbol(std::string_view name) {
  return !name.empty() && name.size() <= kLongestSymbol && std::ranges::all_of(name, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '-' || c == '.';
  });
}

void require_symbol(const char* what, std::string_view name) {
  if (!is_symbol(name)) {
    fail(ErrorCode::invalid_argument,
         "{} cannot name a {}: use 1 to {} of a-z, 0-9, '_', '-' and '.'", quote(name), what,
         kLongestSymbol);
  }
}

std::string lower_case(std::string_view text) {
  static const auto& ascii = std::use_facet<std::ctype<char>>(std::locale::classic());
  std::string lower(text);
  ascii.tolower(lower.data(), lower.data() + lower.size());
  return lower;
}

bool matches_glob(const std::string& pattern, std::string_view name, bool or_parent) {
  // fnmatch would stop at a NUL, and match a tensor that the pattern does not name.
  std::string terminated(name);
  std::ranges::replace(terminated, '\0', '\x7f');
  return fnmatch(pattern.c_str(), terminated.c_str(), or_parent ? FNM_LEADING_DIR : 0) == 0;
}

std::string suggest(std::string_view unknown, std::span<const std::string> valid) {
  if (valid.empty()) return "; there are none";
  unknown = unknown.substr(0, 2 * kLongestSymbol);
  const auto nearest = std::ranges::min_element(
      valid, {}, [&](const std::string& name) { return edit_distance(unknown, name); });
  return fmt::format("; did you mean {}?", quote(*nearest));
}

}  // namespace tensorwire
