#include <echo.pb.h>
#include <tensorwire/grpc/buffers.h>
#include <tensorwire/grpc/streams.h>
#include <tensorwire/settings.h>

#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

using ::grpc::ByteBuffer;
using ::grpc::Slice;

// Each slice is followed by an empty one if `with_empty`.
ByteBuffer in_slices(std::string_view bytes, size_t count, bool with_empty = false) {
  std::vector<Slice> slices;
  if (with_empty) slices.emplace_back();
  for (size_t index = 0; index < count; ++index) {
    const size_t begin = bytes.size() * index / count;
    slices.emplace_back(bytes.data() + begin, (bytes.size() * (index + 1) / count) - begin);
    if (with_empty) slices.emplace_back();
  }
  return {slices.data(), slices.size()};
}

// Strings of up to 100 letters that add up to `size`.
echo::Lines lines_of(size_t size) {
  echo::Lines proto;
  for (size_t done = 0; done < size; done += 100) {
    proto.add_lines(std::string(std::min<size_t>(100, size - done), "abcdefg"[done % 7]));
  }
  return proto;
}

std::string text_of(const ByteBuffer& buffer) {
  std::string text = "left over";
  grpc::parse(buffer, text);
  return text;
}

TEST(GrpcBuffers, ProtobufMessagesSurviveAnySlicing) {
  const std::pair<size_t, size_t> cases[] = {{0, 1},       {20, 1},  {100, 1},
                                             {1 << 20, 1}, {100, 5}, {10000, 50}};
  for (const auto& [size, slices] : cases) {
    SCOPED_TRACE(testing::Message() << size << " bytes in " << slices);
    const echo::Lines proto = lines_of(size);
    const std::string bytes = proto.SerializeAsString();
    EXPECT_EQ(text_of(grpc::serialize(proto)), bytes);
    EXPECT_EQ(text_of(grpc::serialize(std::make_shared<echo::Lines>(proto))), bytes);
    EXPECT_EQ(text_of(grpc::serialize(bytes)), bytes);
    EXPECT_EQ(text_of(grpc::serialize(std::string(bytes))), bytes);
    for (const bool with_empty : {false, true}) {
      const ByteBuffer buffer = in_slices(bytes, slices, with_empty);
      for (int reading = 0; reading < 2; ++reading) {
        echo::Lines back = lines_of(5);
        grpc::parse(buffer, back);
        EXPECT_EQ(back.SerializeAsString(), bytes);
        EXPECT_EQ(text_of(buffer), bytes);
        EXPECT_EQ(grpc::to_chain(buffer).copy_to_string(), bytes);
      }
    }
  }
}

