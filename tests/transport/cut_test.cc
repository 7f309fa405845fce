// A connection that ends at every offset of a message, which follows a whole one.
#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>

#include "cli/conformance/random_tensors.h"
#include "tests/transport/support.h"

namespace tensorwire::test {
namespace {

Message every_kind() {
  conformance::RandomTensors random(3);
  Message message = message_of({{"dense", Tensor::zeros(DType::float32, {64})},
                                {"strided", iota<int16_t>({3, 4}).slice(1, 0, 4, 2)},
                                {"coo", random.sparse_coo(DType::uint8)},
                                {"rows", random.selected_rows(DType::uint8)},
                                {"strings", random.strings({3})}});
  message.set_payload("payload");
  message.metadata()["key"] = "value";
  return message;
}

// Takes the next message of `channel`, or throws.
using Receive = Message (*)(Channel& channel);

Message blocking(Channel& channel) { return channel.receive({}, kPatient); }

Message asynchronous(Channel& channel) {
  // The error's code alone crosses threads: ThreadSanitizer cannot see an exception's count.
  using Outcome = std::pair<std::optional<ErrorCode>, Message>;
  const auto outcome = std::make_shared<std::promise<Outcome>>();
  channel.async_receive({}, kPatient, [outcome](const std::exception_ptr& error, Message message) {
    outcome->set_value({code_of(error), std::move(message)});
  });
  const auto [code, message] = outcome->get_future().get();
  if (!code) return message;
  EXPECT_TRUE(message.empty() && message.payload().empty() && message.metadata().empty());
  throw Error(*code, "the receive failed");
}

class Cuts : public testing::Test {
 protected:
  static void TearDownTestSuite() { fmt::print("{} cuts tried, {} missed\n", tried, missed); }

  /// Calls `cut(offset)` for a channel that carries `first` and then ends, for every offset below
  /// `end`. An error says `truncated` from offset `inside` on.
  void expect_errors(size_t end, size_t inside, const std::function<Channel(size_t)>& cut) const {
    for (size_t offset = 0; offset < end; ++offset) {
      for (const Receive receive : {blocking, asynchronous}) {
        Channel channel = cut(offset);
        ASSERT_TRUE(same(receive(channel), first)) << offset;
        const ErrorCode code = offset < inside ? ErrorCode::closed : ErrorCode::truncated;
        const testing::AssertionResult refused = throws([&] { receive(channel); }, code);
        ++tried;
        missed += refused ? 0 : 1;
        ASSERT_TRUE(refused) << offset;
        ASSERT_FALSE(channel.is_open()) << offset;
      }
    }
  }

  /// Carries `first` and `bytes`, and has already been closed.
  Channel unix_socket_with(std::string_view bytes) const {
    std::array<int, 2> ends{};
    EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
    const Descriptor sender(ends[0]);
    const std::string all = first_bytes + std::string(bytes);
    EXPECT_EQ(send(sender.get(), all.data(), all.size(), MSG_DONTWAIT), std::ssize(all));
    return Channel::adopt(ends[1], standard_registry());
  }

  static inline int tried = 0;
  static inline int missed = 0;
  const Message first = message_of({{"first", iota<float>({5})}});
  const std::string first_bytes = bytes_of(first);
};

TEST_F(Cuts, OfEveryKindAndFilter) {
  const Message message = every_kind();
  // The last is large enough to be read straight into its place.
  for (const std::string& bytes :
       {bytes_of(message), bytes_of(message, {.checksum = false}),
        bytes_of(message, {.checksum = true, .compress = true}),
        bytes_of(message, {.checksum = false, .compress = true}), bytes_of({}),
        bytes_of(message_of({{"w", pattern(4200)}}), {.checksum = false})}) {
    expect_errors(bytes.size(), 1,
                  [&](size_t offset) { return unix_socket_with(bytes.substr(0, offset)); });
    Channel whole = unix_socket_with(bytes);
    blocking(whole);
    EXPECT_TRUE(same(blocking(whole), wire::decode(Buffer::copy(bytes), standard_registry())));
  }
}

TEST_F(Cuts, AroundTheEndOfAFrame) {
  const TempFolder folder;
  const Registry registry =
      Registry::Builder().add_standard_plugins().add_rule({.filters = {{"zstd"}}}).build();
  wire::FileWriter writer(folder / "frames.tw", registry);
  // Each is large enough for a frame of its own, and shrinks to a few bytes.
  for (const char* name : {"a", "b"}) writer.add(name, Tensor::zeros(DType::uint8, {1 << 20}));
  writer.finish();
  const std::string bytes = read_file(folder / "frames.tw");
  ASSERT_NE(bytes.find(bytes.substr(0, 4), 1), std::string::npos);
  expect_errors(bytes.size(), 1,
                [&](size_t offset) { return unix_socket_with(bytes.substr(0, offset)); });
}

TEST_F(Cuts, OfTcpByClosingAndByResetting) {
  Listener listener(":0", standard_registry());
  const std::string bytes = bytes_of(every_kind());
  for (const auto end : {&RawSocket::close, &RawSocket::reset}) {
    expect_errors(bytes.size(), 1, [&](size_t offset) {
      RawSocket raw(listener.address());
      Channel channel = listener.accept(kPatient);
      raw.write(first_bytes + bytes.substr(0, offset));
      (raw.*end)();
      return channel;
    });
  }
}

// Returns what `socket` has, after at most a millisecond.
std::string read_briefly(int socket) {
  pollfd wanted{socket, POLLIN, 0};
  poll(&wanted, 1, 1);
  std::string bytes(4096, 0);
  bytes.resize(std::max<ssize_t>(recv(socket, bytes.data(), bytes.size(), MSG_DONTWAIT), 0));
  return bytes;
}

// A message this small is one record, of which nothing is decrypted until all of it has come.
TEST_F(Cuts, OfTlsRecords) {
  constexpr size_t kRecordOverhead = 22;
  const ChannelOptions options{.tls = credentials()};
  Listener listener(":0", standard_registry(), options);
  const ReservedPort relay;
  ASSERT_EQ(listen(relay.get(), 1), 0);
  const size_t record = bytes_of({}).size() + kRecordOverhead;
  expect_errors(record, record, [&](size_t offset) {
    auto connected = in_background(
        [&] { return Channel::connect(relay.address(), standard_registry(), options, kPatient); });
    auto accepted = in_background([&] { return listener.accept(kPatient); });
    const Descriptor near(accept(relay.get(), nullptr, nullptr));
    const RawSocket far(listener.address());
    while (connected.wait_for(0s) != std::future_status::ready) {
      far.write(read_briefly(near.get()));
      const std::string answer = read_briefly(far.get());
      send(near.get(), answer.data(), answer.size(), MSG_NOSIGNAL);
    }
    Channel client = connected.get();
    client.send(first);
    client.send({});
    client.close();
    std::string sent(4096, 0);
    sent.resize(recv(near.get(), sent.data(), sent.size(), MSG_WAITALL));
    EXPECT_EQ(sent.size(), first_bytes.size() + kRecordOverhead + record);
    far.write(sent.substr(0, sent.size() - record + offset));
    return accepted.get();
  });
}

}  // namespace
}  // namespace tensorwire::test
