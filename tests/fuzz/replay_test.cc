// The fuzzer's targets, on their seeds, on seeded mutations of those, and on past findings.
#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "tests/fuzz/targets.h"
#include "tests/support/random_tensors.h"
#include "tests/support/support.h"

namespace tensorwire::fuzz {

namespace {

using test::RandomTensors;

void mutate(std::string& bytes, RandomTensors& random) {
  const auto below = [&](size_t end) {
    return static_cast<size_t>(random.number(0, static_cast<int64_t>(end) - 1));
  };
  if (bytes.empty()) return;
  // Headers are mostly near the start.
  const size_t at = below(below(2) == 0 ? bytes.size() : std::min<size_t>(bytes.size(), 256));
  switch (below(8)) {
    case 0:
      bytes.erase(at, 1 + below(below(2) == 0 ? 8 : bytes.size()));
      break;
    case 1:
      bytes.insert(at, bytes.substr(below(bytes.size()), 1 + below(16)));
      break;
    case 2: {
      constexpr std::array<int64_t, 6> kEdges = {0, -1, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
      const int64_t edge = kEdges[below(kEdges.size())];
      const size_t width = size_t{2} << below(3);
      std::memcpy(&bytes[at], &edge, std::min(width, bytes.size() - at));
      break;
    }
    case 3:
    case 4:
      bytes[at] = static_cast<char>(bytes[at] + random.number(-3, 3));
      break;
    default:
      bytes[at] = static_cast<char>(bytes[at] ^ (1 << below(8)));
  }
}

class Replay : public testing::TestWithParam<size_t> {};

TEST_P(Replay, SeedsAreAcceptedAndTheirMutationsAreRefusedOrSound) {
  const Target target = targets()[GetParam()];
  const std::vector<std::string> seeds = target.seeds();
  ASSERT_GE(seeds.size(), 5U);
  for (const std::string& seed : seeds) ASSERT_TRUE(target.run(seed)) << test::to_hex(seed);
  std::error_code none_kept;
  for (const auto& file :
       std::filesystem::directory_iterator("findings/" + target.name, none_kept)) {
    ASSERT_NO_THROW(target.run(test::read_file(file.path()))) << file.path();
  }
  RandomTensors random(1);
  size_t refused = 0;
  for (size_t round = 0; round < 600; ++round) {
    std::string input = seeds[round % seeds.size()];
    for (int64_t changes = random.number(1, 3); changes > 0; --changes) mutate(input, random);
    ASSERT_NO_THROW(refused += target.run(input) ? 0 : 1) << test::to_hex(input);
  }
  EXPECT_GT(refused, 100U);
}

INSTANTIATE_TEST_SUITE_P(, Replay, testing::Range(size_t{0}, targets().size()),
                         [](const auto& each) {
                           std::string name = targets()[each.param].name;
                           std::ranges::replace(name, '-', '_');
                           return name;
                         });

}  // namespace
}  // namespace tensorwire::fuzz