TEST(GrpcBuffers, FieldsOfAnySizeAreSerializedAsProtobufDoes) {
  for (const size_t size : {131'000, 262'130, 262'144, 262'160, 524'288, 3'000'001}) {
    v1::Message proto;
    proto.set_payload(iota<uint8_t>({static_cast<int64_t>(size)}).bytes().data(), size);
    for (const size_t length : {size_t{5}, size, size_t{200}, size / 2}) {
      proto.add_tensors()->set_data(proto.payload().substr(size - length));
    }
    EXPECT_TRUE(text_of(grpc::serialize(proto)) == proto.SerializeAsString()) << size;
    proto.clear_tensors();
    EXPECT_TRUE(text_of(grpc::serialize(proto)) == proto.SerializeAsString()) << size;
  }
}

TEST(GrpcBuffers, RefusesWhatIsNoMessage) {
  echo::Lines proto;
  EXPECT_ERROR(grpc::parse(ByteBuffer(), proto), invalid_argument, "no message");
  EXPECT_ERROR(grpc::to_chain(ByteBuffer()), invalid_argument, "no message");
  EXPECT_ERROR(grpc::parse(in_slices("\n\x05xyz", 1), proto), bad_data, "echo.Lines");
  EXPECT_ERROR(grpc::parse(in_slices("\n\x05xyz", 2), proto), bad_data, "echo.Lines");
  grpc::parse(grpc::to_byte_buffer({}), proto);
  EXPECT_EQ(proto.lines_size(), 0);
}

TEST(GrpcBuffers, SlicesAreSharedBothWays) {
  const std::vector<char> memory(10000, 'x');
  bool released = false;
  BufferChain back;
  {
    const ByteBuffer buffer =
        grpc::to_byte_buffer(Buffer::adopt(memory.data(), memory.size(), [&] { released = true; }));
    back = grpc::to_chain(buffer);
  }
  EXPECT_EQ(back.slices()[0].text().data(), memory.data());
  EXPECT_FALSE(back.slices()[0].writable());
  EXPECT_FALSE(released);
  back = {};
  EXPECT_TRUE(released);
}

TEST(GrpcBuffers, BorrowedMemoryNeverReachesGrpc) {
  std::string memory(10000, 'x');
  const ByteBuffer buffer = grpc::to_byte_buffer(Buffer::borrow(memory.data(), memory.size()));
  memory[0] = 'y';
  EXPECT_EQ(text_of(buffer), std::string(10000, 'x'));
}

TEST(GrpcBuffers, LargeFieldsAndTensorsAreNotCopied) {
  auto proto = std::make_shared<v1::Message>();
  proto->set_payload(std::string(100000, 'x'));
  EXPECT_EQ(grpc::to_chain(grpc::serialize(proto)).slices()[1].text().data(),
            proto->payload().data());

  const Tensor tensor = iota<float>({5000});
  const ByteBuffer buffer = grpc::encode(message_of({{"t", tensor}}), standard_registry());
  EXPECT_EQ(grpc::decode(buffer, standard_registry()).at("t").bytes().data(),
            tensor.bytes().data());
}

TEST(GrpcBuffers, TraitsReportWhatCannotBeEncoded) {
  using Traits = ::grpc::SerializationTraits<Message>;
  const Message huge = message_of({{"t", Tensor::uninitialized(DType::uint8, {int64_t{1} << 31})}});
  ByteBuffer buffer;
  bool own = false;
  ASSERT_TRUE(Traits::Serialize(huge, &buffer, &own).ok());
  v1::Message stock;
  EXPECT_FALSE(stock.ParseFromString(text_of(buffer)));
  Message back;
  EXPECT_NE(Traits::Deserialize(&buffer, &back).error_message().find("2 GiB"), std::string::npos);
}

TEST(GrpcBuffers, CarryTensorFlowResponsesWithoutCopyingTheTensor) {
  const tf::Response sent{iota<float>({100, 100}), true, 123456};
  const ByteBuffer buffer = grpc::to_byte_buffer(sent.encode());
  tf::Response response;
  response.parse(grpc::to_chain(buffer));
  EXPECT_EQ(response.tensor.bytes().data(), sent.tensor.bytes().data());
  response.parse(grpc::to_chain(in_slices(text_of(buffer), 39, true)));
  EXPECT_TRUE(same(response.tensor, sent.tensor));
  EXPECT_TRUE(response.is_dead);
  EXPECT_EQ(response.send_start_micros, 123456);
}

TEST(GrpcBuffers, AStatusNamesNoLocalFolder) {
  v1::Message proto;
  v1::Tensor& tensor = *proto.add_tensors();
  tensor.set_dtype("int8");
  tensor.set_codec("acme.rle");
  try {
    grpc::decode(grpc::serialize(proto), standard_registry());
    FAIL();
  } catch (const Error& error) {
    ASSERT_NE(std::string_view(error.what()).find('/'), std::string::npos);
    const ::grpc::Status status = grpc::to_status(error);
    EXPECT_EQ(status.error_code(), ::grpc::StatusCode::FAILED_PRECONDITION);
    EXPECT_NE(status.error_message().find("acme.rle"), std::string::npos);
    EXPECT_EQ(status.error_message().find('/'), std::string::npos);
  }
}

TEST(GrpcChunks, HeadersAloneTakeAQuarterOfTheBudgetFromThePool) {
  constexpr int64_t kSize = 33'000'000;
  const Message message = message_of({{"w", Tensor::zeros(DType::uint8, {kSize})}});
  const grpc::Chunk header{grpc::Splitter(message, standard_registry()).next().data.cut(4096)};
  const auto takes_pooled_block = [&](grpc::Joiner& joiner) {
    release_idle_memory();
    // The mark tells this block from one that is new from the system.
    Buffer::allocate(kSize).mutable_data()[kSize / 2] = std::byte{1};
    EXPECT_FALSE(joiner.add(header));
    return Buffer::allocate(kSize).data()[kSize / 2] != std::byte{1};
  };
  grpc::set_max_shared_allocation(4 * kSize);
  grpc::Joiner first(standard_registry());
  grpc::Joiner second(standard_registry());
  EXPECT_TRUE(takes_pooled_block(first));
  EXPECT_FALSE(takes_pooled_block(second));
  first = grpc::Joiner(standard_registry());
  EXPECT_TRUE(takes_pooled_block(first));
  grpc::set_max_shared_allocation(default_allocation_budget());
}

}  // namespace
}  // namespace tensorwire::test
