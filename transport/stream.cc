#include "transport/stream.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <system_error>

#include "core/fail.h"
#include "transport/address.h"
#include "transport/linger.h"

namespace tensorwire::transport {
namespace {

// Changes with each fork, in both processes.
uint64_t fork_count() {
  static std::atomic<uint64_t> count;
  [[maybe_unused]] static const int registered = pthread_atfork([] { ++count; }, nullptr, nullptr);
  return count;
}

msghdr message_of(std::span<iovec> pieces) {
  msghdr message{};
  message.msg_iov = pieces.data();
  message.msg_iovlen = pieces.size();
  return message;
}

size_t moved(ssize_t result) {
  if (result >= 0) return static_cast<size_t>(result);
  if (errno != EAGAIN && errno != EINTR) fail_socket(errno);
  return 0;
}

}  // namespace

Stream::Stream(Descriptor socket) : socket_(std::move(socket)), forks_(fork_count()) {
  // A Unix socket refuses the first, and has no use for it.
  constexpr int kOn = 1;
  setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn);
  setsockopt(socket_.get(), SOL_SOCKET, SO_KEEPALIVE, &kOn, sizeof kOn);
  // Loopback has no congestion, and a system default that paces, such as BBR, only slows it.
  if (Endpoint::remote(socket_.get()).is_private()) {
    constexpr std::string_view kUnpaced = "reno";
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_CONGESTION, kUnpaced.data(), kUnpaced.size());
  }
}

// After a fork, another process may go on using the connection.
Stream::~Stream() {
  if (!ended_) linger(socket(), !has_forked());
}

bool Stream::has_forked() const { return forks_ != fork_count(); }

void Stream::claim() {
  if (user_ == 0 || has_forked()) user_ = getpid();
}

size_t Stream::read(std::span<iovec> to) {
  msghdr message = message_of(to);
  const ssize_t result = recvmsg(socket(), &message, MSG_DONTWAIT);
  if (result == 0) fail(ErrorCode::closed, "the peer closed the connection");
  return moved(result);
}

size_t Stream::write(std::span<iovec> from) {
  const msghdr message = message_of(from);
  return moved(sendmsg(socket(), &message, MSG_DONTWAIT | MSG_NOSIGNAL));
}

void Stream::shut_down() {
  ended_ = true;
  if (has_forked() && user_ != getpid()) {
    linger(socket(), false);
    disown(socket());
  } else if (!linger(socket(), true)) {
    shutdown(socket(), SHUT_RDWR);
  }
}

Descriptor open_socket(int family) {
  return Descriptor(::socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

void disown(int socket) {
  if (const Descriptor dead = open_socket(AF_UNIX)) dup3(dead.get(), socket, O_CLOEXEC);
}

void fail_socket(int number) {
  if (number == EPIPE || number == ECONNRESET) {
    throw Error(ErrorCode::closed, "the peer closed the connection", number);
  }
  throw Error(ErrorCode::io, std::generic_category().message(number), number);
}

}  // namespace tensorwire::transport
