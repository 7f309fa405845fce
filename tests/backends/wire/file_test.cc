#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tests/support/random_tensors.h"
#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

using Names = std::vector<std::string>;

class WireFile : public testing::Test {
 protected:
  static void write(const std::string& to, const Message& message) {
    wire::FileWriter writer(to, standard_registry());
    for (const auto& [name, tensor] : message) writer.add(name, tensor);
    writer.set_payload(message.payload());
    writer.metadata() = message.metadata();
    writer.finish();
  }
  wire::FileReader open() const { return {path, standard_registry()}; }

  const TempFolder folder;
  const std::string path = folder / "model.tw";
  const Message small = message_of({{"t", iota<float>({4})}});
  const Message large = message_of({{"t", iota<float>({2000000})}});
};

TEST_F(WireFile, RandomMessagesComeBackWholeAndByName) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    RandomTensors random(seed);
    Message message = random.message();
    message.add("large", random.view(DType::float32, {300, 301}));
    message.add("after", random.tensor());
    write(path, message);
    const wire::FileReader reader = open();
    ASSERT_TRUE(same(reader.read_all(), message)) << seed;
    for (const auto& [name, tensor] : message) ASSERT_TRUE(same(reader.read(name), tensor)) << seed;
    ASSERT_TRUE(same(wire::decode(Buffer::copy(read_file(path)), standard_registry()), message));
  }
}

TEST_F(WireFile, ListsWithoutReadingAndReadsOnlyWhatIsAsked) {
  Message message =
      message_of({{"a", iota<int16_t>({2, 3})}, {"b", large.at("t")}, {"tied", large.at("t")}});
  message.set_payload("abc");
  message.metadata()["k"] = "v";
  write(path, message);
  std::string bytes = read_file(path);
  bytes[bytes.size() / 2] ^= 1;
  write_file(path, bytes);

  const wire::FileReader reader = open();
  const Listing& listing = reader.listing();
  EXPECT_TRUE(listing.has_checksums);
  EXPECT_EQ(listing.payload_size, 3U);
  EXPECT_EQ(listing.metadata, message.metadata());
  ASSERT_EQ(listing.tensors.size(), 3U);
  const TensorInfo& a = listing.tensors[0];
  EXPECT_EQ((Names{a.name, a.kind, a.dtype, a.codec}), (Names{"a", "dense", "int16", "dense"}));
  EXPECT_EQ(Dims(a.shape), Dims({2, 3}));
  EXPECT_EQ(a.stored_size, 12U);
  EXPECT_EQ(listing.tensors[2].shares_with, "b");
  EXPECT_EQ(listing.tensors[2].stored_size, 0U);

  EXPECT_TRUE(same(reader.read("a"), message.at("a")));
  for (int attempt = 0; attempt < 2; ++attempt)
    EXPECT_ERROR(reader.read("tied"), checksum_mismatch, "model.tw", "'b'");
  EXPECT_ERROR(reader.verify(), checksum_mismatch, "model.tw", "'b'");
  EXPECT_ERROR(reader.read("c"), not_found, "model.tw", "'c'");
}

TEST_F(WireFile, OneBufferCanBeRefilledBetweenAdds) {
  for (const int64_t count : {4, 400000}) {
    const Tensor scratch = Tensor::zeros(DType::int32, {count});
    wire::FileWriter writer(path, standard_registry());
    for (int32_t step = 0; step < 3; ++step) {
      scratch.mutable_values<int32_t>().back() = step;
      writer.add(std::to_string(step), scratch);
    }
    writer.finish();
    for (int32_t step = 0; step < 3; ++step)
      EXPECT_EQ(open().read(std::to_string(step)).at<int32_t>({count - 1}), step);
  }
}

TEST_F(WireFile, AFreedAddressThatComesBackIsNotTied) {
  wire::FileWriter writer(path, standard_registry());
  for (const char* name : {"a", "b", "c"}) writer.add(name, Tensor::zeros(DType::int32, {100000}));
  EXPECT_ERROR(writer.add("a", small.at("t")), invalid_argument, "'a'");
  writer.finish();
  EXPECT_ERROR(writer.finish(), closed, "finished");
  const wire::FileReader reader = open();
  for (const TensorInfo& tensor : reader.listing().tensors) EXPECT_FALSE(tensor.shares_with);
}

TEST_F(WireFile, WritingToAViewNeverReachesTheFile) {
  write(path, small);
  open().read("t").mutable_values<float>()[0] = 9;
  EXPECT_TRUE(same(open().read_all(), small));
}

TEST_F(WireFile, WritingToAViewIsNotMistakenForDamage) {
  Message message = small;
  message.set_payload("step");
  write(path, message);
  const wire::FileReader reader = open();
  const Message views = reader.read_all();
  views.at("t").mutable_values<float>()[0] = 9;
  views.payload().mutable_data()[0] = std::byte{'S'};
  EXPECT_NO_THROW(reader.verify());
  EXPECT_NO_THROW(reader.read_all());
  EXPECT_TRUE(same(reader.read_all({.copy = true}), message));
  const Message into = message_of({{"t", views.at("t")}});
  reader.read_all({.into = &into});
  EXPECT_TRUE(same(into, small));
}

