// A save that is killed, with and without files that have no name.
#include <fmt/core.h>
#include <sys/prctl.h>

#include <array>
#include <chrono>
#include <csignal>
#include <filesystem>
#include <random>
#include <thread>

#include "core/file.h"
#include "tests/faults/savers.h"
#include "tests/support/child.h"

namespace tensorwire::test {
namespace {

class Kill : public SaverTest {
 protected:
  // Saves `first` and `second` in turn, and is killed `delay` after it has begun.
  void kill_while_saving(const Message& first, const Message& second, bool named,
                         std::chrono::nanoseconds delay) const {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const Descriptor begun(ends[0]);
    const pid_t child = start_child([&] {
      system_faults.no_unnamed_files = named;
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      close(ends[1]);
      for (size_t round = 0;; ++round) write(path, round % 2 == 0 ? first : second);
    });
    close(ends[1]);
    char nothing = 0;
    EXPECT_EQ(::read(begun.get(), &nothing, 1), 0);
    std::this_thread::sleep_for(delay);
    kill(child, SIGKILL);
    EXPECT_EQ(wait_for(child), -SIGKILL);
  }
};

TEST_P(Kill, AtAnyMomentLeavesTheOldFileOrTheNew) {
  constexpr size_t kKills = 40;
  const std::array messages = {message_of({{"0", large.at("0").flip(0).clone()}}), large};
  write(path, messages[0]);
  const auto start = std::chrono::steady_clock::now();
  write(path, messages[1]);
  const auto one_save = std::chrono::steady_clock::now() - start;

  std::mt19937 random(10);
  size_t held = 1;
  size_t replaced = 0;
  size_t littered = 0;
  for (size_t round = 0; round < kKills; ++round) {
    kill_while_saving(messages.at(1 - held), messages.at(held), round % 2 == 0,
                      one_save * static_cast<int>(random() % 200) / 100);
    const Message found = read(path);
    if (!same(found, messages.at(held))) {
      held = 1 - held;
      ++replaced;
    }
    ASSERT_TRUE(same(found, messages.at(held))) << round;
    ASSERT_LE(folder.names().size(), 2U) << round;
    littered += folder.names().size() - 1;
  }
  write(path, small);
  expect_only(small);
  fmt::print(
      "{} kills of {} survived: {} left the old file and {} the new; after {}, one "
      "temporary file awaited the next save\n",
      kKills, GetParam().label, kKills - replaced, replaced, littered);
}

TEST_P(Kill, JustBeforeTheRenameLeavesOneFileThatTheNextSaveRemoves) {
  for (const bool named : {false, false, true, true, false}) {
    const pid_t child = start_child([&] {
      system_faults = {.no_unnamed_files = named, .killed_before_rename = true};
      write(path, large);
    });
    EXPECT_EQ(wait_for(child), -SIGKILL);
    EXPECT_TRUE(same(read(path), small));
    EXPECT_EQ(folder.names().size(), 2U);
  }
  const std::string other = folder / (std::string("other_") + GetParam().file);
  write(other, small);
  std::filesystem::remove(other);
  expect_only(small);
}

INSTANTIATE_TEST_SUITE_P(, Kill, testing::ValuesIn(savers()), testing::PrintToStringParamName());

TEST(TemporaryFiles, OfLiveWritersAreLeftAlone) {
  constexpr int kWriters = 4;
  const TempFolder folder;
  std::vector<pid_t> children;
  children.reserve(kWriters);
  for (int writer = 0; writer < kWriters; ++writer) {
    children.push_back(start_child([&] {
      system_faults.no_unnamed_files = writer != 0;
      const std::string path = folder / fmt::format("{}.tw", writer);
      for (int round = 0; round < 50; ++round) {
        const Message message = message_of({{"t", vector_of<int32_t>({writer, round})}});
        save(path, message, standard_registry());
        ASSERT_TRUE(same(load(path, standard_registry()), message));
      }
    }));
  }
  for (const pid_t child : children) EXPECT_EQ(wait_for(child), 0);
  EXPECT_EQ(folder.names().size(), kWriters);
}

TEST(TemporaryFiles, OneThatWasRemovedIsNotMistakenForItsSuccessor) {
  const TempFolder folder;
  in_child([&] {
    system_faults.no_unnamed_files = true;
    wire::FileWriter first(folder / "first.tw", standard_registry());
    std::filesystem::remove(folder / folder.names().at(0));
    wire::FileWriter second(folder / "second.tw", standard_registry());
    EXPECT_ERROR(first.finish(), io, "first.tw", "was removed");
    second.finish();
  });
  EXPECT_EQ(folder.names(), std::vector<std::string>{"second.tw"});
}

}  // namespace
}  // namespace tensorwire::test
