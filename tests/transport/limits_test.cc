// Each limit of a channel, at its value and just past it.
#include <cstring>

#include "tests/transport/support.h"

namespace tensorwire::test {
namespace {

Message carry(const Message& message, const Limits& limits, const ChannelOptions& options = {}) {
  Listener listener(":0", standard_registry(), options);
  Ends ends = connect_to(listener);
  ends.near.send(message, {}, kPatient);
  return ends.far.receive({.limits = limits}, kPatient);
}

TEST(ChannelLimits, CountTheBytesOfAMessageExactly) {
  const Message message = message_of({{"a", pattern(20'000)}, {"b", pattern(3)}});
  const uint64_t size = bytes_of(message).size();
  EXPECT_TRUE(same(carry(message, {.max_allocation = size}), message));
  EXPECT_ERROR(carry(message, {.max_allocation = size - 1}), limit_exceeded, "max_allocation");
  EXPECT_TRUE(same(carry(message, {}, {.max_shared_allocation = size}), message));
  EXPECT_ERROR(carry(message, {}, {.max_shared_allocation = size - 1}), limit_exceeded,
               "max_shared_allocation");
}

TEST(ChannelLimits, HoldTheHeaderToItsOwn) {
  const Message message = message_of({{"a", iota<float>({1, 2, 3})}, {"b", pattern(3)}});
  uint32_t header = 0;
  std::memcpy(&header, &bytes_of(message)[12], sizeof header);
  EXPECT_TRUE(
      same(carry(message, {.max_rank = 3, .max_tensors = 2, .max_header_bytes = header}), message));
  EXPECT_ERROR(carry(message, {.max_rank = 2}), limit_exceeded, "rank");
  EXPECT_ERROR(carry(message, {.max_tensors = 1}), limit_exceeded, "max_tensors");
  EXPECT_ERROR(carry(message, {.max_header_bytes = header - 1U}), limit_exceeded,
               "max_header_bytes");
}

TEST(ChannelLimits, RefuseASendOnceTheQueueHasReachedItsBound) {
  constexpr int64_t kSize = 24 << 20;  // More than a socket takes.
  constexpr uint64_t kQueued = kSize + 1024;
  const Message large = message_of({{"w", pattern(kSize)}});
  for (const uint64_t bound : {kQueued, kQueued + 1}) {
    Listener listener(":0", standard_registry());
    Ends ends = connect_to(listener, {.max_queued_bytes = bound});
    const auto second = std::make_shared<std::promise<std::optional<ErrorCode>>>();
    ends.near.async_send(large, {}, kPatient, [](const std::exception_ptr&) {});
    ends.near.async_send({}, {}, kPatient, [second](const std::exception_ptr& error) {
      second->set_value(code_of(error));
    });
    EXPECT_TRUE(same(ends.far.receive({}, kPatient), large));
    EXPECT_EQ(second->get_future().get() == ErrorCode::limit_exceeded, bound == kQueued);
    EXPECT_TRUE(ends.near.is_open());
  }
}

TEST(ChannelLimits, TakeAUnixPathOf107Bytes) {
  const TempFolder folder;
  const std::string address = "unix://" + folder / std::string(106 - folder.path().size(), 's');
  Listener listener(address, standard_registry());
  EXPECT_EQ(listener.address(), address);
  EXPECT_TRUE(connect_to(listener).far.is_open());
  EXPECT_ERROR(Listener(address + "s", standard_registry()), invalid_argument, "107 bytes");
}

TEST(ChannelLimits, DropASilentNewcomerOnlyPast128) {
  int dropped = 0;
  Listener listener(":0", standard_registry(),
                    {.tls = credentials(), .on_refused = [&](const Error&) { ++dropped; }});
  std::vector<RawSocket> silent;
  silent.reserve(129);
  while (silent.size() < 128) silent.emplace_back(listener.address());
  EXPECT_ERROR(listener.accept({1200ms}), timeout);
  EXPECT_EQ(dropped, 0);
  silent.emplace_back(listener.address());
  EXPECT_ERROR(listener.accept({.timeout = 120s, .interrupted = [&] { return dropped != 0; }}),
               cancelled);
  EXPECT_EQ(dropped, 1);
}

}  // namespace
}  // namespace tensorwire::test
