// Real servers on loopback, with gRPC's default limits.
#include <echo.grpc.pb.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <tensorwire/grpc.h>
#include <tensorwire/protobuf_io.h>

#include <algorithm>
#include <chrono>
#include <future>

#include "tests/support/random_tensors.h"
#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

using ::grpc::ClientContext;
using ::grpc::ServerContext;
using ::grpc::Status;
using ::grpc::StatusCode;

constexpr const char* kUnary = "/echo.Echo/Unary";
constexpr const char* kStreaming = "/echo.Echo/Streaming";

template <class Stream>
Status echo_all(Stream& stream) {
  while (const auto message = grpc::read_message(stream, standard_registry())) {
    grpc::write_message(stream, *message, standard_registry());
  }
  return Status::OK;
}

// The same service from generated code alone.
class GeneratedEcho : public echo::Echo::Service {
  Status Unary(ServerContext*, const v1::Message* request, v1::Message* response) override {
    *response = *request;
    return Status::OK;
  }
  Status Streaming(ServerContext*,
                   ::grpc::ServerReaderWriter<v1::Chunk, v1::Chunk>* stream) override {
    return echo_all(*stream);
  }
};

class GrpcCalls : public testing::Test {
 protected:
  GrpcCalls() {
    service.add_unary(kUnary, standard_registry(),
                      [](ServerContext&, const Message& request, Message& response) {
                        if (request.payload().text() == "throw") request.at("absent");
                        if (request.payload().text() == "huge") response.add(huge());
                        if (request.payload().text() != "huge") response = request;
                        return Status::OK;
                      });
    service.add_stream(kStreaming, [this](ServerContext&, grpc::ServerStream& stream) {
      try {
        return echo_all(stream);
      } catch (const Error& error) {
        failure.set_value(error.code());
        throw;
      }
    });
  }

  ~GrpcCalls() override {
    kill_server();
    grpc::set_max_shared_allocation(default_allocation_budget());
  }

  // It is refused unread.
  static Tensor huge() { return Tensor::uninitialized(DType::uint8, {int64_t{1} << 31}); }

  void start(::grpc::Service& served) {
    int port = 0;
    ::grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", ::grpc::InsecureServerCredentials(), &port);
    server = builder.RegisterService(&served).BuildAndStart();
    ::grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    channel = ::grpc::CreateCustomChannel("ipv4:127.0.0.1:" + std::to_string(port),
                                          ::grpc::InsecureChannelCredentials(), arguments);
  }
  void kill_server() { server->Shutdown(std::chrono::system_clock::now()); }

  Status call(const Message& request, Message& response) {
    ClientContext own_context;
    return grpc::Method(channel, kUnary).call(own_context, request, response, standard_registry());
  }
  std::unique_ptr<grpc::ClientStream> open() {
    return streaming.emplace(channel, kStreaming).open(context);
  }

  // Of several chunks, with every kind of part.
  static Message large_message() {
    Message message = RandomTensors(1).message();
    message.add("large", iota<int32_t>({5 << 20}));
    message.add("column", iota<float>({1 << 20, 2}).select(1, 1));
    return message;
  }

  template <class Stream>
  static void expect_echoes(Stream& stream) {
    for (const Message& message : {large_message(), Message(), RandomTensors(2).message()}) {
      grpc::write_message(stream, message, standard_registry());
      EXPECT_TRUE(same(grpc::read_message(stream, standard_registry()).value(), message));
    }
    stream.WritesDone();
    EXPECT_FALSE(grpc::read_message(stream, standard_registry()));
    EXPECT_TRUE(stream.Finish().ok());
  }

  std::promise<ErrorCode> failure;
  grpc::Service service;
  GeneratedEcho generated;
  std::unique_ptr<::grpc::Server> server;
  std::shared_ptr<::grpc::Channel> channel;
  std::optional<grpc::Method> streaming;
  ClientContext context;
};

