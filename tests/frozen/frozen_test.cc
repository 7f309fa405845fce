// Files that version 1.0 wrote. Every later version must read them: if a test here fails, mend the
// library, and never the files or the samples.
#include <set>

#include "tests/frozen/samples.h"
#include "tests/support/identical.h"

namespace tensorwire::test {
namespace {

using frozen::native_formats;
using frozen::Sample;

const std::vector<Sample>& samples() {
  static const std::vector<Sample> all = frozen::samples();
  return all;
}

Buffer bytes_of(const Sample& sample, const Format& format) {
  return Buffer::copy(read_file("1.0/" + frozen::file_name(sample, format)));
}

void expect_holds(const Format& format, const Buffer& bytes, const Sample& sample) {
  SCOPED_TRACE(frozen::file_name(sample, format));
  const Message* base = sample.base ? &*sample.base : nullptr;
  EXPECT_TRUE(
      identical(decode(format, bytes, standard_registry(), {.base = base}), sample.message));
  EXPECT_NO_THROW(format.verify(bytes, {}));
  const Listing listing = list(format, bytes, standard_registry());
  EXPECT_EQ(listing.tensors.size(), sample.message.size());
  EXPECT_EQ(listing.metadata, sample.message.metadata());
  if (!sample.message.empty()) {
    EXPECT_EQ(listing.has_checksums, sample.checksum);
  }
}

TEST(Frozen, EveryFileHoldsItsSample) {
  for (const Sample& sample : samples()) {
    for (const Format& format : native_formats()) {
      expect_holds(format, bytes_of(sample, format), sample);
    }
  }
}

TEST(Frozen, DeltasPatchTheirBaseInPlace) {
  const Sample& sample = *std::ranges::find(samples(), "delta", &Sample::name);
  for (const Format& format : native_formats()) {
    Message live;
    for (const auto& [name, tensor] : *sample.base) live.add(name, tensor.clone());
    decode(format, bytes_of(sample, format), standard_registry(), {.into = &live, .base = &live});
    for (const auto& [name, tensor] : live) {
      EXPECT_TRUE(same(tensor, sample.message.at(name))) << format.name << ' ' << name;
    }
  }
}

TEST(Frozen, MessagesOfSeveralBlocksAndFramesHoldTheirSample) {
  const Sample sample = frozen::large();
  const Message packed = load(std::string("1.0/") + frozen::kPacked, standard_registry());
  for (const char* name : frozen::kPackedFormats) {
    expect_holds(format_named(name), packed.at(name).bytes(), sample);
  }
  const Buffer framed = packed.at(frozen::kFramed).bytes();
  expect_holds(format_named("wire"), framed, sample);
  EXPECT_NE(framed.text().find("\x89TW\n", 1), std::string_view::npos) << "it has one frame";
}

// To ship another codec, filter, dtype or version, first add a sample and its files. Another native
// format needs files of every sample. See docs/compatibility.md.
TEST(Frozen, EverythingThatIsShippedIsInAFileOfEachFormat) {
  std::set<std::string> shipped;
  for (const PluginInfo& plugin : standard_registry().plugins()) {
    shipped.insert((plugin.role == PluginInfo::Role::codec ? "codec " : "filter ") + plugin.name);
    for (const std::string& kind : plugin.kinds) shipped.insert("kind " + kind);
    // Listings do not show versions: accept a new one here once a sample has it.
    EXPECT_EQ(plugin.version, 1U) << "no file has this version of " << plugin.name;
  }
  for (const DType dtype : DType::standard()) shipped.insert("dtype " + std::string(dtype.name()));

  for (const Format& format : native_formats()) {
    std::set<std::string> missing = shipped;
    for (const Sample& sample : samples()) {
      const Listing listing = list(format, bytes_of(sample, format), standard_registry());
      for (const TensorInfo& tensor : listing.tensors) {
        missing.erase("codec " + tensor.codec);
        missing.erase("kind " + tensor.kind);
        missing.erase("dtype " + tensor.dtype);
        // A block that did not shrink is stored as it is, and shows nothing of its filters.
        if (tensor.shares_with || tensor.stored_size >= tensor.raw_size) continue;
        for (const std::string& filter : tensor.filters) missing.erase("filter " + filter);
      }
    }
    EXPECT_EQ(missing, std::set<std::string>()) << format.name;
  }
}

}  // namespace
}  // namespace tensorwire::test
