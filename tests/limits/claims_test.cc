// A few bytes that claim far more than any machine has, under the default limits.
#include <fmt/core.h>
#include <isa-l/igzip_lib.h>

#include "backends/wire/frame.h"
#include "tests/limits/support.h"

namespace tensorwire::test {
namespace {

constexpr int64_t kSide = int64_t{1} << 23;
constexpr int64_t kHuge = kSide * kSide;  // 64 Ti.

std::string deflated(std::string bytes) {
  std::string out(bytes.size() + 1024, '\0');
  const auto stream = std::make_unique<isal_zstream>();
  isal_deflate_stateless_init(stream.get());
  stream->next_in = reinterpret_cast<uint8_t*>(bytes.data());
  stream->avail_in = static_cast<uint32_t>(bytes.size());
  stream->next_out = reinterpret_cast<uint8_t*>(out.data());
  stream->avail_out = static_cast<uint32_t>(out.size());
  EXPECT_EQ(isal_deflate_stateless(stream.get()), COMP_OK);
  return out.substr(0, stream->total_out);
}

// A TensorProto whose one value stands for all.
Buffer splat(int dtype, int64_t count) {
  constexpr int kFloat = 1;
  return protobuf_of([&](auto& tensor) {
    tensor.varint(1, dtype);
    tensor.message(
        2, [&](auto& shape) { shape.message(2, [&](auto& dim) { dim.varint(1, count); }); });
    if (dtype == kFloat) {
      tensor.fixed(5, 1.5F);
    } else {
      tensor.text(8, std::string(1000, 'x'));
    }
  });
}

// A uint8 tensor of `size` bytes, stored as one zstd block.
Buffer compressed(int64_t size, std::string_view frame) {
  const std::array<uint32_t, 2> header = {static_cast<uint32_t>(frame.size()), 0};
  const std::string block =
      std::string(reinterpret_cast<const char*>(header.data()), sizeof header).append(frame);
  const auto array = [&](auto& fields) {
    fields.text(2, "uint8");
    fields.text(4, block);
    fields.message(9, [&](auto& filtering) {
      filtering.message(1, [](auto& filter) { filter.text(1, "zstd"); });
      filtering.varint(2, size);
    });
  };
  return protobuf_of([&](auto& message) {
    message.message(2, [&](auto& tensor) {
      tensor.text(1, "0");
      tensor.text(2, "uint8");
      tensor.varint(3, size);
      tensor.message(12, array);
    });
  });
}

TEST(Claims, ABroadcast) {
  for (const char* format : {"wire", "protobuf", "iobuf", "torch-rpc"}) {
    SCOPED_TRACE(format);
    for (const Tensor& value : {Tensor::scalar(1.0F), Tensor::scalar(true)}) {
      const Buffer bytes = write_as(format, only(value.broadcast_to({kSide, kSide})));
      EXPECT_LT(bytes.size(), 500U);
      EXPECT_REFUSAL(read_as(format, bytes), limit_exceeded, "'0'", "max_allocation");
    }
    const Message message = only(Tensor::scalar(1.0F).broadcast_to({1001}));
    const Buffer bytes = write_as(format, message);
    EXPECT_TRUE(same(read_as(format, bytes, {.max_allocation = 4004}), message));
    EXPECT_REFUSAL(read_as(format, bytes, {.max_allocation = 3999}), limit_exceeded, "'0'");
  }
}

TEST(Claims, ATensorFlowSplat) {
  EXPECT_REFUSAL(read_as("tf-tensor", splat(1, kHuge)), limit_exceeded, "max_allocation");
  EXPECT_REFUSAL(read_as("tf-tensor", splat(7, kHuge)), limit_exceeded, "max_allocation");
  // The offsets of these strings would fit, and their bytes would not.
  EXPECT_REFUSAL(read_as("tf-tensor", splat(7, 1 << 20), {.max_allocation = 512 << 20}),
                 limit_exceeded, "max_allocation");
  EXPECT_TRUE(same(read_as("tf-tensor", splat(1, 1000), {.max_allocation = 4000}),
                   only(Tensor::scalar(1.5F).broadcast_to({1000}))));
  EXPECT_REFUSAL(read_as("tf-tensor", splat(1, 1001), {.max_allocation = 4000}), limit_exceeded,
                 "max_allocation");
}

TEST(Claims, ACompressedBlock) {
  // Zstandard frames that state their size, and hold a run of 1,000 sevens.
  const Buffer honest = from_hex("28b52ffd c0 00 e803000000000000 431f00 07");
  const Buffer lying = from_hex("28b52ffd c0 00 0000000000400000 431f00 07");
  EXPECT_TRUE(same(read_as("protobuf", compressed(1000, honest.text()), {.max_allocation = 1000}),
                   only(Tensor::scalar(uint8_t{7}).broadcast_to({1000}))));
  EXPECT_REFUSAL(read_as("protobuf", compressed(1000, honest.text()), {.max_allocation = 999}),
                 limit_exceeded, "max_allocation");
  EXPECT_REFUSAL(read_as("protobuf", compressed(1000, lying.text())), bad_data, "'0'", "zstd");
  EXPECT_REFUSAL(read_as("protobuf", compressed(kHuge, honest.text())), limit_exceeded, "'0'");
}

TEST(Claims, ZerosThatReallyWereCompressed) {
  const Message message = only(Tensor::zeros(DType::uint8, {64 << 20}));
  for (const char* format : {"wire", "protobuf", "iobuf", "npz"}) {
    SCOPED_TRACE(format);
    const Buffer bytes = write_as(format, message, {.compress = true});
    EXPECT_LT(bytes.size(), 200000U);
    EXPECT_REFUSAL(read_as(format, bytes, {.max_allocation = (64 << 20) - 1}), limit_exceeded,
                   "'0'");
    // An npz member has a header as well.
    EXPECT_TRUE(same(read_as(format, bytes, {.max_allocation = (64 << 20) + 128}), message));
  }
}

TEST(Claims, AWirePart) {
  constexpr int64_t kSize = 0x1234;
  const auto bytes_of = [](const int64_t& number) {
    return std::string_view(reinterpret_cast<const char*>(&number), sizeof number);
  };
  for (const bool compress : {false, true}) {
    std::string bytes(
        write_as("wire", only(Tensor::zeros(DType::uint8, {kSize})), {.compress = compress})
            .text());
    // The length in the shape, and the size of the part.
    for (int each = 0; each < 2; ++each) {
      bytes.replace(bytes.find(bytes_of(kSize)), sizeof kSize, bytes_of(kHuge));
    }
    auto prefix = load_unaligned<wire::Prefix>(bytes.data());
    prefix.sum = prefix.compute_sum(bytes.data());
    store_unaligned(bytes.data(), prefix);
    EXPECT_REFUSAL(read_as("wire", Buffer::copy(bytes)), truncated, "'0'");
  }
}

TEST(Claims, AZipMember) {
  const std::string member = deflated(npy_of("'|u1'", fmt::format("{},", kHuge)));
  EXPECT_REFUSAL(read_as("npz", Buffer::copy(zip_of(member, kHuge))), bad_data, "sizes");
  // Or the member says little, and its stream goes on.
  const std::string endless = deflated(std::string(60 << 20, '\0'));
  EXPECT_REFUSAL(read_as("npz", Buffer::copy(zip_of(endless, 1000))), bad_data, "more than its");
}

TEST(Claims, TheHeadersOfZipMembersInAListing) {
  const std::string npy = npy_of("['" + std::string(1 << 20, 'x') + "']", "");
  const Buffer bytes = Buffer::copy(zip_of(deflated(npy), npy.size(), 80));
  under_caps([&] { EXPECT_LT(npz::list(bytes).tensors.at(79).dtype.size(), 1000U); });
}

TEST(Claims, AnNpyHeader) {
  const auto read = [](std::string_view descr, const std::string& shape) {
    read_as("npy", Buffer::copy(npy_of(descr, shape)));
  };
  EXPECT_REFUSAL(read("'<f4'", fmt::format("{},", kHuge)), truncated, "takes");
  EXPECT_REFUSAL(read("'<f4'", fmt::format("{0}, {0}", kHuge)), limit_exceeded, "overflows");
  EXPECT_REFUSAL(read("'|S2147483647'", "100000,"), truncated, "takes");
  // Empty strings take no bytes in the file, and an offset each in a tensor.
  EXPECT_REFUSAL(read("'|S0'", fmt::format("{},", kHuge)), limit_exceeded, "max_allocation");
  EXPECT_REFUSAL(read_as("npy", from_hex("934e554d5059 0200 ffffffff")), limit_exceeded, "header");
}

TEST(Claims, ASafetensorsHeader) {
  const auto read = [](const std::string& shape, int64_t end) {
    read_as("safetensors",
            Buffer::copy(safetensors_of(fmt::format(
                R"({{"0":{{"dtype":"U8","shape":[{}],"data_offsets":[0,{}]}}}})", shape, end))));
  };
  EXPECT_REFUSAL(read(std::to_string(kHuge), kHuge), truncated, "'0'");
  EXPECT_REFUSAL(read(std::to_string(kHuge), 0), bad_data, "'0'");
  EXPECT_REFUSAL(read(fmt::format("{0},{0}", kHuge), 0), limit_exceeded, "overflows");
  EXPECT_REFUSAL(read_as("safetensors", from_hex("0000000000400000 7b7d")), bad_data, "not safe");
  EXPECT_REFUSAL(read_as("safetensors", from_hex("ffffffff00000000 7b7d")), limit_exceeded,
                 "header");
}

TEST(Claims, ASparseShapeCostsNothingUntilItIsMadeDense) {
  const Tensor index = Tensor::adopt<int64_t>({kHuge - 1}, {1, 1});
  const Message message =
      message_of({{"coo", Tensor::sparse_coo(index, iota<float>({1}), {kHuge})},
                  {"rows", Tensor::selected_rows(index.reshape({1}), iota<float>({1, 2}), kHuge)}});
  under_caps([&] {
    const Message back = read_as("wire", write_as("wire", message));
    EXPECT_TRUE(same(back, message));
    for (const Message::Entry entry : back) {
      EXPECT_ERROR(entry.tensor.to_dense(), limit_exceeded, "max_allocation");
    }
  });
}

TEST(Claims, AnEndlessStream) {
  const Format& format = format_named("wire");
  EXPECT_REFUSAL(
      load(format, "/dev/zero", standard_registry(), {.limits = {.max_allocation = 8 << 20}}),
      limit_exceeded, "/dev/zero", "max_allocation");
  EXPECT_REFUSAL(Registry::from_file("/dev/zero"), limit_exceeded, "/dev/zero");
}

}  // namespace
}  // namespace tensorwire::test
