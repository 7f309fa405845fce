// A file that changes while it is loaded.
#include <filesystem>

#include "tests/faults/savers.h"
#include "tests/support/child.h"

namespace tensorwire::test {
namespace {

namespace fs = std::filesystem;

class Mapping : public SaverTest {};

TEST_P(Mapping, ViewsOutliveAFileThatIsSavedOverOrRemoved) {
  write(path, large);
  const Message first = read(path);
  write(path, first);
  const Message second = read(path);
  write(path, small);
  fs::remove(path);
  EXPECT_TRUE(same(first, large));
  EXPECT_TRUE(same(second, large));
}

TEST_P(Mapping, CopiesOutliveAFileThatIsTruncated) {
  write(path, large);
  const Message copies = load(path, standard_registry(), {.copy = true});
  fs::resize_file(path, 0);
  EXPECT_TRUE(same(copies, large));
}

INSTANTIATE_TEST_SUITE_P(, Mapping, testing::ValuesIn(savers()), testing::PrintToStringParamName());

class OpenReader : public testing::Test {
 protected:
  static Message holding(int32_t value) {
    return message_of({{"t", Tensor::scalar(value).broadcast_to({5000}).clone()}});
  }
  wire::FileReader open() const {
    save(path, holding(1), standard_registry());
    // A write within the same tick of the file system's clock would keep the time.
    fs::last_write_time(path, fs::last_write_time(path) - std::chrono::seconds(5));
    return {path, standard_registry()};
  }

  const TempFolder folder;
  const std::string path = folder / "model.tw";
  const wire::FileReader reader = open();
};

TEST_F(OpenReader, KeepsReadingAFileThatWasReplaced) {
  save(path, holding(2), standard_registry());
  EXPECT_TRUE(same(reader.read_all(), holding(1)));
  fs::remove(path);
  EXPECT_TRUE(same(reader.read_all(), holding(1)));
}

TEST_F(OpenReader, RefusesAFileThatWasTruncated) {
  fs::resize_file(path, 100);
  in_child([&] {
    EXPECT_ERROR(reader.read("t", {.copy = true}), io, "model.tw", "changed in place");
    EXPECT_ERROR(reader.read_all(), io, "changed in place");
    EXPECT_ERROR(reader.verify(), io, "changed in place");
  });
}

// Its checksums would match, and give a mix of two checkpoints.
TEST_F(OpenReader, RefusesAFileThatWasOverwrittenWithOneOfTheSameLayout) {
  write_file(path, wire::encode_flat(holding(2), standard_registry(), {.checksum = true}).text());
  EXPECT_ERROR(reader.read("t"), io, "changed in place");
}

}  // namespace
}  // namespace tensorwire::test
