// Registry files, and the rules in them.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

Registry load(std::string_view text) {
  const TempFolder folder;
  write_file(folder / "rules.toml", text);
  return Registry::from_file(folder / "rules.toml");
}

std::string describe(const Choice& choice) {
  std::string text = choice.name;
  for (const auto& [name, value] : choice.options) text += fmt::format(",{}={}", name, value);
  return text;
}

std::string rules_of(std::string_view file) {
  std::string text;
  const Registry registry = load(file);
  for (const Rule& rule : registry.rules()) {
    text += fmt::format("{}|{}|{}|{}|", fmt::join(rule.kinds, ","), fmt::join(rule.dtypes, ","),
                        fmt::join(rule.names, ","), rule.min_bytes);
    if (rule.codec) text += describe(*rule.codec);
    for (const Choice& filter : rule.filters) text += "|" + describe(filter);
  }
  return text;
}

std::string replaced(std::string text, std::string_view from, std::string_view to) {
  EXPECT_NE(text.find(from), std::string::npos) << from;
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// The codec and the filters that a tensor is given.
std::string route(const Registry& registry, std::string_view name, const Tensor& tensor) {
  const TensorInfo info =
      wire::list(wire::encode(message_of({{name, tensor}}), registry)).tensors[0];
  std::string text = info.codec;
  for (const std::string& filter : info.filters) text += " " + filter;
  return text;
}

constexpr const char* kClean = R"([[rule]]
kind = "dense"
dtype = ["float32"]
name = "*.Weight"
min_bytes = "64 KiB"
codec = "downcast"
filters = ["shuffle", { name = "zstd", level = 3 }]
)";

TEST(RegistryFile, ReadsEveryField) {
  EXPECT_EQ(rules_of(kClean), "dense|float32|*.Weight|65536|downcast|shuffle|zstd,level=3");
  EXPECT_EQ(rules_of(""), "");
  EXPECT_EQ(rules_of("# nothing yet"), "");
}

TEST(RegistryFile, TheExampleOfTheManualLoads) {
  std::string page = read_file("../../docs/registry.md");
  page.erase(0, page.find("```toml\n") + 8);
  page.resize(page.find("```"));
  EXPECT_EQ(rules_of(replaced(page, "./libacme.so", standard_registry().plugins()[0].library)),
            "dense,strided|float32|*.weight|65536|downcast,to=float16|shuffle|zstd,level=3"
            "string|||0||lz4");
}

TEST(RegistryFile, ActsTheSameHoweverItWasSavedOrTyped) {
  const std::string clean = rules_of(kClean);
  const std::vector<std::pair<std::string_view, std::string_view>> changes = {
      {"\n", "\r\n"},
      {"[[rule]]", "\xef\xbb\xbf[[rule]]"},
      {" = ", "\t=\t"},
      {"\n", "  # why\n\n\t"},
      {"]\n", "] \n"},
      {"\"", "'"},
      {"[[rule]]", "[Rule]"},
      {"dtype", "DType"},
      {"float32", "Float32"},
      {"\"float32\"", "\" FLOAT32 \","},
      {"[\"float32\"]", "\"float32\""},
      {"[\"float32\"]", "Float32"},
      {"[\"float32\"]", "[ float32, ] # \"bare\"\r"},
      {"\"dense\"", "[\"dense\"]"},
      {"\"*.Weight\"", "[\"*.Weight\"]"},
      {"\"downcast\"", "[{ name = \"Downcast\" }]"},
      {"zstd", "ZSTD"},
      {"level = 3", "Level = \"3\""},
      {"64 KiB", "64KiB"},
      {"64 KiB", "64 kib"},
      {"64 KiB", "64\u00a0KiB"},
      {"64 KiB", "0.0625 MiB"},
      {"64 KiB", "65.536kB"},
      {"64 KiB", "65536"},
      {"\"64 KiB\"", "64KiB"},
      {"\"64 KiB\"", "64 KiB"},
      {"\"64 KiB\"", "65536"},
      {"\"64 KiB\"", "65_536"},
  };
  for (const auto& [from, to] : changes)
    EXPECT_EQ(rules_of(replaced(kClean, from, to)), clean) << to;
  EXPECT_EQ(rules_of("[[rule]]\nfilters = lz4"), rules_of("[[rule]]\nfilters = ['lz4']"));
}