TEST_F(WireFile, AReadKeepsToTheReadersBudgetUnlessGivenAnother) {
  write(path, large);
  const wire::FileReader reader(path, standard_registry(), {.max_allocation = 1000});
  EXPECT_ERROR(reader.read("t", {.copy = true}), limit_exceeded, "1000");
  EXPECT_NO_THROW(reader.read("t", {.limits = {.max_allocation = 8000000}, .copy = true}));
}

TEST_F(WireFile, ARedirectedDescriptorMovesOnPastTheMessage) {
  const int output = ::open(path.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  write("/dev/fd/" + std::to_string(output), small);
  ASSERT_EQ(::write(output, "done", 4), 4);
  close(output);
  EXPECT_TRUE(read_file(path).ends_with("done"));
}

TEST_F(WireFile, ADeltaDoesNotReplaceItsOwnBase) {
  const Message before = message_of({{"t", iota<float>({1000})}});
  const Message after = message_of({{"t", iota<float>({1000}).flip(0)}});
  for (const std::string& file : {path, folder / "model.twpb"}) {
    save(file, before, standard_registry(), {.compress = true});
    const Message base = load(file, standard_registry());
    EXPECT_ERROR(save(file, after, standard_registry(), {.base = &base}), invalid_argument,
                 "model.tw", "its own base");
    EXPECT_TRUE(same(load(file, standard_registry()), before));
  }
  // The base may have more tensors than the file, and be brought up to date on the way.
  const Message shadow = message_of({{"t", before.at("t").clone()}, {"u", after.at("t")}});
  wire::FileWriter writer(path, standard_registry(), {.base = &shadow});
  writer.add("t", after.at("t"));
  writer.add("u", after.at("t").clone());
  shadow.at("t").copy_from(after.at("t"));
  EXPECT_ERROR(writer.finish(), invalid_argument, "its own base");
  EXPECT_TRUE(same(open().read_all(), before));
}

TEST_F(WireFile, ABaseMayChangeOnceItsTensorIsAdded) {
  const Message before = message_of({{"t", iota<float>({1000})}});
  const Message shadow = message_of({{"t", before.at("t").clone()}});
  const Tensor after = before.at("t").clone();
  after.mutable_values<float>()[5] = -1;
  wire::FileWriter writer(path, standard_registry(), {.base = &shadow});
  writer.add("t", after);
  shadow.at("t").copy_from(after);
  writer.finish();
  EXPECT_TRUE(same(open().read("t", {.base = &before}), after));
}

TEST_F(WireFile, ADeltaReplacesAnyOtherFile) {
  const Message before = message_of({{"t", iota<float>({1000})}});
  const Message after = message_of({{"t", iota<float>({1000}).flip(0)}});
  const auto save_delta = [&] {
    save(path, after, standard_registry(), {.base = &before});
    EXPECT_TRUE(same(load(path, standard_registry(), {.base = &before}), after));
  };
  write(path, after);
  save_delta();
  save_delta();
  write_file(path, "no message");
  save_delta();
  write(path, small);  // Too small to need its base.
  EXPECT_NO_THROW(save(path, small, standard_registry(), {.base = &small}));
}

TEST_F(WireFile, ADescriptorMayBeASocket) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  write("/dev/fd/" + std::to_string(ends[0]), small);
  close(ends[0]);
  const std::string other = "/dev/fd/" + std::to_string(ends[1]);
  EXPECT_TRUE(same(load(format_named("wire"), other, standard_registry()), small));
  close(ends[1]);
}

TEST_F(WireFile, AnAbandonedSaveLeavesTheOldFileAndNoLitter) {
  write(path, small);
  wire::FileWriter(path, standard_registry()).add("t", large.at("t"));
  EXPECT_TRUE(same(open().read_all(), small));
  EXPECT_EQ(folder.names(), Names{"model.tw"});
}

TEST_F(WireFile, ARedirectedDescriptorIsAppendedToAndNotReplaced) {
  write_file(path, "earlier");
  const int appending = ::open(path.c_str(), O_WRONLY | O_APPEND);
  write("/dev/fd/" + std::to_string(appending), small);
  close(appending);
  const std::string bytes = read_file(path);
  ASSERT_EQ(bytes.substr(0, 7), "earlier");
  EXPECT_TRUE(same(wire::decode(Buffer::copy(bytes.substr(7)), standard_registry()), small));
}

TEST_F(WireFile, BadPathsAreNamed) {
  EXPECT_ERROR(open(), not_found, "model.tw");
  EXPECT_ERROR(write(folder / "no/such.tw", small), not_found, "no/such.tw");
  EXPECT_ERROR(write(folder.path(), small), io, "directory");
  EXPECT_ERROR(wire::FileReader(folder.path(), standard_registry()), io, "directory");
  EXPECT_ERROR(write(path + std::string(1, '\0') + "x", small), invalid_argument, "not a path");
  write_file(path, "");
  EXPECT_ERROR(open(), truncated, "model.tw");
}

}  // namespace
}  // namespace tensorwire::test