TEST_F(GrpcCalls, UnaryCarriesEveryMessage) {
  start(service);
  for (uint64_t seed = 0; seed < 50; ++seed) {
    RandomTensors random(seed);
    Message request = random.message();
    request.add("large", random.dense(DType::float32, {random.number(0, 200000)}));
    Message response;
    ASSERT_TRUE(call(request, response).ok());
    ASSERT_TRUE(same(response, request)) << seed;
  }
}

TEST_F(GrpcCalls, UnaryFailuresAreStatuses) {
  start(service);
  const auto expect = [&](const Message& request, StatusCode code, std::string_view words) {
    Message response;
    const Status status = call(request, response);
    EXPECT_EQ(status.error_code(), code);
    EXPECT_NE(status.error_message().find(words), std::string::npos) << status.error_message();
  };
  Message request;
  request.set_payload("throw");
  expect(request, StatusCode::NOT_FOUND, "'absent'");
  request.set_payload("huge");
  expect(request, StatusCode::RESOURCE_EXHAUSTED, "2 GiB");
  expect(message_of({{"t", huge()}}), StatusCode::RESOURCE_EXHAUSTED, "write_message");
  expect(large_message(), StatusCode::RESOURCE_EXHAUSTED, "4194304");

  v1::Message malformed;
  malformed.add_tensors()->set_name("t");
  v1::Message answer;
  EXPECT_EQ(echo::Echo::NewStub(channel)->Unary(&context, malformed, &answer).error_code(),
            StatusCode::INVALID_ARGUMENT);
  EXPECT_ERROR(grpc::Method(channel, "Unary"), invalid_argument, "'Unary'");
  EXPECT_ERROR(service.add_stream(kUnary, {}), invalid_argument, "already");
}

TEST_F(GrpcCalls, AMessageIsARequestAndAResponseType) {
  start(generated);
  const Message request = RandomTensors(3).message();
  Message response;
  std::promise<Status> done;
  ::grpc::TemplatedGenericStub<Message, Message>(channel).UnaryCall(
      &context, kUnary, {}, &request, &response,
      [&](const Status& status) { done.set_value(status); });
  ASSERT_TRUE(done.get_future().get().ok());
  EXPECT_TRUE(same(response, request));
}

TEST_F(GrpcCalls, StreamsCarryMessagesPastTheDefaultLimit) {
  start(service);
  expect_echoes(*open());
}

TEST_F(GrpcCalls, AGeneratedClientCallsOurService) {
  start(service);
  const auto stub = echo::Echo::NewStub(channel);
  expect_echoes(*stub->Streaming(&context));

  const Message message = RandomTensors(4).message();
  v1::Message request;
  v1::Message response;
  protobuf::to_proto(message, request, standard_registry());
  ClientContext unary_context;
  ASSERT_TRUE(stub->Unary(&unary_context, request, &response).ok());
  EXPECT_TRUE(same(protobuf::from_proto(response, standard_registry()), message));
}

TEST_F(GrpcCalls, OurClientCallsAGeneratedService) {
  start(generated);
  expect_echoes(*open());
}

TEST_F(GrpcCalls, StreamsHonourTheOptions) {
  start(service);
  const auto stream = open();
  const Message message = message_of({{"t", iota<int32_t>({3 << 20})}});
  const Message into = message_of({{"t", Tensor::zeros(DType::int32, {3 << 20})}});
  grpc::write_message(*stream, message, standard_registry(), {.compress = true});
  grpc::read_message(*stream, standard_registry(),
                     {.limits = {.max_allocation = 1 << 20}, .into = &into});
  EXPECT_TRUE(same(into, message));

  grpc::write_message(*stream, message, standard_registry());
  EXPECT_ERROR(
      grpc::read_message(*stream, standard_registry(), {.limits = {.max_allocation = 1 << 20}}),
      limit_exceeded, "max_allocation");
  context.TryCancel();
  stream->Finish();
}

