// 200 clients trade messages with listeners, and hang up at random. It runs for SOAK_SECONDS, from
// SOAK_SEED. The run is in rounds, and memory and descriptors are counted between them.
#include <fmt/core.h>
#include <malloc.h>
#include <sys/socket.h>
#include <tensorwire/settings.h>

#include <algorithm>
#include <filesystem>
#include <thread>

#include "cli/conformance/random_tensors.h"
#include "tests/transport/support.h"

namespace tensorwire::test {
namespace {

using conformance::RandomTensors;
using Clock = std::chrono::steady_clock;

constexpr int kClients = 200;
constexpr int kSamples = 256;
constexpr int64_t kMiB = 1 << 20;

int64_t setting(const char* name, int64_t otherwise) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::stoll(text) : otherwise;
}

// Messages of every kind, from empty to 4 MiB. Both sides know them by number.
struct Samples {
  explicit Samples(uint64_t seed) {
    RandomTensors random(seed);
    const std::array<std::string_view, 4> names{"plain", "zstd", "lz4", "float"};
    for (int index = 0; index < kSamples; ++index) {
      Message message = index == 0 ? Message() : random.message();
      if (index % 2 == 1) {
        const int64_t count = random.number(1, int64_t{1} << random.number(4, 20));
        message.add(names[random.number(0, 3)],
                    index % 4 == 1 ? random.dense(DType::float32, {count}) : iota<float>({count}));
      }
      // Most of it is as in the base, so that a delta has something to leave out.
      if (index % 7 == 0 && index != 0) {
        const Tensor changed = base.at("delta").clone();
        changed.mutable_values<float>()[index] = -1;
        message.add("delta", changed);
      }
      messages.push_back(std::move(message));
    }
  }

  /// A copy that says which it is, and which exchange it belongs to.
  Message labelled(int64_t index, const std::string& exchange) const {
    Message message = messages[index];
    message.metadata()["sample"] = std::to_string(index);
    message.metadata()["exchange"] = exchange;
    return message;
  }

  EncodeOptions encoding(int64_t index) const {
    return {.checksum = index % 5 != 0,
            .compress = index % 3 == 0,
            .base = index % 7 == 0 ? &base : nullptr};
  }

