#include <tensorwire/conformance_gtest.h>

#include <set>

#include "tests/plugins/test_plugins.h"
#include "tests/support/support.h"

extern "C" const tw_plugin* tensorwire_plugin_linked_planar(uint32_t host_abi_version);

namespace tensorwire::test {
namespace {

using conformance::Report;
using conformance::Result;
using conformance::Verdict;
using namespace std::chrono_literals;
using Names = std::set<std::string>;

TENSORWIRE_CONFORMANCE_TESTS(Planar, {.entry = tensorwire_plugin_linked_planar}, {.rounds = 16});

Names with_verdict(const Report& report, Verdict verdict, std::string Result::* field) {
  Names names;
  for (const Result& result : report.results) {
    if (result.verdict == verdict) names.insert(result.*field);
  }
  return names;
}

testing::AssertionResult says(const Report& report, std::string_view words) {
  return testing::AssertionResult(report.text().find(words) != std::string::npos) << report.text();
}

Report run_broken_codec(const std::string& name, conformance::Options options) {
  options.only = {name};
  return conformance::run({test_plugin("broken_codecs")}, options);
}

TEST(Conformance, EveryShippedPluginPassesOnEveryBackend) {
  const Report report = conformance::run({}, {.rounds = 16});
  EXPECT_TRUE(report.passed()) << report.text();
  Names backends = {"abi"};
  for (const Format& format : formats()) {
    if (format.family == Format::Family::native) backends.emplace(format.name);
  }
  EXPECT_EQ(with_verdict(report, Verdict::passed, &Result::backend), backends);
  const Names subjects = with_verdict(report, Verdict::passed, &Result::subject);
  for (const PluginInfo& info : standard_registry().plugins()) {
    EXPECT_TRUE(subjects.contains(info.name)) << info.name;
  }
}

TEST(Conformance, TheBrokenPluginsAreSoundButForTheirFaults) {
  const Report codecs = conformance::run({test_plugin("broken_codecs")},
                                         {.rounds = 8, .only = {"codec.sound", "lossy.sound"}});
  EXPECT_TRUE(codecs.passed()) << codecs.text();
  const Report filters = conformance::run({test_plugin("broken_filters")},
                                          {.rounds = 8, .only = {"filter.sound", "delta.sound"}});
  EXPECT_TRUE(filters.passed()) << filters.text();
}

TEST(Conformance, EachCheckCatchesItsBrokenPlugins) {
  Names caught = {"load"};  // See the next test.
  for (const std::string& library : {test_plugin("broken_codecs"), test_plugin("broken_filters")}) {
    const Registry registry = Registry::Builder().add_plugin(library).build();
    for (const PluginInfo& info : registry.plugins()) {
      const std::string fault = info.name.substr(info.name.find('.') + 1);
      if (fault == "sound" || fault == "round_trip.hang") continue;
      const std::string check = fault.substr(0, fault.find('.'));
      const Report report =
          conformance::run({library}, {.rounds = 16, .checks = {check}, .only = {info.name}});
      EXPECT_EQ(with_verdict(report, Verdict::failed, &Result::check), Names{check}) << info.name;
      caught.insert(check);
    }
  }
  const std::vector<std::string> all = conformance::check_names();
  EXPECT_EQ(caught, Names(all.begin(), all.end()));
}

TEST(Conformance, ALibraryThatCannotLoadFailsTheFirstCheck) {
  for (const auto& [name, words] : {std::pair{"crashes", "signal 6"},
                                    {"hangs", "hung"},
                                    {"duplicate", "duplicate"},
                                    {"absent", "No such file"}}) {
    const Report report = conformance::run(
        {test_plugin(name)}, {.timeout = std::string_view(name) == "hangs" ? 300ms : 10s});
    EXPECT_EQ(with_verdict(report, Verdict::failed, &Result::check), Names{"load"});
    EXPECT_TRUE(says(report, words));
  }
}

TEST(Conformance, TheRunGoesOnAfterACrashOrAHang) {
  const Report report = conformance::run(
      {test_plugin("broken_codecs")},
      {.rounds = 2,
       .checks = {"scalars", "empty"},
       .only = {"codec.round_trip.crash", "codec.round_trip.exit", "codec.verbatim"}});
  EXPECT_EQ(report.count(Verdict::failed), 2 * 2 * 3U);
  EXPECT_TRUE(with_verdict(report, Verdict::passed, &Result::subject).contains("codec.verbatim"));
  EXPECT_TRUE(says(report, "dense uint32 () ["));
  EXPECT_TRUE(says(report, "it crashed with signal 6"));
  EXPECT_TRUE(says(report, "it exited with status 0, and printed: giving up"));

  const Report hung =
      run_broken_codec("codec.round_trip.hang", {.timeout = 1s, .checks = {"empty"}});
  EXPECT_EQ(hung.count(Verdict::failed), 3U);
  EXPECT_TRUE(says(hung, "it hung for 1000 ms"));
}

TEST(Conformance, ASeedRepeatsAFailureWhicheverChecksRun) {
  const auto failure = [](uint64_t seed, std::vector<std::string> checks) {
    const Report report = run_broken_codec(
        "codec.round_trip", {.seed = seed, .rounds = 16, .checks = std::move(checks)});
    EXPECT_TRUE(says(report, "--only codec.round_trip --check split --seed " +
                                 std::to_string(seed) + " --rounds 16"));
    return report.results.back().detail;
  };
  EXPECT_EQ(failure(5, {"split"}), failure(5, {"claims", "empty", "split"}));
  EXPECT_NE(failure(5, {"split"}), failure(6, {"split"}));
}

TEST(Conformance, TestsTheOptionsOfARegistryFile) {
  const TempFolder folder;
  write_file(folder / "r.toml", R"(
    [[rule]]
    codec = { name = "downcast", to = "float16" }
    filters = [{ name = "lz4", level = 4 }, { name = "lz4", level = 4 }])");
  const Report report =
      conformance::run({.registry_file = folder / "r.toml"},
                       {.rounds = 16, .checks = {"round_trip"}, .only = {"downcast", "lz4"}});
  EXPECT_TRUE(report.passed()) << report.text();
  EXPECT_EQ(with_verdict(report, Verdict::passed, &Result::subject),
            (Names{folder / "r.toml", "downcast", "downcast(to=float16)", "lz4", "lz4(level=4)"}));
}

TEST(Conformance, ANewBuildStandsInForAnInstalledPlugin) {
  const TempFolder folder;
  const std::filesystem::path installed = standard_registry().plugins()[0].library;
  const std::string copy = folder / installed.filename().string();
  std::filesystem::copy_file(installed, copy);
  const Report report = conformance::run({copy}, {.checks = {"scalars"}});
  EXPECT_EQ(report.count(Verdict::passed), 4U) << report.text();
}

TEST(Conformance, RefusesUnknownNames) {
  EXPECT_ERROR(conformance::run({}, {.checks = {"leak"}}), invalid_argument, "'leaks'?");
  EXPECT_ERROR(conformance::run({}, {.only = {"zsdt"}}), invalid_argument, "'zstd'?");
}

TEST(Conformance, RefusesATimeoutThatNoPluginCouldMeet) {
  EXPECT_ERROR(conformance::run({}, {.timeout = 0s}), invalid_argument, "timeout");
}

}  // namespace
}  // namespace tensorwire::test
