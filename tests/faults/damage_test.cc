// Every flipped bit and every cut of a file that was saved with default options, by every reader.
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#ifdef WITH_PROTOBUF
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <tensorwire/protobuf_io.h>
#endif

#include "backends/wire/parser.h"
#include "core/file.h"
#include "tests/frozen/samples.h"
#include "tests/support/child.h"
#include "tests/support/identical.h"

namespace tensorwire::test {
namespace {

#ifdef TENSORWIRE_TEST_SANITIZED
constexpr size_t kFlipsPerByte = 1;  // Exceptions are many times slower there.
#else
constexpr size_t kFlipsPerByte = 8;
#endif

frozen::Sample filtered() {
  const Tensor old = iota<int16_t>({100});
  frozen::Sample sample{.name = "filters", .message = {}, .base = message_of({{"delta", old}})};
  sample.message.add("delta", old.clone());
  sample.message.at("delta").mutable_values<int16_t>()[7] = -1;
  const Tensor ones = Tensor::scalar(1.0F).broadcast_to({64});
  for (const char* name : {"zstd", "lz4", "float"}) {
    sample.message.add(name, ones.clone());
    sample.rules.push_back({.names = {name}, .filters = {{name}}});
  }
  sample.message.add("shuffle", iota<int64_t>({24}));
  sample.rules.push_back({.names = {"shuffle"}, .filters = {{"shuffle"}, {"zstd"}}});
  sample.message.add("downcast", iota<float>({5}));
  sample.rules.push_back({.names = {"downcast"}, .codec = Choice{"downcast"}});
  return sample;
}

// As a channel does: the parser is shown a few more bytes at a time.
Message parse_as_it_arrives(const Buffer& bytes, const DecodeOptions& options) {
  constexpr size_t kStep = 193;
  wire::Parser parser;
  for (size_t size = 0; size < bytes.size(); size += kStep) {
    const Buffer arrived = bytes.slice(0, size);
    ChainReader input(arrived);
    parser.advance(input, options.limits);
  }
  ChainReader input(bytes);
  parser.parse(input, options.limits);
  Decoder decoder;
  decoder.start(standard_registry().catalog(), parser.contents(), options);
  return parser.decode(input, decoder, options.limits);
}

struct Reader {
  const char* name;
  /// Whether it gave the right result. It may throw instead.
  std::function<bool()> read;
  /// Whether it looks at every byte of a .tw file.
  bool whole = true;
  size_t refused = 0;
  size_t unaffected = 0;
  size_t wrong = 0;
};

struct Case {
  const char* file;
  bool filters;
};

class Damage : public testing::TestWithParam<Case> {
 protected:
  Damage() {
    save(path, sample.message, frozen::registry_for(sample), {.base = options.base});
    original = read_file(path);
    const auto add = [&](const char* name, std::function<bool()> read, bool whole = true) {
      readers.push_back({name, std::move(read), whole});
    };
    add("load", [this] { return is_right(load(path, standard_registry(), options)); });
    add("partial load", [this] { return loads_one(); }, false);
    add("verify", [this] {
      format.verify(map_file(path, 0), {});
      return loads_without_error();
    });
    if (is_wire) {
      add("FileReader", [this] { return reads_each(); }, false);
      add("stream", [this] { return is_right(parse_as_it_arrives(map_file(path, 0), options)); });
      return;
    }
#ifdef WITH_PROTOBUF
    add("stream", [this] {
      const Buffer bytes = map_file(path, 0);
      google::protobuf::io::ArrayInputStream stream(bytes.data(), static_cast<int>(bytes.size()),
                                                    61);
      return is_right(protobuf::decode(stream, standard_registry(), options));
    });
#endif
  }

  bool is_right(const Message& message) const { return identical(message, sample.message); }

  bool loads_without_error() const try {
    return is_right(load(path, standard_registry(), options));
  } catch (const Error&) {
    return false;
  }

  bool loads_one() const {
    const Message::Entry wanted = sample.message[1];
    DecodeOptions partial = options;
    partial.only = [&](std::string_view name) { return name == wanted.name; };
    const Message one = load(path, standard_registry(), partial);
    return one.size() == 1 && identical(one[0].tensor, wanted.tensor) &&
           one.metadata() == sample.message.metadata() &&
           one.payload().text() == sample.message.payload().text();
  }