  std::vector<Message> messages;
  Message base = message_of({{"delta", iota<float>({20'000})}});
  Registry registry = Registry::Builder()
                          .add_standard_plugins()
                          .add_rule({.names = {"zstd"}, .filters = {{"zstd"}}})
                          .add_rule({.names = {"lz4"}, .filters = {{"shuffle"}, {"lz4"}}})
                          .add_rule({.names = {"float"}, .filters = {{"float"}}})
                          .build();
};

// The answer to a sample is another sample.
int64_t answer_to(int64_t index) { return ((index * 37) + 11) % kSamples; }

struct Tally {
  void check(const Message& received, const Message& expected) {
    ++messages;
    for (const auto& [name, tensor] : received) bytes += static_cast<int64_t>(tensor.byte_size());
    const testing::AssertionResult equal = same(received, expected);
    wrong += equal ? 0 : 1;
    EXPECT_TRUE(equal);
  }

  /// Only the end of a connection may be reported.
  void hear(const Error& error) {
    if (error.code() == ErrorCode::truncated) {
      ++truncated;
    } else if (error.code() != ErrorCode::closed) {
      ADD_FAILURE() << error.what();
    }
  }

  std::atomic<int64_t> messages = 0;
  std::atomic<int64_t> bytes = 0;
  std::atomic<int64_t> wrong = 0;
  std::atomic<int64_t> connections = 0;
  std::atomic<int64_t> truncated = 0;
  std::atomic<int64_t> sessions = 0;  // Open now, as the servers see it.
};

// The server's end of one connection. Its pending operation keeps it alive.
class Session : public std::enable_shared_from_this<Session> {
 public:
  Session(Channel channel, const Samples& samples, Tally& tally)
      : channel_(std::move(channel)), samples_(samples), tally_(tally) {
    ++tally_.sessions;
    ++tally_.connections;
  }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    channel_ = {};
    --tally_.sessions;
  }

  void receive() {
    channel_.async_receive(
        {.base = &samples_.base}, {},
        [self = shared_from_this()](const std::exception_ptr& error, Message request) {
          if (self->succeeded(error)) self->answer(std::move(request));
        });
  }

 private:
  bool succeeded(const std::exception_ptr& failure) {
    try {
      if (failure) std::rethrow_exception(failure);
    } catch (const Error& error) {
      tally_.hear(error);
    }
    return !failure;
  }

  void answer(Message request) {
    const bool hang_up = request.metadata().erase("hang up") != 0;
    const int64_t index = std::stoll(request.metadata().at("sample"));
    const std::string exchange = request.metadata().at("exchange");
    tally_.check(request, samples_.labelled(index, exchange));
    // With no time, a send ends wherever its first turn does.
    channel_.async_send(samples_.labelled(answer_to(index), exchange),
                        samples_.encoding(answer_to(index)), hang_up ? Wait{0s} : Wait{},
                        [self = shared_from_this(), hang_up](const std::exception_ptr& error) {
                          if (!hang_up && self->succeeded(error)) self->receive();
                        });
  }

  Channel channel_;
  const Samples& samples_;
  Tally& tally_;
};

class Server {
 public:
  Server(const std::optional<Tls>& tls, const Samples& samples, Tally& tally)
      // The budget is less than a run carries, so one that is not given back runs out.
      : listener_(":0", samples.registry, {.tls = tls, .max_shared_allocation = 256 * kMiB}),
        thread_([this, &samples, &tally](const std::stop_token& stop) {
          EXPECT_ERROR(
              for (;;) std::make_shared<Session>(listener_.accept({.stop = stop}), samples, tally)
                  ->receive(),
              cancelled);
        }) {}

  std::string address() const { return listener_.address(); }

 private:
  Listener listener_;
  std::jthread thread_;
};

class Client {
 public:
  /// A steady one keeps its connection for the whole run.
  Client(uint64_t seed, std::string address, std::optional<Tls> tls, bool steady,
         const Samples& samples, Tally& tally)
      : random_(seed),
        address_(std::move(address)),
        tls_(std::move(tls)),
        steady_(steady),
        samples_(samples),
        tally_(tally) {}

  void run_until(Clock::time_point end) {
    try {
      do {
        std::this_thread::sleep_for(std::chrono::milliseconds(random_.number(0, 400)));
        take_turn();
      } while (Clock::now() < end);
    } catch (const Error& error) {
      ADD_FAILURE() << error.what();
    }
    if (!steady_) disconnect();
  }

 private:
  void take_turn() {
    if (!channel_.is_open()) connect();
    const int64_t index = random_.number(0, kSamples - 1);
    const std::string exchange = std::to_string(random_.number(0, INT64_MAX - 1));
    Message request = samples_.labelled(index, exchange);
    const EncodeOptions encoding = samples_.encoding(index);
    switch (steady_ ? -1 : random_.number(0, 24)) {
      case 0:  // Between messages.
        return disconnect();
      case 1:  // Inside the request.
        send_part(request, encoding);
        return disconnect();
      case 2:  // Before or inside the answer.
        channel_.send(request, encoding, kPatient);
        if (char first = 0; raw_) recv(raw_->get(), &first, 1, 0);
        return disconnect();
      case 3:  // The server's turn to hang up.
        request.metadata()["hang up"] = "";
        channel_.send(request, encoding, kPatient);
        try {
          await_answer(index, exchange);
        } catch (const Error& error) {
          tally_.hear(error);
        }
        return disconnect();
      default:
        channel_.send(request, encoding, kPatient);
        await_answer(index, exchange);
    }
  }

  void await_answer(int64_t index, const std::string& exchange) {
    tally_.check(channel_.receive({.base = &samples_.base}, kPatient),
                 samples_.labelled(answer_to(index), exchange));
  }

  void send_part(const Message& request, const EncodeOptions& encoding) {
    if (!raw_) {
      // With no time, a send ends wherever its first turn does.
      try {
        channel_.send(request, encoding, {0s});
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::timeout);
      }
      return;
    }
    const Buffer bytes = wire::encode_flat(request, samples_.registry, encoding);
    raw_->write(bytes.text().substr(0, random_.number(1, std::ssize(bytes) - 1)));
  }

  void connect() {
    if (tls_) {
      channel_ = Channel::connect(address_, samples_.registry, {.tls = tls_}, kPatient);
    } else {
      channel_ = Channel::adopt(dup(raw_.emplace(address_).get()), samples_.registry);
    }
  }

  void disconnect() {
    channel_ = {};
    if (raw_ && random_.number(0, 1) == 0) raw_->reset();
    raw_ = std::nullopt;
  }

  RandomTensors random_;
  std::string address_;
  std::optional<Tls> tls_;
  bool steady_;
  const Samples& samples_;
  Tally& tally_;
  std::optional<RawSocket> raw_;  // The channel's socket, unless it has TLS.
  Channel channel_;
};

int64_t open_descriptors() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
}

int64_t open_sockets() {
  return std::ranges::count_if(std::filesystem::directory_iterator("/proc/self/fd"),
                               [](const auto& entry) {
                                 std::error_code closed;
                                 return entry.is_socket(closed);
                               });
}

// What the process holds once it has given back all that it can.
struct Holdings {
  static Holdings count() {
    release_idle_memory();
    malloc_trim(0);
    const struct mallinfo2 heap = mallinfo2();
    return {open_descriptors(), static_cast<int64_t>(heap.uordblks + heap.hblkhd),
            resident_bytes()};
  }

  int64_t descriptors;
  int64_t heap;
  int64_t resident;
};

// Sessions and lingering sockets end a little after their clients.
bool eventually(const std::function<bool()>& holds) {
  for (const auto end = Clock::now() + 60s; !holds(); std::this_thread::sleep_for(10ms)) {
    if (Clock::now() > end) return false;
  }
  return true;
}

TEST(Soak, NoMessageIsWrongAndNothingGrows) {
  const std::chrono::seconds length(setting("SOAK_SECONDS", 3));
  const uint64_t seed = setting("SOAK_SEED", 1);
  const int64_t rounds = std::max<int64_t>(3, length / 30s);
  const Samples samples(seed);
  Tally tally;
  const Server plain({}, samples, tally);
  const Server secure(credentials(), samples, tally);
  const int64_t idle_sockets = open_sockets();
  // The library keeps a few descriptors from its first use of TLS and of its thread on.
  Channel::connect(secure.address(), samples.registry, {.tls = credentials()}, kPatient);
  ASSERT_TRUE(eventually([&] { return tally.connections == 1 && tally.sessions == 0; }));
  ASSERT_TRUE(eventually([&] { return open_sockets() == idle_sockets; }));
  const int64_t unconnected = open_descriptors();

  std::vector<Client> clients;
  clients.reserve(kClients);
  for (int index = 0; index < kClients; ++index) {
    const bool tls = index % 4 == 0;
    clients.emplace_back((seed * kClients) + index, (tls ? secure : plain).address(),
                         tls ? std::optional(credentials()) : std::nullopt, index % 10 == 0,
                         samples, tally);
  }
  // A steady connection has both ends here, the duplicate that the server waits on, and without TLS
  // the client's raw socket.
  constexpr int kSteady = kClients / 10;
  const int64_t steady_descriptors = unconnected + (3 * kSteady) + (kSteady / 2);

  fmt::print(
      "round  messages     MiB  connections  cut inside  wrong  descriptors  heap KiB  resident "
      "KiB\n");
  std::vector<Holdings> held;
  for (int64_t round = 1; round <= rounds && !HasFailure(); ++round) {
    const Clock::time_point end = Clock::now() + (Clock::duration(length) / rounds);
    {
      std::vector<std::jthread> threads;
      threads.reserve(kClients);
      for (Client& client : clients)
        threads.emplace_back([&client, end] { client.run_until(end); });
    }
    EXPECT_TRUE(eventually(
        [&] { return tally.sessions == kSteady && open_descriptors() == steady_descriptors; }));
    const Holdings now = held.emplace_back(Holdings::count());
    fmt::print("{:5}{:10}{:8}{:13}{:12}{:7}{:13}{:10}{:14}\n", round, tally.messages.load(),
               tally.bytes / kMiB, tally.connections.load(), tally.truncated.load(),
               tally.wrong.load(), now.descriptors, now.heap >> 10, now.resident >> 10);
    std::fflush(stdout);
  }
  clients.clear();
  ASSERT_TRUE(eventually([&] { return tally.sessions == 0; }));
  EXPECT_TRUE(eventually([&] { return open_descriptors() <= unconnected; }));
  EXPECT_GT(tally.truncated, 0);
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // They keep what is freed.
  // The buffers of steady connections grow to the largest message that each has seen.
  const Holdings& warm = held[held.size() / 3];
  EXPECT_LT(held.back().heap - warm.heap, 8 * kMiB);
  EXPECT_LT(held.back().resident - warm.resident, 16 * kMiB);
#endif
}

}  // namespace
}  // namespace tensorwire::test
