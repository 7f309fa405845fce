// Each allocation of a call fails in turn: alone, and then with all that follow it.
#include <fmt/core.h>
#include <malloc.h>
#include <pthread.h>

#include <filesystem>
#include <list>

#include "tests/faults/failing_allocator.h"
#include "tests/frozen/samples.h"
#include "tests/support/child.h"
#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

size_t open_descriptors() {
  return static_cast<size_t>(
      std::ranges::distance(std::filesystem::directory_iterator("/proc/self/fd")));
}

// Under a sanitizer this stays the same, and its own check at exit finds leaks.
size_t heap_in_use() {
  release_idle_memory();
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

struct Call {
  std::function<void()> run;
  /// Checks the result of a run that returned, and puts everything back as it was before it.
  std::function<void()> check;
  std::function<void()> check_after_failure = [] {};
  /// Only the calls of formats.h turn a container's `std::bad_alloc` into an `Error`.
  bool may_throw_bad_alloc = false;
};

// Returns whether an allocation failed.
bool fail_once(const Call& call, int64_t allowed, bool for_good) {
  std::exception_ptr thrown;
  start_failing(allowed, for_good);
  try {
    call.run();
  } catch (...) {
    thrown = std::current_exception();
  }
  const bool failed = stop_failing();
  if (thrown) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::out_of_memory) << error.what();
    } catch (const std::bad_alloc&) {
      // With no memory at all, there is none for the message of an `Error` either.
      EXPECT_TRUE(for_good || call.may_throw_bad_alloc);
    }
    call.check_after_failure();
    call.run();
  }
  call.check();
  return failed;
}

// A new thread has no tables to reuse, so it makes every allocation, and frees them when it ends.
// `std::thread` would move a block out of this thread's malloc cache, and so hide a small leak.
template <class Work>
void on_new_thread(Work work) {
  const auto run = [](void* given) -> void* {
    EXPECT_NO_THROW((*static_cast<Work*>(given))());
    return nullptr;
  };
  pthread_t thread{};
  ASSERT_EQ(pthread_create(&thread, nullptr, run, &work), 0);
  pthread_join(thread, nullptr);
}

// The heap also grows as caches fill, but only a leak makes it grow every time.
template <class Work>
bool leaks(Work work) {
  for (int round = 0; round < 12; ++round) {
    const size_t before = heap_in_use();
    on_new_thread(work);
    if (heap_in_use() <= before || testing::Test::HasFailure()) return false;
  }
  return true;
}

#ifndef TENSORWIRE_TEST_SANITIZED
TEST(LeakCheck, SeesAFewBytes) {
  std::list<int> kept;
  EXPECT_TRUE(leaks([&] { kept.push_back(0); }));
}
#endif

void fail_each_allocation(std::string_view what, const Call& call) {
  on_new_thread([&] { fail_once(call, INT64_MAX, false); });
  const size_t descriptors = open_descriptors();
  size_t failures = 0;
  for (const bool for_good : {false, true}) {
    bool failed = true;
    for (int64_t allowed = 0; failed; ++allowed) {
      EXPECT_FALSE(leaks([&] { failed = fail_once(call, allowed, for_good); }));
      ASSERT_FALSE(testing::Test::HasFailure())
          << what << ": allocation " << allowed << (for_good ? " and those after it" : "");
      failures += failed ? 1 : 0;
    }
  }
  EXPECT_EQ(open_descriptors(), descriptors);
  EXPECT_GT(failures, 0U);
  fmt::print("{} failed allocations survived: {}\n", failures, what);
}

// With as much as the format holds of kinds, filters and a base.
frozen::Sample sample_for(const Format& format) {
  const Tensor values = iota<float>({12, 10});
  if (format.family != Format::Family::native) {
    frozen::Sample sample{"plain", message_of({{"0", values.transpose()}})};
    if (format.family == Format::Family::named) sample.message.add("1", iota<int64_t>({3}));
    if (format.name == "npz") sample.message.add("2", Tensor::strings({"a", "é"}, {2}));
    if (format.name == "safetensors") sample.message.metadata()["é"] = "a value that is not short";
    return sample;
  }
  frozen::Sample sample{"kinds", frozen::kinds(), {}, true, message_of({{"delta", values}})};
  sample.message.add("delta", values.clone());
  for (const char* name : {"zstd", "lz4", "float"}) {
    sample.message.add(name, values.clone());
    sample.rules.push_back({.names = {name}, .filters = {{"shuffle"}, {name}}});
  }
  sample.message.add("downcast", iota<float>({5}));
  sample.rules.push_back({.names = {"downcast"}, .codec = Choice{"downcast"}});
  return sample;
}

class Allocation : public testing::TestWithParam<const char*> {
 protected:
  std::string label(const char* call) const { return fmt::format("{} {}", call, format.name); }

  const Format& format = format_named(GetParam());
  const frozen::Sample sample = sample_for(format);
  const Registry registry = frozen::registry_for(sample);
  const EncodeOptions encoding{.compress = format.name == "npz",
                               .base = sample.base ? &*sample.base : nullptr};
  const DecodeOptions decoding{.base = encoding.base};
  const TempFolder folder;
  const std::string path = folder / "file";
};

