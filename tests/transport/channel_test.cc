#include <sys/socket.h>

#include <set>

#include "cli/conformance/random_tensors.h"
#include "tests/transport/support.h"

namespace tensorwire::test {
namespace {

using conformance::RandomTensors;

constexpr int64_t kMiB = 1 << 20;
// More than a socket's buffers hold, so that a send of it waits for the reader.
constexpr int64_t kBlocking = 24 * kMiB;

class Channels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { open({}); }

  void open(ChannelOptions options) {
    if (GetParam() == "tls") options.tls = credentials();
    Listener listener(GetParam() == "unix" ? "unix://" + folder / "s" : "tcp://:0",
                      standard_registry(), options);
    auto [client, server] = connect_to(listener, options);
    near = std::move(client);
    far = std::move(server);
  }

  Message carry(const Message& message, const EncodeOptions& encoding = {},
                const DecodeOptions& decoding = {}) {
    [[maybe_unused]] auto sent = in_background([&] { near.send(message, encoding, kPatient); });
    return far.receive(decoding, kPatient);
  }

  TempFolder folder;
  Channel near;
  Channel far;
};

// What a callback was told. The error is copied, as the sanitizer cannot see its count.
struct Outcome {
  std::optional<ErrorCode> code;
  Message message;
};

class Outcomes {
 public:
  Callback<Message> next() {
    return [promise = promises_.emplace_back(std::make_shared<std::promise<Outcome>>())](
               const std::exception_ptr& failure, Message message) {
      // A second call would throw, and end the program.
      promise->set_value({code_of(failure), std::move(message)});
    };
  }
  Callback<> next_send() {
    return [done = next()](const std::exception_ptr& failure) { done(failure, {}); };
  }
  Outcome await(size_t index) { return promises_[index]->get_future().get(); }

