#include "tests/fuzz/targets.h"

#include <hwy/targets.h>

#include <array>

namespace tensorwire::fuzz {
namespace {

// An input's length picks the kernels that read it, so that one machine covers those of others.
void choose_kernels(size_t length) {
  static const int64_t supported = hwy::SupportedTargets();
  constexpr std::array<int64_t, 3> kWithheld = {0, HWY_AVX2 - 1, (2 * HWY_AVX2) - 1};
  hwy::SetSupportedTargetsForTest(supported & ~kWithheld[length % kWithheld.size()]);
}

}  // namespace

std::vector<Target> targets() {
  std::vector<Target> all = format_targets();
  const auto add = [&](const std::vector<Target>& more) {
    all.insert(all.end(), more.begin(), more.end());
  };
  add({registry_target()});
  add(codec_targets());
  add(filter_targets());
#ifdef TENSORWIRE_FUZZ_TRANSPORT
  add(transport_targets());
#endif
#ifdef TENSORWIRE_FUZZ_PYTHON
  add({python_target()});
#endif
  for (Target& target : all) {
    target.run = [run = std::move(target.run)](std::string_view input) {
      choose_kernels(input.size());
      return run(input);
    };
  }
  return all;
}

}  // namespace tensorwire::fuzz
