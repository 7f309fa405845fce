#pragma once

#include <tensorwire/plugin.h>

#include <array>
#include <cstring>
#include <string_view>

#include "core/fail.h"

namespace tensorwire {

/// The buffer that a plugin describes a failure in.
class PluginError : public tw_error {
 public:
  PluginError() : tw_error{sizeof(tw_error), sizeof buffer_, nullptr} {
    buffer_[0] = '\0';
    text = buffer_.data();
  }
  PluginError(const PluginError&) = delete;
  PluginError& operator=(const PluginError&) = delete;

  /// Reports `status` from the `what` named `name`.
  [[noreturn]] void raise(tw_status status, const char* what, std::string_view name) const {
    const std::string_view reason(buffer_.data(), strnlen(buffer_.data(), buffer_.size()));
    fail(code_of(status), "{} {}: {}", what, quote(name),
         reason.empty() ? fmt::format("failed with status {}", status) : printable(reason));
  }

 private:
  static ErrorCode code_of(tw_status status) {
    switch (status) {
      case TW_INVALID_ARGUMENT:
        return ErrorCode::invalid_argument;
      case TW_UNSUPPORTED:
        return ErrorCode::unsupported;
      case TW_BAD_DATA:
        return ErrorCode::bad_data;
      case TW_WRONG_BASE:
        return ErrorCode::wrong_base;
      case TW_OUT_OF_MEMORY:
        return ErrorCode::out_of_memory;
      default:
        return ErrorCode::plugin;
    }
  }

  std::array<char, 512> buffer_;
};

}  // namespace tensorwire