TEST_F(GrpcCalls, TensorsMayChangeOnceWritten) {
  start(service);
  for (const auto& each : {channel, server->InProcessChannel({})}) {
    const grpc::Method method(each, kStreaming);
    ClientContext own_context;
    const auto stream = method.open(own_context);
    for (const int64_t count : {32 << 10, 1, 1 << 20}) {
      const Tensor tensor = iota<int32_t>({count});
      grpc::write_message(*stream, message_of({{"t", tensor}}), standard_registry());
      std::ranges::fill(tensor.mutable_values<int32_t>(), -1);
      EXPECT_TRUE(same(grpc::read_message(*stream, standard_registry()).value().at("t"),
                       iota<int32_t>({count})));
    }
    stream->WritesDone();
    EXPECT_TRUE(stream->Finish().ok());
  }
}

TEST_F(GrpcCalls, AnInProcessCallSharesNoMemoryWithTheSender) {
  start(service);
  channel = server->InProcessChannel({});
  const Tensor tensor = iota<int32_t>({100'000});
  Message response;
  ASSERT_TRUE(call(message_of({{"t", tensor}}), response).ok());
  std::ranges::fill(tensor.mutable_values<int32_t>(), -1);
  EXPECT_TRUE(same(response.at("t"), iota<int32_t>({100'000})));
}

TEST_F(GrpcCalls, ARequestThatChangedAfterItsCallEndedReachesNoHandler) {
  std::promise<void> changed;
  bool handled = false;
  DecodeOptions decoding;
  decoding.allocator = [&](std::string_view, size_t size) {
    context.TryCancel();
    changed.get_future().wait();
    return Buffer::allocate(size);
  };
  const auto handler = [&](ServerContext&, const Message&, Message&) {
    handled = true;
    return Status::OK;
  };
  service.add_unary("/echo.Echo/Late", standard_registry(), handler, {}, decoding);
  start(service);
  const Tensor tensor = iota<int32_t>({100'000});
  Message response;
  const Status status =
      grpc::Method(server->InProcessChannel({}), "/echo.Echo/Late")
          .call(context, message_of({{"t", tensor}}), response, standard_registry());
  EXPECT_EQ(status.error_code(), StatusCode::CANCELLED);
  std::ranges::fill(tensor.mutable_values<int32_t>(), -1);
  changed.set_value();
  server->Shutdown();
  EXPECT_FALSE(handled);
}

TEST_F(GrpcCalls, CallsShareOneBudget) {
  start(service);
  constexpr int64_t kSize = 600'000;
  constexpr size_t kHeld = 1000;
  const Message message = message_of({{"t", Tensor::zeros(DType::uint8, {kSize})}});
  grpc::Joiner unfinished(standard_registry());
  unfinished.add({grpc::Splitter(message, standard_registry()).next().data.cut(kHeld)});
  Message response;
  grpc::set_max_shared_allocation(kHeld + kSize);
  EXPECT_TRUE(call(message, response).ok());
  grpc::set_max_shared_allocation(kHeld + kSize - 1);
  EXPECT_EQ(call(message, response).error_code(), StatusCode::RESOURCE_EXHAUSTED);
  Message payload_only;
  payload_only.set_payload(Buffer::zeros(kSize));
  EXPECT_EQ(call(payload_only, response).error_code(), StatusCode::RESOURCE_EXHAUSTED);
  EXPECT_ERROR(grpc::Joiner(standard_registry())
                   .add(grpc::Splitter(message, standard_registry(), {.compress = true}).next()),
               limit_exceeded, "max_shared_allocation");
  unfinished = grpc::Joiner(standard_registry());
  EXPECT_TRUE(call(message, response).ok());
}

TEST_F(GrpcCalls, ACancelledStreamGivesNoPartialMessage) {
  start(service);
  const auto stream = open();
  // gRPC's flow control lets no more than this through before the server has read some of it.
  grpc::Splitter splitter(message_of({{"t", Tensor::zeros(DType::uint8, {128 << 20})}}),
                          standard_registry());
  for (int chunk = 0; chunk < 100; ++chunk) ASSERT_TRUE(stream->Write(splitter.next()));
  context.TryCancel();
  EXPECT_EQ(failure.get_future().get(), ErrorCode::truncated);
  EXPECT_ERROR(grpc::write_message(*stream, large_message(), standard_registry()), closed);
  EXPECT_EQ(stream->Finish().error_code(), StatusCode::CANCELLED);
}

TEST_F(GrpcCalls, ADeadServerFailsCallsInsteadOfHanging) {
  start(service);
  const auto stream = open();
  grpc::write_message(*stream, message_of({{"t", Tensor::zeros(DType::uint8, {100 << 20})}}),
                      standard_registry());
  grpc::Joiner joiner(standard_registry());
  grpc::Chunk chunk;
  ASSERT_TRUE(stream->Read(&chunk));
  kill_server();
  do {
    EXPECT_FALSE(joiner.add(chunk));
  } while (stream->Read(&chunk));
  EXPECT_ERROR(joiner.finish(), truncated, "ended after");
  EXPECT_FALSE(stream->Finish().ok());

  Message response;
  EXPECT_EQ(call({}, response).error_code(), StatusCode::UNAVAILABLE);
}

TEST(GrpcChunks, DamagedOrMisplacedChunksAreRefused) {
  const Message message = message_of({{"t", iota<float>({100})}});
  const Buffer bytes = grpc::Splitter(message, standard_registry()).next().data.flatten();
  const auto join = [](const BufferChain& data) {
    return grpc::Joiner(standard_registry()).add({data, true});
  };
  EXPECT_TRUE(same(join(sliced(bytes, 7)).value(), message));
  EXPECT_ERROR(join(bytes.slice(0, bytes.size() - 1)), truncated, "last chunk");
  BufferChain longer = bytes;
  longer.append_copy("x");
  EXPECT_ERROR(join(longer), bad_data, "go on");

  bytes.mutable_data()[bytes.size() - 10] ^= std::byte{1};
  grpc::Joiner joiner(standard_registry());
  EXPECT_ERROR(joiner.add({bytes, true}), checksum_mismatch, "'t'");
  EXPECT_ERROR(joiner.add({}), closed, "earlier chunk");
}

TEST(GrpcChunks, AStreamThatEndsAtAnyOffsetGivesNoMessage) {
  const Buffer bytes =
      grpc::Splitter(RandomTensors(2).message(), standard_registry()).next().data.flatten();
  for (size_t size = 0; size < bytes.size(); ++size) {
    grpc::Joiner joiner(standard_registry());
    ASSERT_FALSE(joiner.add({bytes.slice(0, size)})) << size;
    EXPECT_ERROR(joiner.finish(), truncated);
    EXPECT_ERROR(joiner.add({{}, true}), truncated);
  }
}

TEST(GrpcChunks, AStreamGoesOnAfterAWrongBase) {
  const Message message = message_of({{"t", iota<float>({1000})}});
  grpc::Joiner joiner(standard_registry());
  EXPECT_ERROR(joiner.add(grpc::Splitter(message, standard_registry(), {.base = &message}).next()),
               wrong_base);
  EXPECT_TRUE(
      same(joiner.add(grpc::Splitter(message, standard_registry()).next()).value(), message));
}

using GrpcLarge = GrpcCalls;

TEST_F(GrpcLarge, FiveGiBCrossOneCall) {
  const Tensor tensor = Tensor::zeros(DType::uint8, {int64_t{5} << 30});
  const std::span<uint8_t> values = tensor.mutable_values<uint8_t>();
  for (size_t at = 0; at < values.size(); at += size_t{100} << 20) values[at] = 1 + (at >> 26);
  values.back() = 255;
  const Message message = message_of({{"t", tensor}, {"after", iota<float>({3})}});
  bool arrived = false;
  service.add_stream("/echo.Echo/Compare", [&](ServerContext&, grpc::ServerStream& stream) {
    arrived = same(grpc::read_message(stream, standard_registry()).value(), message);
    return Status::OK;
  });
  start(service);
  const grpc::Method method(channel, "/echo.Echo/Compare");
  const auto stream = method.open(context);
  grpc::write_message(*stream, message, standard_registry());
  EXPECT_TRUE(stream->Finish().ok());
  EXPECT_TRUE(arrived);
}

}  // namespace
}  // namespace tensorwire::test
