// Raising errors with formatted messages.
#pragma once

#include <fmt/core.h>
#include <tensorwire/error.h>

#include <string>
#include <string_view>
#include <utility>

namespace tensorwire {

[[noreturn]] TENSORWIRE_API void fail_formatted(ErrorCode code, fmt::string_view format,
                                                fmt::format_args arguments);

template <class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ErrorCode code,
                                                 fmt::format_string<const Args&...> format,
                                                 const Args&... arguments) {
#if FMT_VERSION >= 100000
  fail_formatted(code, format.get(), fmt::make_format_args(arguments...));
#else
  fail_formatted(code, format, fmt::make_format_args(arguments...));
#endif
}

/// Reports the failure `number`, an `errno`, as "cannot `action` 'subject': reason".
[[noreturn]] TENSORWIRE_API void fail_system(int number, std::string_view action,
                                             std::string_view subject);

/// Outside text for a message: printable, in quotes, and cut if it is very long.
TENSORWIRE_API std::string quote(std::string_view text);

/// Runs `work`, and puts "`what` 'name': " before the message of an error from it.
template <class Work>
decltype(auto) naming(const char* what, std::string_view name, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (const Error& error) {
    throw error.within(std::string(what) + " " + quote(name));
  }
}

}  // namespace tensorwire