 private:
  std::vector<std::shared_ptr<std::promise<Outcome>>> promises_;
};

TEST_P(Channels, CarryAnyMessageInOrder) {
  RandomTensors random(6);
  std::vector<Message> messages(150);
  for (Message& message : std::span(messages).subspan(1)) message = random.message();
  [[maybe_unused]] auto sent = in_background([&] {
    for (size_t index = 0; index < messages.size(); ++index) {
      near.send(messages[index], {.checksum = index % 2 == 0, .compress = index % 3 == 0});
    }
  });
  for (const Message& message : messages) ASSERT_TRUE(same(far.receive({}, kPatient), message));
}

TEST_P(Channels, AlignEveryArray) {
  Message message;
  message.set_payload("odd");
  for (const int64_t size : {1, 100, 4095, 4096, 20'000, 70'000, 3'000'001}) {
    message.add(pattern(size));
  }
  for (int index = 0; index < 2000; ++index) message.add(pattern(index % 700 + 1, index));
  for (int round = 0; round < 2; ++round) {
    const Message back = carry(message);
    EXPECT_TRUE(same(back, message));
    for (const auto& [name, tensor] : back) {
      ASSERT_EQ(reinterpret_cast<uintptr_t>(tensor.bytes().data()) % 64, 0) << name;
    }
  }
}

TEST_P(Channels, SendLargeMessagesBothWaysAtOnce) {
  const Message message = message_of({{"w", pattern(kBlocking)}});
  [[maybe_unused]] auto back = in_background([&] { far.send(message, {}, kPatient); });
  auto returned = in_background([&] { return near.receive({}, kPatient); });
  EXPECT_TRUE(same(carry(message), message));
  EXPECT_TRUE(same(returned.get(), message));
}

TEST_P(Channels, FillTheCallersTensors) {
  const Tensor large = Tensor::zeros(DType::uint8, {3 * kMiB});
  const Tensor storage = vector_of<int32_t>({9, 9, 9, 9, 9, 9});
  const Message targets = message_of({{"large", large}, {"stepped", storage.slice(0, 0, 6, 2)}});
  const Message back = carry(message_of({{"large", pattern(3 * kMiB)},
                                         {"stepped", iota<int32_t>({6}).slice(0, 0, 6, 2)},
                                         {"other", iota<float>({5})}}),
                             {}, {.into = &targets});
  EXPECT_EQ(back.at("large").bytes().data(), large.bytes().data());
  EXPECT_TRUE(same(large, pattern(3 * kMiB)));
  EXPECT_EQ(storage.to_vector<int32_t>(), (std::vector{0, 9, 2, 9, 4, 9}));
  EXPECT_TRUE(same(back.at("other"), iota<float>({5})));
}

TEST_P(Channels, ReadStraightIntoTheTarget) {
  const Message message = message_of({{"w", pattern(kMiB)}});
  const Message targets = message_of({{"w", Tensor::zeros(DType::uint8, {kMiB})}});
  // The budget has no room for a copy on the way.
  EXPECT_TRUE(
      same(carry(message, {}, {.limits = {.max_allocation = 4096}, .into = &targets}), message));
}

TEST_P(Channels, PatchABaseInPlace) {
  const Message old = message_of({{"w", pattern(3 * kMiB)}});
  const Message held = message_of({{"w", pattern(3 * kMiB)}});
  const Message next = message_of({{"w", pattern(3 * kMiB)}, {"new", pattern(20'000)}});
  next.at("w").mutable_values<uint8_t>()[2'000'000] ^= 1;
  EXPECT_TRUE(same(carry(next, {.base = &old}, {.into = &held, .base = &held}), next));
  EXPECT_TRUE(same(held.at("w"), next.at("w")));
}

TEST_P(Channels, StayOpenAfterAWrongBase) {
  const Message base = message_of({{"w", pattern(3 * kMiB)}});
  const Message other = message_of({{"w", pattern(3 * kMiB, 1)}});
  EXPECT_ERROR(carry(base, {.base = &base}), wrong_base, "'w'");
  EXPECT_ERROR(carry(base, {.base = &base}, {.into = &other, .base = &other}), wrong_base, "'w'");
  EXPECT_TRUE(same(other.at("w"), pattern(3 * kMiB, 1)));
  EXPECT_TRUE(same(carry(base), base));
}

TEST_P(Channels, RefuseABroadcastTarget) {
  const Message targets = message_of({{"w", iota<int32_t>({2}).broadcast_to({3, 2})}});
  EXPECT_ERROR(carry(message_of({{"w", iota<int32_t>({3, 2})}}), {}, {.into = &targets}),
               invalid_argument, "'w'", "overlap");
}

TEST_P(Channels, UseTheAllocatorOnceForEachWantedArray) {
  std::vector<Buffer> given;
  const Message back =
      carry(message_of({{"a", pattern(kMiB)}, {"b", pattern(10)}}), {},
            {.copy = true,
             .allocator = [&](std::string_view,
                              size_t size) { return given.emplace_back(Buffer::allocate(size)); },
             .only = [](std::string_view name) { return name == "a"; }});
  ASSERT_EQ(given.size(), 1);
  ASSERT_EQ(back.size(), 1);
  EXPECT_EQ(back.at("a").bytes().data(), given[0].data());
  EXPECT_TRUE(same(back.at("a"), pattern(kMiB)));
}

TEST_P(Channels, LetTheSenderOverwriteOnCompletion) {
  const Tensor large = pattern(128 << 10);
  const Tensor small = pattern(4);
  auto sent = in_background([&] {
    for (const Tensor& tensor : {large, small}) {
      near.send(message_of({{"w", tensor}}), {}, kPatient);
      std::ranges::fill(tensor.mutable_values<uint8_t>(), 0);
    }
  });
  sent.wait_for(200ms);
  EXPECT_TRUE(same(far.receive({}, kPatient).at("w"), pattern(128 << 10)));
  EXPECT_TRUE(same(far.receive({}, kPatient).at("w"), pattern(4)));
}

TEST_P(Channels, KeepMessagesWholeFromManyThreads) {
  constexpr int kThreads = 4;
  constexpr int kEach = 8;
  std::vector<std::future<void>> senders;
  senders.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    senders.push_back(in_background([&, thread] {
      for (int index = 0; index < kEach; ++index) {
        const int seed = (thread * kEach) + index;
        near.send(message_of({{"seed", Tensor::scalar(seed)}, {"w", pattern(300'000, seed)}}));
      }
    }));
  }
  std::set<int> seen;
  for (int index = 0; index < kThreads * kEach; ++index) {
    const Message message = far.receive({}, kPatient);
    const int seed = message.at("seed").values<int>()[0];
    EXPECT_TRUE(same(message.at("w"), pattern(300'000, seed)));
    seen.insert(seed);
  }
  EXPECT_EQ(seen.size(), kThreads * kEach);
}

TEST_P(Channels, StayOpenAfterAFailureBetweenMessages) {
  EXPECT_ERROR(far.receive({}, {10ms}), timeout, far.peer(), "0.01 s");
  EXPECT_ERROR(far.receive({}, {.interrupted = [] { return true; }}), cancelled);
  EXPECT_THROW(far.receive({}, {.interrupted = []() -> bool { throw std::domain_error("x"); }}),
               std::domain_error);
  std::stop_source source;
  auto waiting = in_background(
      [&] { EXPECT_ERROR(far.receive({}, {.stop = source.get_token()}), cancelled); });
  waiting.wait_for(10ms);
  source.request_stop();
  waiting.get();
  const Tensor on_device = Tensor::strided(Buffer::zeros(4), DType::int32, {1}, {1}, 0, {2, 0});
  EXPECT_ERROR(near.send(message_of({{"w", on_device}})), unsupported, "cuda:0");

  const Message message = message_of({{"w", pattern(9)}});
  EXPECT_TRUE(same(carry(message), message));
}

TEST_P(Channels, CloseAfterAFailureInsideAMessage) {
  EXPECT_ERROR(near.send(message_of({{"w", pattern(kBlocking)}}), {}, {100ms}), timeout);
  EXPECT_FALSE(near.is_open());
  EXPECT_ERROR(near.send({}), timeout, "sending to");
  EXPECT_ERROR(near.receive(), timeout, "sending to");
  EXPECT_ERROR(far.receive({}, kPatient), truncated, "bytes of a message");
}

TEST_P(Channels, DeliverWhatWasSentBeforeClosing) {
  const Message message = message_of({{"w", pattern(1000)}});
  near.send(message);
  near = {};
  EXPECT_TRUE(same(far.receive({}, kPatient), message));
  EXPECT_ERROR(far.receive({}, kPatient), closed, "peer closed");
  EXPECT_ERROR(near.send(message), closed);
}

TEST_P(Channels, CompleteAsynchronousOperationsInOrder) {
  Outcomes received;
  Outcomes sent;
  constexpr int kCount = 20;
  const auto part = [](int index) { return message_of({{"w", pattern(index * 90'001, index)}}); };
  for (int index = 0; index < kCount; ++index) {
    far.async_receive({}, kPatient, received.next());
    near.async_send(part(index), {}, kPatient, sent.next_send());
  }
  near.async_send(part(kCount), {}, kPatient, sent.next_send());
  EXPECT_TRUE(same(far.receive({}, kPatient), part(kCount)));
  for (int index = 0; index < kCount; ++index) {
    EXPECT_EQ(sent.await(index).code, std::nullopt);
    EXPECT_TRUE(same(received.await(index).message, part(index)));
  }
}

TEST_P(Channels, CompleteEveryPendingOperationOnceOnTheFirstFailure) {
  Outcomes outcomes;
  near.async_receive({}, {}, outcomes.next());
  near.async_receive({}, {}, outcomes.next());
  [[maybe_unused]] auto blocked =
      in_background([&] { EXPECT_ERROR(near.receive(), timeout, "sending to"); });
  near.async_send(message_of({{"w", pattern(kBlocking)}}), {}, {200ms}, outcomes.next_send());
  near.async_send({}, {}, {}, outcomes.next_send());
  for (size_t index = 0; index < 4; ++index)
    EXPECT_EQ(outcomes.await(index).code, ErrorCode::timeout);
}

TEST_P(Channels, CompletePendingOperationsWhenDestroyed) {
  Outcomes outcomes;
  near.async_receive({}, {}, outcomes.next());
  near = {};
  near.async_receive({}, {}, outcomes.next());
  EXPECT_EQ(outcomes.await(0).code, ErrorCode::closed);
  EXPECT_EQ(outcomes.await(1).code, ErrorCode::closed);
}

TEST_P(Channels, BoundTheSendQueueAndCancelWithinIt) {
  open({.max_queued_bytes = kBlocking + kMiB});
  const Message large = message_of({{"w", pattern(kBlocking)}});
  const Message small = message_of({{"w", pattern(2 * kMiB)}});
  Outcomes outcomes;
  std::stop_source source;
  near.async_send(large, {}, kPatient, outcomes.next_send());
  near.async_send(large, {}, {.stop = source.get_token()}, outcomes.next_send());
  near.async_send(small, {}, kPatient, outcomes.next_send());
  EXPECT_EQ(outcomes.await(2).code, ErrorCode::limit_exceeded);
  source.request_stop();
  EXPECT_EQ(outcomes.await(1).code, ErrorCode::cancelled);
  near.async_send(small, {}, kPatient, outcomes.next_send());
  EXPECT_TRUE(same(far.receive({}, kPatient), large));
  EXPECT_TRUE(same(far.receive({}, kPatient), small));
  EXPECT_EQ(outcomes.await(3).code, std::nullopt);
}

INSTANTIATE_TEST_SUITE_P(Over, Channels, testing::Values("tcp", "unix", "tls"),
                         [](const auto& each) { return each.param; });

TEST(Channel, DeliversWhatWasSentBeforeClosingWithInputUnread) {
  Listener listener("tcp://:0", standard_registry());
  auto [near, far] = connect_to(listener);
  far.send({});
  // More than the peer's window, so that some of it is still with the sender's system.
  const Tensor sent = pattern(kMiB / 4);
  near.send(message_of({{"w", sent}}), {}, kPatient);
  near.close();
  near = {};
  EXPECT_TRUE(same(far.receive({}, kPatient).at("w"), sent));
}

TEST(Channel, DeliversWhatWasSentThoughThePeerSendsAfterTheEnd) {
  Listener listener("tcp://:0", standard_registry());
  const Tensor sent = pattern(kMiB / 4);
  for (const bool closed_first : {true, false}) {
    auto [near, far] = connect_to(listener);
    far.send({});
    near.send(message_of({{"w", sent}}), {}, kPatient);
    if (closed_first) near.close();
    near = {};
    far.send(message_of({{"w", pattern(kBlocking)}}), {}, kPatient);
    EXPECT_TRUE(same(far.receive({}, kPatient).at("w"), sent));
    EXPECT_ERROR(far.receive({}, kPatient), closed);
  }
}

TEST(Channel, EndsAPendingReceiveWhileItLingers) {
  Listener listener("tcp://:0", standard_registry());
  const Tensor sent = pattern(kMiB / 4);
  for (const bool blocking : {true, false}) {
    Ends ends = connect_to(listener);
    ends.near.send(message_of({{"w", sent}}), {}, kPatient);
    auto pending = in_background([&] {
      if (blocking) {
        EXPECT_ERROR(ends.near.receive({}, kPatient), closed);
        return;
      }
      const auto failed = std::make_shared<std::promise<bool>>();
      ends.near.async_receive({}, kPatient,
                              [failed](const std::exception_ptr& error, const Message&) {
                                failed->set_value(error != nullptr);
                              });
      EXPECT_TRUE(failed->get_future().get());
    });
    EXPECT_EQ(pending.wait_for(50ms), std::future_status::timeout);
    ends.near.close();
    pending.get();
    // Had the receive lasted as long as the socket, this would reset the connection.
    ends.far.send({});
    EXPECT_TRUE(same(ends.far.receive({}, kPatient).at("w"), sent));
  }
}

TEST(Channel, StaysOpenAfterAMissingCodec) {
  Listener listener(":0", Registry::Builder().build());
  auto [near, far] = connect_to(listener);
  const Message message = message_of({{"w", pattern(5000)}});
  Message plain;
  plain.set_payload("next");
  for (const Message& each : {message, message, plain}) near.send(each);
  EXPECT_ERROR(far.receive({}, kPatient), missing_codec, "'dense'");
  EXPECT_ERROR(far.receive({.into = &message}, kPatient), missing_codec, "'dense'");
  EXPECT_TRUE(same(far.receive({}, kPatient), plain));
}

TEST(Channel, AdoptsASocket) {
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  Channel one = Channel::adopt(ends[0], standard_registry());
  Channel other = Channel::adopt(ends[1], standard_registry());
  EXPECT_ERROR(other.receive({}, {0s}), timeout);
  one.send(message_of({{"w", pattern(5)}}));
  EXPECT_TRUE(same(other.receive({}, {0s}).at("w"), pattern(5)));
  EXPECT_ERROR(Channel::adopt(-1, standard_registry()), invalid_argument, "not a stream socket");
}

}  // namespace
}  // namespace tensorwire::test
