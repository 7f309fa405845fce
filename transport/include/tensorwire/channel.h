// Whole messages over TCP, TLS and Unix sockets. For Asio's completion tokens, see asio.h.
//
// An address is "tcp://HOST:PORT" or "unix://PATH". "tcp://" may be left out, and no host means
// loopback.
#pragma once

#include <tensorwire/error.h>
#include <tensorwire/export.h>
#include <tensorwire/message.h>
#include <tensorwire/options.h>
#include <tensorwire/registry.h>

#include <chrono>
#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

namespace tensorwire {

namespace transport {
class Acceptor;
class Connection;
struct AsioExecutor;
}  // namespace transport

using Seconds = std::chrono::duration<double>;

/// What ends one operation early, with `timeout` or `cancelled`.
struct Wait {
  /// For the whole operation. With 0, it is tried once. A receive that is inside a message by then
  /// gets 0.5 s more, and after that takes a bounded amount that needs no waiting.
  std::optional<Seconds> timeout = {};
  /// Cancels from any thread. A blocking call notices within 50 ms.
  std::stop_token stop = {};
  /// Asked every 50 ms by a blocking call, on its thread. It may also throw.
  std::function<bool()> interrupted = {};
};

/// Mutual TLS 1.3. Each side shows a certificate, and accepts only those that `authority` signed.
struct Tls {
  std::string certificate;  ///< The path of a PEM chain, as are the next two.
  std::string private_key;
  std::string authority;
  /// What the listener's certificate must name. Unless set, the host in the address.
  std::string server_name = {};
};

struct ChannelOptions {
  std::optional<Tls> tls = {};
  /// Allows listening beyond loopback without TLS, where anyone who can connect is trusted.
  bool insecure = false;
  /// Makes `connect` try again while nothing listens at the address.
  bool await_listener = false;
  /// Once this much waits to be sent, a further asynchronous send fails with `limit_exceeded`.
  uint64_t max_queued_bytes = uint64_t{1} << 30;
  /// What the unfinished messages of all of a listener's connections may hold together.
  uint64_t max_shared_allocation = default_allocation_budget();
  /// Told of each connection that a listener or a rendezvous drops, and why. It must not throw.
  std::function<void(const Error&)> on_refused = {};
};

/// Runs once, never inside the call that was given it, with an `Error` or null. It must not throw.
template <class... Result>
using Callback = std::function<void(std::exception_ptr, Result...)>;

/// Where asynchronous work and its callback run. Null is one thread that the library keeps, which
/// callbacks must not block; asio.h makes others.
using Executor = std::shared_ptr<const transport::AsioExecutor>;

/// One end of a connection. Any thread may call it; sends go in the order of their calls, and so
/// do receives.
///
/// The first failure closes the channel, and every pending and later operation fails with it. It
/// stays open only if an operation fails before the first byte of its message, or if a whole
/// message is dropped with `wrong_base` or `missing_codec`.
class TENSORWIRE_API Channel {
 public:
  /// No channel: every operation fails with `closed`.
  Channel() = default;
  explicit Channel(std::shared_ptr<transport::Connection> connection);
  Channel(Channel&&) noexcept = default;
  Channel& operator=(Channel other) noexcept;
  /// Closes it.
  ~Channel();

  static Channel connect(std::string_view address, Registry registry,
                         const ChannelOptions& options = {}, const Wait& wait = {});
  /// Takes over a connected stream socket, even if it fails. TLS is refused for it.
  static Channel adopt(int socket, Registry registry, const ChannelOptions& options = {});

  /// Returns when the tensors are no longer needed, which may be before the peer has them.
  /// Checksums are on unless `options` turns them off.
  void send(const Message& message, const EncodeOptions& options = {}, const Wait& wait = {});
  /// Fails with `closed` if the peer closed between messages, and `truncated` if inside one.
  Message receive(const DecodeOptions& options = {}, const Wait& wait = {});

  // What the options point to, and borrowed tensors, must last until the callback.

  static void async_connect(std::string_view address, Registry registry,
                            const ChannelOptions& options, const Wait& wait, Callback<Channel> done,
                            const Executor& executor = {});
  void async_send(Message message, const EncodeOptions& options, const Wait& wait, Callback<> done,
                  const Executor& executor = {});
  void async_receive(DecodeOptions options, const Wait& wait, Callback<Message> done,
                     const Executor& executor = {});

  /// Pending operations fail with `closed`. What has been sent is still delivered: the socket
  /// lingers in the background for up to 10 s, until the peer's system has all of it.
  void close();
  bool is_open() const;
  /// The other end's address.
  std::string peer() const;

 private:
  std::shared_ptr<transport::Connection> connection_;
};

/// Any thread may call it. An address beyond loopback is refused, before anything is bound, unless
/// the options give `tls` or `insecure`. A Unix socket is made private to its owner, replaces one
/// that nothing listens on, and is removed on closing.
class TENSORWIRE_API Listener {
 public:
  Listener(std::string_view address, Registry registry, const ChannelOptions& options = {});
  Listener(Listener&&) noexcept = default;
  Listener& operator=(Listener other) noexcept;
  /// Closes it. Its channels stay open.
  ~Listener();

  /// What to connect to, with the port that was chosen in place of 0.
  std::string address() const;

  /// The next connection. With TLS, handshakes run side by side, and those that fail are dropped.
  Channel accept(const Wait& wait = {});
  void async_accept(const Wait& wait, Callback<Channel> done, const Executor& executor = {});

  /// Pending operations fail with `closed`.
  void close();

 private:
  std::shared_ptr<transport::Acceptor> acceptor_;
};

}  // namespace tensorwire