TEST(RegistryFile, AMistakeGivesFileLineAndTheNearestName) {
  struct Mistake {
    std::string_view from, to, line, words;
  };
  for (const auto& [from, to, line, words] : std::vector<Mistake>{
           {"[[rule]]", "[[rules]]", "1", "did you mean 'rule'?"},
           {"dense", "dence", "2", "did you mean 'dense'?"},
           {"dtype", "dytpe", "3", "did you mean 'dtype'?"},
           {"float32", "flaot32", "3", "did you mean 'float32'?"},
           {"float32", "fp32", "3", "did you mean 'float32'?"},
           {"\"float32\"", "\"float32\",\n\n\"bf16\"", "5", "did you mean 'bfloat16'?"},
           {"[\"float32\"]", "[]", "3", "at least one"},
           {"\"*.Weight\"", "7", "4", "text in quotes"},
           {"\"*.Weight\"", "[ab]", "4", "not valid TOML"},
           {"name = \"*.Weight\"", "Kind = \"dense\"", "2", "twice"},
           {"name = \"*.Weight\"", "plugins = []", "4", "above the first"},
           {"min_bytes", "min-bytes", "5", "did you mean 'min_bytes'?"},
           {"64 KiB", "64 K", "5", "KiB"},
           {"64 KiB", "65.536", "5", "whole number"},
           {"64 KiB", "65,536", "5", "whole number"},
           {"\"64 KiB\"", "65,536", "5", "not valid TOML"},
           {"\"64 KiB\"", "-1", "5", "whole number"},
           {"downcast", "down_cast", "6", "did you mean 'downcast'?"},
           {"shuffle", "shufle", "7", "did you mean 'shuffle'?"},
           {"level", "lvl", "7", "did you mean 'level'?"},
           {"level = 3", "level = 99", "7", "from -100 to 22, not '99'"},
           {"level = 3", "level = [3]", "7", "text, a number or a boolean"},
           {"name = \"zstd\", ", "", "7", "needs a name"},
           {"shuffle", "\\u001b[2J", "7", "\\x1b[2j"},
       }) {
    EXPECT_ERROR(load(replaced(kClean, from, to)), registry_file,
                 fmt::format("rules.toml:{}: ", line), words)
        << to;
  }
}

TEST(RegistryFile, RefusesACodecWithWhatItDoesNotClaim) {
  EXPECT_ERROR(load(replaced(kClean, "dense", "sparse_coo")), registry_file,
               "rules.toml:1: ", "codec 'downcast' does not claim kind 'sparse_coo'");
  EXPECT_ERROR(load(replaced(kClean, "\"float32\"", "'float32', 'int8'")), registry_file,
               "rules.toml:1: ", "codec 'downcast' does not claim dtype 'int8'");
  EXPECT_ERROR(load("[[rule]]\ndtype = 'string'\ncodec = 'dense'"), registry_file, "'string'");
}

TEST(RegistryFile, RefusesRulesThatCannotWork) {
  EXPECT_ERROR(load("[[rule]]\nmin_bytes = 9\nmax_bytes = 8"), registry_file, "above max_bytes");
  EXPECT_ERROR(load("[[rule]]\nfilters = [lz4, lz4, lz4, lz4, lz4, lz4, lz4, lz4, lz4]"),
               registry_file, "at most 8");
}

TEST(RegistryFile, DeeplyDottedKeysAreRefusedAndOtherDotsAreNot) {
  std::string key;
  for (int part = 0; part < 200000; ++part) key += part % 2 == 0 ? "a." : "'=' . ";
  for (const std::string& line : {key + "b = 1", "[" + key + "b]", R"(x = {y = """"""", )" + key}) {
    EXPECT_ERROR(load("# it's\n" + line), registry_file, "rules.toml:2: ", "too many dots");
  }
  const std::string dots(20, '.');
  const std::string names = fmt::format(R"(['{0}\', "\"{0}", '''a'{0}''''] # {0})", dots);
  EXPECT_EQ(load("[[rule]]\nname = " + names).rules().at(0).names,
            (std::vector{dots + "\\", '"' + dots, "a'" + dots + "'"}));
}

TEST(RegistryFile, AMissingFileIsNamed) {
  const TempFolder folder;
  EXPECT_ERROR(Registry::from_file(folder / "absent.toml"), not_found, "absent.toml");
}

TEST(Rules, TheFirstMatchWins) {
  const Registry registry = load(R"(
    [[rule]]
    name = ["keep.*", "*.bia[s]"]
    [[rule]]
    min_bytes = 40
    max_bytes = 80
    codec = "downcast"
    [[rule]]
    kind = ["dense", "string"]
    filters = "lz4")");
  EXPECT_EQ(route(registry, "keep.a.b", iota<float>({10})), "dense");
  EXPECT_EQ(route(registry, "a.bias", iota<float>({10})), "dense");
  EXPECT_EQ(route(registry, "Keep.a", iota<float>({10})), "downcast");
  EXPECT_EQ(route(registry, std::string_view("a.bias\0x", 8), iota<float>({20})), "downcast");
  EXPECT_EQ(route(registry, "a", iota<float>({9})), "dense lz4");
  EXPECT_EQ(route(registry, "a", iota<float>({21})), "dense lz4");
  EXPECT_EQ(route(registry, "a", iota<int32_t>({10})), "dense lz4");
  EXPECT_EQ(route(registry, "a", Tensor::strings(std::vector<std::string>{"text"}, {1})),
            "string lz4");
  EXPECT_EQ(route(registry, "a", iota<int32_t>({4, 4}).transpose()), "strided");
}

}  // namespace
}  // namespace tensorwire::test
