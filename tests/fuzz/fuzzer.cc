// Usage: tensorwire_fuzz TARGET FOLDER [libFuzzer's flags], which puts seeds in FOLDER and fuzzes
// from there; or tensorwire_fuzz TARGET FILE, to replay a finding. Alone, it lists the targets.
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "tests/fuzz/targets.h"
#include "tests/support/support.h"

namespace {

tw::fuzz::Target target;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::vector<tw::fuzz::Target> all = tw::fuzz::targets();
  const std::span arguments(*argv, static_cast<size_t>(*argc));
  const auto found = arguments.size() < 3
                         ? all.end()
                         : std::ranges::find(all, arguments[1], &tw::fuzz::Target::name);
  if (found == all.end()) {
    for (const tw::fuzz::Target& each : all) fmt::print("{}\n", each.name);
    std::exit(arguments.size() == 1 ? 0 : 2);
  }
  target = *found;
  // This also loads each library, whose coverage libFuzzer must know of before it starts.
  const std::vector<std::string> seeds = target.seeds();
  if (const std::filesystem::path folder = arguments[2]; is_directory(folder)) {
    for (size_t index = 0; const std::string& seed : seeds) {
      tw::test::write_file(folder / fmt::format("seed-{}", index++), seed);
    }
  }
  // libFuzzer would take the target's name for a folder.
  arguments[1] = arguments[0];
  ++*argv;
  --*argc;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  target.run({reinterpret_cast<const char*>(data), size});
  return 0;
}
