#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "tests/fuzz/findings.h"
#include "tests/fuzz/formats.h"
#include "tests/fuzz/targets.h"
#include "tests/support/support.h"

namespace tensorwire::fuzz {
namespace {

using test::standard_registry;

bool read_registry(std::string_view input) {
  // With no slash, written or escaped, the file can name no library outside its own empty folder.
  const auto holds = [&](const char* text) { return input.find(text) != std::string_view::npos; };
  if (std::ranges::any_of(std::array{"/", "\\u", "\\U", "\\x"}, holds)) return false;
  static const test::TempFolder folder;
  static const Message message = new_base();
  const std::string path = folder / "tensorwire.toml";
  test::write_file(path, input);
  const auto registry = unless_refused([&] { return Registry::from_file(path); });
  if (!registry) return false;
  if (const auto bytes = unless_refused([&] { return wire::encode(message, *registry); })) {
    wire::decode(*bytes, standard_registry());
  }
  return true;
}

std::vector<std::string> registry_seeds() {
  std::vector<std::string> seeds = {"plugins = []\n", R"([[rule]]  # the first match wins
kind = "dense"
dtype = ["bfloat16", "float32"]
name = "w[a-z]*"
min_bytes = "0.5 KiB"
max_bytes = 1_000_000
filters = ["shuffle", { name = "zstd", level = 3 }]
)"};
  for (const PluginInfo& plugin : standard_registry().plugins()) {
    seeds.push_back(fmt::format("[[rule]]\n{} = {{ name = '{}' }}\n",
                                plugin.role == PluginInfo::Role::codec ? "codec" : "filters",
                                plugin.name));
  }
  return seeds;
}

}  // namespace

Target registry_target() { return {"registry", read_registry, registry_seeds}; }

}  // namespace tensorwire::fuzz
