// Each limit: input at it works, and input just past it is refused under a cap on memory and time.
#include <fmt/core.h>
#include <sys/resource.h>

#include "backends/wire/frame.h"
#include "tests/limits/support.h"
#include "tests/support/child.h"

namespace tensorwire::test {
namespace {

constexpr std::array kNative = {"wire", "protobuf", "iobuf"};
constexpr size_t kHeaderBytes = size_t{16} << 20;

std::string repeated(std::string_view text, size_t count) {
  std::string all;
  for (size_t each = 0; each < count; ++each) all += text;
  return all;
}

// A protobuf message of one tensor with these fields, and a codec that listing does not need.
template <class Fields>
Listing list_tensor_with(const Fields& fields) {
  return protobuf::list(protobuf_of([&](auto& message) {
    message.message(2, [&](auto& tensor) {
      tensor.text(2, "uint8");
      tensor.text(9, "acme.any");
      fields(tensor);
    });
  }));
}

TEST(Limits, TheDefaultsAreThoseOfTheManual) {
  const Limits limits;
  EXPECT_EQ(limits.max_rank, 64U);
  EXPECT_EQ(limits.max_tensors, 1U << 22);
  EXPECT_EQ(limits.max_header_bytes, kHeaderBytes);
  EXPECT_EQ(limits.max_nesting, 256U);
}

TEST(Limits, TheDefaultBudgetIsHalfOfTheUlimit) {
#ifdef TENSORWIRE_TEST_SANITIZED
  GTEST_SKIP() << "a sanitizer cannot run under such a limit";
#else
  // This style runs the program anew, and so has the budget worked out anew.
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto exit_with_budget = [] {
    const rlimit limit{200 << 20, 200 << 20};
    _exit(setrlimit(RLIMIT_DATA, &limit) == 0 ? static_cast<int>(Limits().max_allocation >> 20)
                                              : 0);
  };
  EXPECT_EXIT(exit_with_budget(), testing::ExitedWithCode(100), "");
#endif
}

TEST(Limits, RankInEveryFormat) {
  const auto of_rank = [](size_t rank) { return only(iota<float>(std::vector<int64_t>(rank, 1))); };
  for (const Format& format : formats()) {
    SCOPED_TRACE(format.name);
    const size_t most = format.name == "paddle" ? 9 : 64;
    const Buffer bytes = write_as(format.name, of_rank(most));
    EXPECT_TRUE(same(read_as(format.name, bytes), of_rank(most)));
    EXPECT_REFUSAL(read_as(format.name, bytes, {.max_rank = most - 1}), limit_exceeded, "rank");
  }
  EXPECT_REFUSAL(write_as("paddle", of_rank(10)), unsupported, "rank 10");
}

TEST(Limits, RankCannotBeRaised) {
  const Limits raised{.max_rank = 1000};
  const std::vector<int64_t> shape(65, 0);
  const std::string zeros = repeated("0,", 64) + "0";
  const auto tensor_proto = [&](auto& tensor) {
    tensor.varint(1, 1);
    tensor.message(2, [&](auto& dims) {
      for (const int64_t length : shape) dims.message(2, [&](auto& dim) { dim.varint(1, length); });
    });
  };
  const auto ours = [&](auto& message) {
    message.message(2, [&](auto& tensor) { tensor.packed_varints(3, shape); });
  };
  const std::string json = R"({"0":{"dtype":"U8","data_offsets":[0,0],"shape":[)" + zeros + "]}}";
  for (const auto& input : std::vector<std::pair<const char*, Buffer>>{
           {"npy", Buffer::copy(npy_of("'|u1'", zeros))},
           {"safetensors", Buffer::copy(safetensors_of(json))},
           {"tf-tensor", protobuf_of(tensor_proto)},
           {"protobuf", protobuf_of(ours)}}) {
    EXPECT_REFUSAL(read_as(input.first, input.second, raised), limit_exceeded, "rank");
  }
  EXPECT_REFUSAL(Tensor::zeros(DType::uint8, shape), limit_exceeded, "rank");
}

TEST(Limits, TensorsAndCopiesInEveryFormat) {
  for (const Format& format : formats()) {
    SCOPED_TRACE(format.name);
    const bool holds_one = format.name == "npy" || format.name.starts_with("tf-");
    Message message;
    while (message.size() < (holds_one ? 1 : 100)) message.add(iota<float>({25}));
    const Buffer bytes = write_as(format.name, message);
    const auto read = [&](size_t tensors, size_t allocation) {
      const Limits limits{.max_tensors = tensors, .max_allocation = allocation};
      return decode(format, bytes, standard_registry(), {.limits = limits, .copy = true});
    };
    const size_t count = message.size();
    EXPECT_TRUE(same(read(count, 100 * count), message));
    EXPECT_REFUSAL(read(count - 1, SIZE_MAX), limit_exceeded, "max_tensors");
    EXPECT_REFUSAL(read(count, (100 * count) - 1), limit_exceeded, "max_allocation");
  }
}

TEST(Limits, AWireHeader) {
  std::string bytes(write_as("wire", {}).text());
  // A FlatBuffer may be followed by bytes that it does not use.
  const auto with_header_of = [&](size_t size) {
    bytes.resize(sizeof(wire::Prefix) + size);
    auto prefix = load_unaligned<wire::Prefix>(bytes.data());
    prefix.header_size = static_cast<uint32_t>(size);
    store_unaligned(bytes.data(), prefix);
    prefix.sum = prefix.compute_sum(bytes.data());
    store_unaligned(bytes.data(), prefix);
    return Buffer::copy(bytes);
  };
  EXPECT_TRUE(read_as("wire", with_header_of(kHeaderBytes)).empty());
  const Buffer past = with_header_of(kHeaderBytes + 1);
  EXPECT_REFUSAL(read_as("wire", past), limit_exceeded, "max_header_bytes");
  EXPECT_REFUSAL(read_as("wire", past.slice(0, sizeof(wire::Prefix))), limit_exceeded, "header");
}

TEST(Limits, TheWriterKeepsWireHeadersBelowTheLimit) {
  Message message;
  for (char letter = 'a'; letter < 'a' + 20; ++letter) {
    message.add(std::string(1 << 20, letter), iota<float>({1}));
  }
  EXPECT_TRUE(same(read_as("wire", write_as("wire", message)), message));
}

TEST(Limits, AnNpyHeader) {
  EXPECT_EQ(read_as("npy", Buffer::copy(npy_of("'|u1'", "0,", kHeaderBytes))).size(), 1U);
  const Buffer past = Buffer::copy(npy_of("'|u1'", "0,", kHeaderBytes + 1));
  EXPECT_REFUSAL(read_as("npy", past), limit_exceeded, "max_header_bytes");
}

TEST(Limits, ASafetensorsHeader) {
  const Buffer bytes = Buffer::copy(safetensors_of("{}", 1000));
  EXPECT_TRUE(read_as("safetensors", bytes, {.max_header_bytes = 1000}).empty());
  EXPECT_REFUSAL(read_as("safetensors", bytes, {.max_header_bytes = 999}), limit_exceeded,
                 "header");
  EXPECT_REFUSAL(read_as("safetensors", from_hex("00e1f50500000000")), truncated, "100000008");
  EXPECT_REFUSAL(read_as("safetensors", from_hex("01e1f50500000000")), limit_exceeded, "100000000");
}

TEST(Limits, ATorchPickle) {
  const Buffer bytes = write_as("torch-rpc", only(iota<float>({1})));
  const size_t size =
      std::stoul(std::string(bytes.text().substr(bytes.text().find("meta ") + 5, 9)));
  EXPECT_EQ(read_as("torch-rpc", bytes, {.max_header_bytes = size}).size(), 1U);
  EXPECT_REFUSAL(read_as("torch-rpc", bytes, {.max_header_bytes = size - 1}), limit_exceeded,
                 "max_header_bytes");
}

TEST(Limits, MetadataCountsAgainstTheBudget) {
  Message message;
  for (int key = 0; key < 1000; ++key) message.metadata()[std::to_string(key)];
  for (const char* format : {"wire", "protobuf", "iobuf", "safetensors"}) {
    SCOPED_TRACE(format);
    const Buffer bytes = write_as(format, message);
    const auto read = [&](uint64_t bytes_for_each) {
      return read_as(format, bytes,
                     {.max_header_bytes = 20000, .max_allocation = 1000 * bytes_for_each});
    };
    EXPECT_TRUE(same(read(150), message));
    EXPECT_REFUSAL(read(127), limit_exceeded, "metadata", "max_allocation");
  }
}

TEST(Limits, Nesting) {
  const auto json = [](size_t depth) {
    return Buffer::copy(
        safetensors_of(R"({"0":{"dtype":"U8","shape":[0],"data_offsets":[0,0],"x":)" +
                       repeated("[", depth) + repeated("]", depth) + "}}"));
  };
  EXPECT_EQ(read_as("safetensors", json(256)).size(), 1U);
  EXPECT_REFUSAL(read_as("safetensors", json(257)), limit_exceeded, "max_nesting");

  // Unknown groups of field 12, and then `end`.
  const auto groups = [](size_t depth) {
    return from_hex(repeated("63", depth) + repeated("64", depth) + "7801");
  };
  EXPECT_TRUE(read_as("protobuf", groups(100)).empty());
  EXPECT_REFUSAL(read_as("protobuf", groups(101)), bad_data, "nested");
}

TEST(Limits, TheLengthOfAName) {
  const auto named = [](size_t size) {
    return message_of({{std::string(size, 'n'), iota<float>({1})}});
  };
  const auto expect_edge = [&](const char* format, size_t size, ErrorCode code) {
    EXPECT_TRUE(same(read_as(format, write_as(format, named(size))), named(size))) << format;
    under_caps(
        [&] { EXPECT_TRUE(throws([&] { write_as(format, named(size + 1)); }, code, {"name"})); });
  };
  for (const char* format : kNative) expect_edge(format, 1 << 20, ErrorCode::limit_exceeded);
  expect_edge("npz", 65531, ErrorCode::unsupported);
  EXPECT_REFUSAL(list_tensor_with([](auto& out) { out.text(1, std::string((1 << 20) + 1, 'n')); }),
                 limit_exceeded, "name");
}

TEST(Limits, AttributesAndTheirNames) {
  Tensor tensor = iota<float>({1}).with_attribute(std::string(64, 'a'), iota<int8_t>({1}));
  EXPECT_REFUSAL(tensor.with_attribute(std::string(65, 'a'), iota<int8_t>({1})), invalid_argument,
                 "64");
  for (int index = 1; index < 255; ++index) {
    tensor = tensor.with_attribute(fmt::format("a{}", index), iota<int8_t>({index}));
  }
  for (const char* format : kNative) {
    EXPECT_TRUE(same(read_as(format, write_as(format, only(tensor))), only(tensor))) << format;
  }
  EXPECT_REFUSAL(tensor.with_attribute("more", iota<int8_t>({1})), limit_exceeded, "255");
}

TEST(Limits, TheArraysAndParametersOfATensor) {
  const auto arrays = [](uint32_t field, int count) {
    return list_tensor_with([&](auto& tensor) {
      for (int index = 0; index < count; ++index) {
        tensor.message(field, [&](auto& array) {
          array.text(1, fmt::format("a{}", index));
          array.text(2, "uint8");
          array.text(4, "x");
        });
      }
    });
  };
  for (const uint32_t field : {12U, 13U}) {
    EXPECT_EQ(arrays(field, 255).tensors.at(0).raw_size, 255U);
    EXPECT_REFUSAL(arrays(field, 256), limit_exceeded, "255");
  }
  const auto parameters = [](size_t count) {
    return list_tensor_with([&](auto& out) { out.packed_varints(11, std::vector(count, 1)); });
  };
  EXPECT_EQ(parameters(65535).tensors.size(), 1U);
  EXPECT_REFUSAL(parameters(65536), limit_exceeded, "parameters", "65535");
}

TEST(Limits, TheSymbolsOfAMessage) {
  // Each tensor has a dtype of its own, and all have the kind "dense".
  const auto with_symbols = [](int count) {
    return protobuf_of([&](auto& message) {
      for (int index = 1; index < count; ++index) {
        message.message(2, [&](auto& tensor) { tensor.text(2, "t" + std::to_string(index)); });
      }
    });
  };
  EXPECT_EQ(protobuf::list(with_symbols(65534)).tensors.size(), 65533U);
  const Buffer past = with_symbols(65535);
  EXPECT_REFUSAL(protobuf::list(past), limit_exceeded, "distinct types");
}

TEST(Limits, TheFiltersOfAChain) {
  const auto with_filters = [](size_t count) {
    const Rule rule{.filters = std::vector(count, Choice{"lz4"})};
    return Registry::Builder().add_standard_plugins().add_rule(rule).build();
  };
  // The base adds a ninth.
  const Message message = only(iota<int32_t>({1000}));
  for (const char* name : kNative) {
    const Format& format = format_named(name);
    const BufferChain bytes = encode(format, message, with_filters(8), {.base = &message});
    EXPECT_TRUE(same(decode(format, bytes, standard_registry(), {.base = &message}), message));
  }
  EXPECT_REFUSAL(with_filters(9), limit_exceeded, "8 filters");
  const auto ten = [](auto& filtering) {
    for (int index = 0; index < 10; ++index) {
      filtering.message(1, [](auto& filter) { filter.text(1, "lz4"); });
    }
  };
  EXPECT_REFUSAL(list_tensor_with([&](auto& tensor) {
                   tensor.message(12, [&](auto& array) { array.message(9, ten); });
                 }),
                 bad_data, "too many filters");
}

TEST(Limits, TheSizeOfARegistryFile) {
  const TempFolder folder;
  std::string text = "[[rule]]\n#";
  text.resize(16 << 20, 'x');
  write_file(folder / "rules.toml", text);
  EXPECT_EQ(Registry::from_file(folder / "rules.toml").rules().size(), 1U);
  write_file(folder / "rules.toml", text + "x");
  EXPECT_REFUSAL(Registry::from_file(folder / "rules.toml"), limit_exceeded, "rules.toml");
}

TEST(Limits, AZipArchiveGoesOnPast65535Members) {
  Message message;
  const Tensor tensor = iota<int8_t>({1});
  for (const size_t count : {65534U, 65535U, 65536U}) {
    while (message.size() < count) message.add(tensor);
    EXPECT_EQ(read_as("npz", write_as("npz", message)).size(), count);
  }
}

}  // namespace
}  // namespace tensorwire::test