TEST_P(Allocation, Encode) {
  const std::string expected = encode(format, sample.message, registry, encoding).copy_to_string();
  BufferChain bytes;
  fail_each_allocation(
      label("encode"),
      {[&] { bytes = encode(format, sample.message, registry, encoding); },
       [&] { EXPECT_TRUE(std::exchange(bytes, {}).copy_to_string() == expected); }});
}

TEST_P(Allocation, Decode) {
  const BufferChain bytes =
      sliced(encode(format, sample.message, registry, encoding).flatten(), 99);
  Message back;
  fail_each_allocation(label("decode"),
                       {[&] { back = decode(format, bytes, registry, decoding); },
                        [&] { EXPECT_TRUE(same(std::exchange(back, {}), sample.message)); }});
}

class FileAllocation : public Allocation {};

TEST_P(FileAllocation, Save) {
  save(format, path, sample.message, registry, encoding);
  const std::string expected = read_file(path);
  const auto expect_only = [&](const std::string& content) {
    EXPECT_TRUE(read_file(path) == content);
    EXPECT_EQ(folder.names().size(), 1U);
  };
  fail_each_allocation(label("save"),
                       {[&] { save(format, path, sample.message, registry, encoding); },
                        [&] {
                          expect_only(expected);
                          write_file(path, "old");
                        },
                        [&] { expect_only("old"); }});
}

TEST_P(FileAllocation, Load) {
  save(format, path, sample.message, registry, encoding);
  Message back;
  fail_each_allocation(label("load"),
                       {[&] { back = load(format, path, registry, decoding); },
                        [&] { EXPECT_TRUE(same(std::exchange(back, {}), sample.message)); }});
}

INSTANTIATE_TEST_SUITE_P(, Allocation,
                         testing::Values("wire", "protobuf", "iobuf", "safetensors", "npy", "npz",
                                         "torch-rpc", "tf-tensor", "tf-response", "paddle"));
INSTANTIATE_TEST_SUITE_P(, FileAllocation,
                         testing::Values("wire", "protobuf", "safetensors", "npy", "npz"));

TEST(AllocationElsewhere, InLargeJobsOnSeveralThreads) {
  set_thread_count(3);
  const Message message = message_of({{"a", iota<int32_t>({600000})}});
  const Format& format = format_named("wire");
  Message back;
  const auto round_trip = [&] {
    back = decode(format, encode(format, message, standard_registry(), {.compress = true}),
                  standard_registry());
  };
  fail_each_allocation("a large round trip",
                       {round_trip, [&] { EXPECT_TRUE(same(std::exchange(back, {}), message)); }});
  set_thread_count(0);
}

TEST(AllocationElsewhere, InAFileWriter) {
  const TempFolder folder;
  const std::string path = folder / "a.tw";
  const Message message = message_of({{"a", iota<float>({3})}, {"b", iota<float>({70000})}});
  const auto write = [&] {
    wire::FileWriter writer(path, standard_registry());
    for (const auto& [name, tensor] : message) writer.add(name, tensor);
    writer.finish();
  };
  const auto check = [&] {
    EXPECT_TRUE(same(load(path, standard_registry()), message));
    std::filesystem::remove(path);
  };
  fail_each_allocation("FileWriter",
                       {write, check, [&] { EXPECT_TRUE(folder.names().empty()); }, true});
}

TEST(AllocationElsewhere, InAFileReaderWhichCanThenBeAskedAgain) {
  const TempFolder folder;
  const Message message = frozen::kinds();
  save(folder / "a.tw", message, standard_registry());
  std::optional<wire::FileReader> reader;
  Message back;
  const auto read = [&] {
    if (!reader) reader.emplace(folder / "a.tw", standard_registry());
    back = reader->read_all();
  };
  const auto check = [&] {
    EXPECT_TRUE(same(std::exchange(back, {}), message));
    reader.reset();
  };
  fail_each_allocation("FileReader", {read, check, [] {}, true});
}

TEST(AllocationElsewhere, InAPatchWhichThenLeavesItsTargetsUnchanged) {
  const Message old = message_of({{"a", iota<float>({500})}, {"b", iota<int16_t>({500})}});
  Message next;
  Message live;
  for (const auto& [name, tensor] : old) {
    next.add(name, tensor.clone());
    next.at(name).bytes().mutable_data()[40] ^= std::byte{1};
    live.add(name, tensor.clone());
  }
  const BufferChain delta = wire::encode(next, standard_registry(), {.base = &old});
  const Format& format = format_named("wire");
  fail_each_allocation(
      "a patch in place",
      {[&] { decode(format, delta, standard_registry(), {.into = &live, .base = &live}); },
       [&] {
         EXPECT_TRUE(same(live, next));
         for (const auto& [name, tensor] : old) live.at(name).copy_from(tensor);
       },
       [&] { EXPECT_TRUE(same(live, old)); }});
}

}  // namespace
}  // namespace tensorwire::test
