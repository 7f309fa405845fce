#pragma once

#include <tensorwire/export.h>

#include <span>
#include <string>
#include <string_view>

namespace tensorwire {

/// The metadata key of a Python tree's structure and plain values: see docs/python-trees.md.
inline constexpr std::string_view kTreeKey = "tensorwire.tree";

/// Whether `name` can name a kind, dtype, codec or filter: 1 to 64 of a-z, 0-9, "_", "-" and ".".
TENSORWIRE_API bool is_symbol(std::string_view name);

/// Refuses a `name` that is no symbol, as the name of a `what`.
TENSORWIRE_API void require_symbol(const char* what, std::string_view name);

/// With A-Z in lower case, whatever the locale.
std::string lower_case(std::string_view text);

/// Whether `name`, which may be any bytes, matches a shell pattern. With `or_parent`, the part of
/// it before any "/" may match instead.
TENSORWIRE_API bool matches_glob(const std::string& pattern, std::string_view name,
                                 bool or_parent = false);

/// The end of a message about an unknown name, such as "; did you mean 'float32'?".
TENSORWIRE_API std::string suggest(std::string_view unknown, std::span<const std::string> valid);

}  // namespace tensorwire
