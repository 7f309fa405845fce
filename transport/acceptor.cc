#include "transport/acceptor.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>

namespace tensorwire::transport {
namespace {

// When this many are being vetted, the oldest gives way, once it has had a fair time.
constexpr size_t kMostNewcomers = 128;
constexpr auto kFairTime = std::chrono::seconds(1);
constexpr auto kShortagePause = std::chrono::milliseconds(50);
constexpr size_t kMostGreetingBytes = size_t{64} << 10;

// Whether this is a socket file that nothing listens on.
bool is_stale(const std::string& path, const Endpoint& endpoint) {
  struct stat file{};
  if (lstat(path.c_str(), &file) != 0 || !S_ISSOCK(file.st_mode)) return false;
  // A datagram socket finds a live listener to be of the wrong type, and so does not disturb it.
  const Descriptor probe(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  return connect(probe.get(), endpoint.data(), endpoint.size) != 0 && errno == ECONNREFUSED;
}

bool bind_and_listen(const Descriptor& socket, const Endpoint& endpoint) {
  return socket && bind(socket.get(), endpoint.data(), endpoint.size) == 0 &&
         listen(socket.get(), SOMAXCONN) == 0;
}

}  // namespace

Acceptor::Acceptor(const Address& address, Registry registry, ChannelOptions options, bool greeted)
    : registry_(std::move(registry)),
      options_(std::move(options)),
      greeted_(greeted),
      creator_(getpid()),
      security_(options_.tls),
      budget_(new SharedBudget{options_.max_shared_allocation}) {
  greeting_options_.limits.max_allocation = kMostGreetingBytes;
  if (address.is_unix()) {
    listen_unix(address);
  } else {
    listen_tcp(address);
  }
  address_ = Endpoint::local(socket_.get()).text();
}

Acceptor::~Acceptor() {
  if (!closed_) remove_socket_file();
}

void Acceptor::listen_tcp(const Address& address) {
  const std::vector<Endpoint> endpoints = address.resolve();
  if (!options_.tls && !options_.insecure &&
      !std::ranges::all_of(endpoints, &Endpoint::is_private)) {
    fail(ErrorCode::invalid_argument,
         "other machines could reach {}: listen on loopback, use TLS, or allow it with 'insecure'",
         quote(address.text()));
  }
  int number = 0;
  for (const Endpoint& endpoint : endpoints) {
    socket_ = open_socket(endpoint.family());
    constexpr int kOn = 1;
    if (socket_) setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn);
    if (bind_and_listen(socket_, endpoint)) return;
    number = errno;
    // Clients would reach whoever has this endpoint, instead of the next one.
    if (number == EADDRINUSE) break;
  }
  fail_system(number, "listen on", address.text());
}

void Acceptor::listen_unix(const Address& address) {
  const Endpoint endpoint = address.resolve()[0];
  if (is_stale(address.path, endpoint)) unlink(address.path.c_str());
  socket_ = open_socket(AF_UNIX);
  struct stat file{};
  // Linux gives the file the mode of the socket, so there is no moment at which it is open to all.
  if (!socket_ || fchmod(socket_.get(), S_IRUSR | S_IWUSR) != 0 ||
      !bind_and_listen(socket_, endpoint) || lstat(address.path.c_str(), &file) != 0) {
    const int number = errno;
    fail_system(number, "listen on", address.text());
  }
  file_ = {std::filesystem::absolute(address.path), file.st_dev, file.st_ino};
}

void Acceptor::remove_socket_file() const {
  struct stat file{};
  if (file_ && creator_ == getpid() && lstat(file_->path.c_str(), &file) == 0 &&
      file.st_dev == file_->device && file.st_ino == file_->inode) {
    unlink(file_->path.c_str());
  }
}

void Acceptor::close() {
  if (closed_.exchange(true)) return;
  remove_socket_file();
  if (creator_ == getpid()) {
    shutdown(socket_.get(), SHUT_RDWR);
  } else {
    disown(socket_.get());
    accepts_.wake_front();
  }
}

void Acceptor::report(const Error& refusal) {
  last_refusal_ = refusal;
  if (options_.on_refused) options_.on_refused(refusal);
}

// Takes one connection from the system, if there is one and there is room.
bool Acceptor::admit(Needs& needs) {
  const bool crowded = newcomers_.size() >= kMostNewcomers;
  if (crowded && Clock::now() < newcomers_.front().since + kFairTime) {
    needs.time(newcomers_.front().since + kFairTime);
    return false;
  }
  Endpoint from;
  Descriptor socket(accept4(socket_.get(), from.data(), &from.size, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket) {
    // Any other failure is the newcomer's, or a shortage of descriptors or memory, which passes.
    if (errno == EAGAIN) {
      needs.readable(socket_.get());
    } else {
      needs.time(Clock::now() + kShortagePause);
    }
    return false;
  }
  if (crowded) {
    report(Error(ErrorCode::timeout, fmt::format("{} stayed silent while others waited",
                                                 newcomers_.front().connection->peer())));
    newcomers_.pop_front();
  }
  std::string peer = from.family() == AF_UNIX ? "a client of " + address_ : from.text();
  newcomers_.emplace_back(
      std::make_shared<Connection>(security_.serve(std::move(socket)), std::move(peer), registry_,
                                   options_.max_queued_bytes, budget_),
      Clock::now());
  return true;
}

bool Acceptor::vet(Newcomer& newcomer, Needs& needs) {
  newcomer.shaken = newcomer.shaken || newcomer.connection->stream().handshake(needs);
  if (!newcomer.shaken || !greeted_) return newcomer.shaken;
  if (!newcomer.greeting) {
    newcomer.greeting.emplace(*newcomer.connection, registry_, greeting_options_);
  }
  return newcomer.greeting->step(needs);
}

bool AcceptJob::step(Needs& needs) {
  at_front_ = true;
  if (acceptor_.closed_) fail(ErrorCode::closed, "the listener is closed");
  if (acceptor_.admit(needs)) needs.nothing();
  auto& newcomers = acceptor_.newcomers_;
  for (auto next = newcomers.begin(); next != newcomers.end();) {
    const auto newcomer = next++;
    try {
      if (!acceptor_.vet(*newcomer, needs)) continue;
      if (newcomer->greeting) greeting = std::move(newcomer->greeting->result);
      result = newcomer->connection;
      newcomers.erase(newcomer);
      return true;
    } catch (const Error& error) {
      acceptor_.report(error.within("a stray connection from " + newcomer->connection->peer()));
      newcomers.erase(newcomer);
      needs.nothing();
    }
  }
  return false;
}

Error AcceptJob::abandon(const Error& cause) {
  Error error = cause.within("accepting on " + printable(acceptor_.address()));
  // A job that is still queued must not read what the one at the front writes.
  if (cause.code() != ErrorCode::timeout || !at_front_ || !acceptor_.last_refusal_) return error;
  return {error.code(),
          fmt::format("{} (last refused: {})", error.what(), acceptor_.last_refusal_->what())};
}

}  // namespace tensorwire::transport
