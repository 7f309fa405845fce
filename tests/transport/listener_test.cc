// Addresses, the defaults that keep a listener private, TLS, and peers that misbehave.
#include <openssl/ssl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>

#include "tests/transport/support.h"

namespace tensorwire::test {
namespace {

constexpr int64_t kMiB = 1 << 20;

Listener listen_on(std::string_view address, const ChannelOptions& options = {}) {
  return {address, standard_registry(), options};
}

Channel call(std::string_view address, const ChannelOptions& options = {},
             const Wait& wait = kPatient) {
  return Channel::connect(address, standard_registry(), options, wait);
}

void expect_serves(Listener& listener, const ChannelOptions& options = {}) {
  Ends ends = connect_to(listener, options);
  ends.near.send(message_of({{"w", pattern(100)}}));
  EXPECT_TRUE(same(ends.far.receive({}, kPatient).at("w"), pattern(100)));
}

TEST(Address, MeansLoopbackWithoutAHost) {
  for (const char* address : {"tcp://:0", ":0", "0", "tcp://0", " TCP://127.0.0.1:0/\r\n"}) {
    EXPECT_TRUE(listen_on(address).address().starts_with("tcp://127.0.0.1:")) << address;
  }
}

TEST(Address, IsRefusedWithItsFault) {
  EXPECT_ERROR(listen_on(""), invalid_argument, "no port");
  EXPECT_ERROR(listen_on("tcp://127.0.0.1"), invalid_argument, "no port");
  EXPECT_ERROR(listen_on("tcp://127.0.0.1:65536"), invalid_argument, "no port");
  EXPECT_ERROR(listen_on("udp://127.0.0.1:0"), invalid_argument, "scheme");
  EXPECT_ERROR(listen_on("tcp://::1:0"), invalid_argument, "brackets");
  EXPECT_ERROR(listen_on("unix://"), invalid_argument, "no path");
  const TempFolder folder;
  EXPECT_ERROR(call("unix://" + folder / std::string(200, 'x')), invalid_argument, "107 bytes");
}

TEST(Listener, RefusesToBeReachableBeforeItBinds) {
  // The port is taken, so a bind could only fail, and with another error.
  const Listener holder = listen_on(":0");
  const std::string port = holder.address().substr(holder.address().rfind(':'));
  for (const std::string host : {"0.0.0.0", "0", "[::]", "[::ffff:0.0.0.0]"}) {
    EXPECT_ERROR(listen_on(host + port), invalid_argument, "TLS", "insecure");
    EXPECT_ERROR(socket_link(host + port, 0, 2), invalid_argument, "TLS", "insecure");
  }
  EXPECT_ERROR(listen_on(holder.address()), io, "in use");
}

TEST(Listener, KeepsAUnixSocketPrivateAndRemovesIt) {
  const TempFolder folder;
  const mode_t mask = umask(0);
  {
    Listener listener = listen_on("unix://" + folder / "s");
    using std::filesystem::perms;
    EXPECT_EQ(std::filesystem::status(folder / "s").permissions(),
              perms::owner_read | perms::owner_write);
    EXPECT_ERROR(listen_on(listener.address()), io, "in use");
    expect_serves(listener);
  }
  umask(mask);
  EXPECT_TRUE(folder.names().empty());
}

TEST(Listener, ReplacesAStaleSocketAndNoOtherFile) {
  const TempFolder folder;
  ASSERT_EQ(mknod((folder / "stale").c_str(), S_IFSOCK | 0600, 0), 0);
  Listener listener = listen_on("unix://" + folder / "stale");
  expect_serves(listener);
  write_file(folder / "data", "kept");
  EXPECT_ERROR(listen_on("unix://" + folder / "data"), io);
  EXPECT_EQ(read_file(folder / "data"), "kept");
}

TEST(Listener, EndsAnAcceptOnTimeoutAndOnClosing) {
  const TempFolder folder;
  for (const std::string& address : {std::string(":0"), "unix://" + folder / "s"}) {
    Listener listener = listen_on(address);
    EXPECT_ERROR(listener.accept({5ms}), timeout, listener.address());
    auto waiting = in_background([&] { EXPECT_ERROR(listener.accept(kPatient), closed); });
    waiting.wait_for(10ms);
    listener.close();
  }
}

TEST(Connect, FailsAtOnceOrAwaitsTheListener) {
  const ReservedPort port;
  EXPECT_ERROR(call(port.address()), io, port.address(), "refused");
  EXPECT_ERROR(call(port.address(), {.await_listener = true}, {20ms}), timeout, "refused");
  auto early = in_background([&] { return call(port.address(), {.await_listener = true}); });
  early.wait_for(10ms);
  const Listener listener = listen_on(port.address());
  EXPECT_TRUE(early.get().is_open());
}

TEST(Listener, ReadsTheBytesOfAFileInAnySlicing) {
  Listener listener = listen_on(":0");
  const RawSocket raw(listener.address());
  Channel channel = listener.accept(kPatient);
  Message message = message_of({{"a", iota<double>({3})}, {"b", iota<int16_t>({7})}});
  message.set_payload("abc");
  auto received = in_background([&] { return channel.receive({}, kPatient); });
  for (const char byte : bytes_of(message)) {
    raw.write({&byte, 1});
    std::this_thread::sleep_for(50us);
  }
  EXPECT_TRUE(same(received.get(), message));
}

TEST(Listener, SurvivesGarbageAndDamage) {
  Listener listener = listen_on(":0");
  const auto receive = [&](const std::string& bytes) {
    RawSocket(listener.address()).write(bytes);
    return listener.accept(kPatient).receive({}, kPatient);
  };
  EXPECT_ERROR(receive("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n"), bad_data, "tcp://127.0.0.1:");
  std::string bytes = bytes_of(message_of({{"w", pattern(5000)}}));
  EXPECT_ERROR(receive(bytes.substr(0, 3000)), truncated, "3000 bytes");
  bytes[3000] ^= 1;
  EXPECT_ERROR(receive(bytes), checksum_mismatch, "'w'");
  expect_serves(listener);
}

TEST(Channel, SendsChecksumsUnlessToldNotTo) {
  Listener listener = listen_on(":0");
  const RawSocket raw(listener.address());
  Channel channel = listener.accept(kPatient);
  const Message message = message_of({{"w", pattern(100)}});
  const std::string expected =
      bytes_of(message) + wire::encode(message, standard_registry()).copy_to_string();
  channel.send(message);
  channel.send(message, {.checksum = false});
  channel.close();
  std::string bytes(expected.size() + 1, 0);
  bytes.resize(recv(raw.get(), bytes.data(), bytes.size(), MSG_WAITALL));
  EXPECT_EQ(bytes, expected);
}

// The start of a message that announces `size` bytes.
std::string announcement(int64_t size) {
  const Message message = message_of({{"w", Tensor::zeros(DType::uint8, {size})}});
  return wire::encode(message, standard_registry()).cut(1000).copy_to_string();
}

TEST(Listener, RefusesAnOversizedMessageFromItsHeader) {
  Listener listener = listen_on(":0");
  const RawSocket raw(listener.address());
  raw.write(announcement(64 * kMiB));
  EXPECT_ERROR(listener.accept().receive({.limits = {.max_allocation = kMiB}}, kPatient),
               limit_exceeded, "max_allocation");
}

TEST(Listener, GivesASilentPeerNoMemory) {
  Listener listener = listen_on(":0", {.max_shared_allocation = 2 * kMiB});
  const std::string bytes = announcement(32 * kMiB);
  release_idle_memory();
  [[maybe_unused]] const int64_t before = resident_bytes();
  std::vector<RawSocket> silent;
  std::vector<Channel> channels;
  for (int index = 0; index < 16; ++index) {
    silent.emplace_back(listener.address()).write(bytes);
    channels.push_back(listener.accept(kPatient));
    channels.back().async_receive({}, {}, [](const std::exception_ptr&, const Message&) {});
  }
  // This takes its turn on the same thread, after them.
  Ends ends = connect_to(listener);
  std::promise<size_t> received;
  ends.far.async_receive({}, kPatient, [&](const std::exception_ptr&, const Message& message) {
    received.set_value(message.size());
  });
  ends.near.send(message_of({{"w", pattern(kMiB)}}));
  EXPECT_EQ(received.get_future().get(), 1);
#if !defined(__SANITIZE_ADDRESS__) && \
    !defined(__SANITIZE_THREAD__)  // They shadow what is reserved.
  EXPECT_LT(resident_bytes() - before, 16 * kMiB);
#endif
}

TEST(Listener, SharesOneBudgetAmongItsConnections) {
  Listener listener = listen_on(":0", {.max_shared_allocation = 50'000});
  const Message message = message_of({{"w", pattern(40'000)}});
  const auto deliver = [&](const Message& sent, const EncodeOptions& options = {}) {
    Ends ends = connect_to(listener);
    ends.near.send(sent, options);
    return ends.far.receive({}, kPatient);
  };
  const RawSocket slow(listener.address());
  Channel held = listener.accept(kPatient);
  slow.write(bytes_of(message).substr(0, 30'000));
  const auto while_held = [&] {
    EXPECT_ERROR(deliver(message), limit_exceeded, "max_shared_allocation");
    return true;
  };
  EXPECT_ERROR(held.receive({}, {.interrupted = while_held}), cancelled);
  for (int round = 0; round < 3; ++round) EXPECT_TRUE(same(deliver(message), message));
  EXPECT_ERROR(
      deliver(message_of({{"w", Tensor::zeros(DType::float32, {kMiB})}}), {.compress = true}),
      limit_exceeded, "max_shared_allocation");
}

using Session = std::unique_ptr<SSL, void (*)(SSL*)>;

// A client of plain OpenSSL, which writes nothing when the peer has gone.
Session session_over(const RawSocket& raw) {
  SSL_CTX* context = SSL_CTX_new(TLS_client_method());
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF);
  Session session(SSL_new(context), SSL_free);
  SSL_CTX_free(context);
  SSL_set_fd(session.get(), raw.get());
  return session;
}

class TlsListener : public testing::Test {
 protected:
  /// Runs `stranger` while the listener accepts, and then lets a member in.
  void expect_dropped(const std::function<void()>& stranger, std::string_view reason) {
    auto accepted = in_background([&] { return listener.accept(kPatient); });
    stranger();
    Channel member = call(listener.address(), {.tls = credentials()});
    member.send(message_of({{"w", pattern(7)}}));
    EXPECT_TRUE(same(accepted.get().receive({}, kPatient).at("w"), pattern(7)));
    EXPECT_NE(refusals.find(reason), std::string::npos) << refusals;
  }

  std::string refusals;
  Listener listener = listen_on(
      ":0",
      {.tls = credentials(), .on_refused = [this](const Error& why) { refusals += why.what(); }});
};

TEST_F(TlsListener, RefusesAClientWithNoCertificate) {
  expect_dropped(
      [&] {
        const RawSocket raw(listener.address());
        const Session session = session_over(raw);
        SSL_connect(session.get());
        char welcome = 0;
        EXPECT_LE(SSL_read(session.get(), &welcome, 1), 0);
      },
      "did not return a certificate");
}

TEST_F(TlsListener, RefusesAForeignCertificate) {
  Tls foreign = credentials("theirs");
  foreign.authority = credentials().authority;
  expect_dropped(
      [&] { EXPECT_ERROR(call(listener.address(), {.tls = foreign}), io, "unknown ca"); },
      "certificate is refused");
}

TEST_F(TlsListener, RefusesAClientWithoutTls) {
  expect_dropped(
      [&] {
        Channel plain = call(listener.address());
        plain.send({});
        EXPECT_THROW(plain.receive({}, kPatient), Error);
      },
      "TLS");
}

TEST_F(TlsListener, IsRefusedForAnotherAuthorityOrName) {
  Tls renamed = credentials();
  renamed.server_name = "other.invalid";
  const Tls foreign = credentials("theirs");
  expect_dropped(
      [&] {
        EXPECT_ERROR(call(listener.address(), {.tls = foreign}), io, "certificate is refused");
        EXPECT_ERROR(call(listener.address(), {.tls = renamed}), io, "hostname mismatch");
      },
      "TLS");
}

TEST_F(TlsListener, IsNotHeldUpBySilentClients) {
  std::vector<RawSocket> silent;
  expect_dropped(
      [&] {
        for (int index = 0; index < 130; ++index) silent.emplace_back(listener.address());
      },
      "stayed silent");
}

TEST_F(TlsListener, ChangesItsKeyDuringALongTransfer) {
  auto sent = in_background([&] {
    listener.accept(kPatient).send(message_of({{"w", pattern(40 * kMiB)}}), {}, kPatient);
  });
  const RawSocket raw(listener.address());
  const Session session = session_over(raw);
  SSL_use_certificate_chain_file(session.get(), credentials().certificate.c_str());
  SSL_use_PrivateKey_file(session.get(), credentials().private_key.c_str(), SSL_FILETYPE_PEM);
  int changes = 0;
  SSL_set_msg_callback_arg(session.get(), &changes);
  SSL_set_msg_callback(
      session.get(), [](int, int, int type, const void* bytes, size_t, SSL*, void* count) {
        if (type == SSL3_RT_HANDSHAKE && *static_cast<const char*>(bytes) == SSL3_MT_KEY_UPDATE)
          ++*static_cast<int*>(count);
      });
  ASSERT_EQ(SSL_connect(session.get()), 1);
  std::string room(kMiB, 0);
  int64_t total = 0;
  for (size_t size = 0; SSL_read_ex(session.get(), room.data(), room.size(), &size) == 1;)
    total += static_cast<int64_t>(size);
  sent.get();
  EXPECT_GT(total, 40 * kMiB);
  EXPECT_GE(changes, 2);
}

TEST(Tls, RefusesAKeyOfAnotherAlgorithm) {
  const TempFolder folder;
  Tls tls = credentials();
  tls.private_key = folder / "ec.key";
  const std::unique_ptr<EVP_PKEY, void (*)(EVP_PKEY*)> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  BIO* file = BIO_new_file(tls.private_key.c_str(), "w");
  PEM_write_bio_PrivateKey(file, key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  BIO_free(file);
  EXPECT_ERROR(listen_on(":0", {.tls = tls}), invalid_argument, "ec.key", tls.certificate);
}

TEST(Tls, NamesTheFileThatItCannotUse) {
  const TempFolder folder;
  Tls tls = credentials();
  tls.private_key = credentials("theirs").private_key;
  EXPECT_ERROR(listen_on(":0", {.tls = tls}), invalid_argument, "private key", tls.private_key);
  tls.certificate = folder / "absent.pem";
  EXPECT_ERROR(listen_on(":0", {.tls = tls}), not_found, "certificate", "absent.pem");
}

}  // namespace
}  // namespace tensorwire::test