  bool reads_each() const {
    const wire::FileReader reader(path, standard_registry());
    for (const auto& [name, tensor] : sample.message) {
      if (!identical(reader.read(name, options), tensor)) return false;
    }
    return reader.listing().metadata == sample.message.metadata();
  }

  void read_by_all(size_t at, const std::function<void(const Error&)>& check) {
    for (Reader& reader : readers) {
      try {
        const bool right = reader.read();
        ++(right ? reader.unaffected : reader.wrong);
        EXPECT_TRUE(right) << reader.name << " missed damage at " << at;
      } catch (const Error& error) {
        ++reader.refused;
        check(error);
      }
    }
  }

  void report(size_t count, const char* what) const {
    for (const Reader& reader : readers) {
      fmt::print("{} {} of {}, {}: {} refused, {} changed nothing read, {} missed\n", count, what,
                 GetParam().file, reader.name, reader.refused, reader.unaffected, reader.wrong);
    }
  }

  void SetUp() override {
    for (const Reader& reader : readers) ASSERT_TRUE(reader.read()) << reader.name;
  }

  const TempFolder folder;
  const std::string path = folder / GetParam().file;
  const Format& format = format_for_path(path);
  const bool is_wire = format.name == "wire";
  const frozen::Sample sample =
      GetParam().filters ? filtered() : frozen::Sample{"kinds", frozen::kinds()};
  const DecodeOptions options{.base = sample.base ? &*sample.base : nullptr};
  std::string original;
  std::vector<Reader> readers;
};

TEST_P(Damage, NoFlippedBitGivesAWrongResult) {
  const Descriptor file(open(path.c_str(), O_WRONLY));
  const auto put = [&](size_t at, int flipped) {
    const auto byte = static_cast<char>(original[at] ^ flipped);
    ASSERT_EQ(pwrite(file.get(), &byte, 1, static_cast<off_t>(at)), 1);
  };
  for (size_t at = 0; at < original.size(); ++at) {
    for (size_t flip = 0; flip < kFlipsPerByte; ++flip) {
      put(at, 1 << ((at + flip) % 8));
      read_by_all(at, [&](const Error& error) {
        const std::string_view text = error.what();
        EXPECT_TRUE(!is_wire || text.find("byte ") != std::string_view::npos)
            << "it does not say where: " << text;
      });
    }
    put(at, 0);
  }
  report(kFlipsPerByte * original.size(), "flips");
  // Protobuf's readers must skip unknown fields, so some flips there only change its padding.
  for (const Reader& reader : readers) {
    EXPECT_TRUE(!is_wire || !reader.whole || reader.unaffected == 0) << reader.name;
  }
}

TEST_P(Damage, EveryCutIsRefusedAsTruncated) {
  for (size_t size = original.size(); size-- > 0;) {
    ASSERT_EQ(truncate(path.c_str(), static_cast<off_t>(size)), 0);
    read_by_all(size, [&](const Error& error) {
      EXPECT_EQ(error.code(), ErrorCode::truncated) << size << ": " << error.what();
    });
  }
  report(original.size(), "cuts");
  for (const Reader& reader : readers) EXPECT_EQ(reader.refused, original.size()) << reader.name;
}

INSTANTIATE_TEST_SUITE_P(, Damage,
                         testing::Values(Case{"kinds.tw", false}, Case{"filters.tw", true},
                                         Case{"kinds.twpb", false}, Case{"filters.twpb", true}),
                         [](const auto& each) {
                           std::string name = each.param.file;
                           std::ranges::replace(name, '.', '_');
                           return name;
                         });

TEST(EmptyFile, IsRefusedInEveryFormat) {
  const TempFolder folder;
  write_file(folder / "empty", "");
  for (const Format& format : formats()) {
    EXPECT_ERROR(load(format, folder / "empty", standard_registry()), truncated, "empty'",
                 "no bytes");
  }
}

}  // namespace
}  // namespace tensorwire::test
