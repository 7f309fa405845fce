// Everything that reads untrusted bytes, for libFuzzer and for the replay test alike.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tensorwire::fuzz {

struct Target {
  std::string name;
  /// Returns whether the input was accepted. Any exception is a finding.
  std::function<bool(std::string_view input)> run;
  /// Valid inputs to start from.
  std::function<std::vector<std::string>()> seeds;
};

/// All of the below that this build has. docs/fuzzing.md lists them.
std::vector<Target> targets();

std::vector<Target> format_targets();
std::vector<Target> codec_targets();
std::vector<Target> filter_targets();
std::vector<Target> transport_targets();
Target registry_target();
Target python_target();

}  // namespace tensorwire::fuzz
