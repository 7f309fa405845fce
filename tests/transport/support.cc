#include "tests/transport/support.h"

#include <netinet/in.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "core/fail.h"
#include "transport/address.h"

namespace tensorwire::test {
namespace {

class Intercepted final : public Link {
 public:
  Intercepted(std::unique_ptr<Link> link, std::function<void(int)> before)
      : Link(link->rank(), link->size()), link_(std::move(link)), before_(std::move(before)) {}

  void send(int peer, const Message& message, const Registry& registry,
            const EncodeOptions& options) override {
    link_->send(peer, message, registry, options);
  }
  void receive(int peer, const Registry& registry, const DecodeOptions& options) override {
    link_->receive(peer, registry, options);
  }
  // One event at a time, so that `before` sees every count.
  void progress(Seconds patience, std::vector<Event>& events) override {
    before_(finished_);
    try {
      if (held_.empty()) link_->progress(std::min<Seconds>(patience, 1ms), held_);
    } catch (const Error&) {
      events = std::move(held_);
      throw;
    }
    if (held_.empty()) return;
    events.push_back(std::move(held_.front()));
    held_.erase(held_.begin());
    ++finished_;
  }
  void abort(const Buffer& notice) noexcept override { link_->abort(notice); }

 private:
  std::unique_ptr<Link> link_;
  std::function<void(int)> before_;
  std::vector<Event> held_;
  int finished_ = 0;
};

void make_certificate(const std::string& path, const std::string& arguments) {
  const std::string command = fmt::format(
      "openssl req -x509 -newkey ed25519 -noenc -days 1 -keyout '{0}.key' -out '{0}.pem' {1} "
      "2>/dev/null",
      path, arguments);
  // NOLINTNEXTLINE(bugprone-command-processor): the command is the test's own.
  if (std::system(command.c_str()) != 0) throw std::runtime_error("failed: " + command);
}

}  // namespace

Tls credentials(const std::string& authority) {
  static const TempFolder folder;
  const std::string issuer = folder / authority;
  const std::string holder = issuer + "-member";
  if (!std::filesystem::exists(holder + ".pem")) {
    make_certificate(issuer, "-subj /CN=" + authority);
    make_certificate(holder, fmt::format("-subj /CN=member -CA '{0}.pem' -CAkey '{0}.key' "
                                         "-addext subjectAltName=IP:127.0.0.1 "
                                         "-addext basicConstraints=CA:FALSE",
                                         issuer));
  }
  return {holder + ".pem", holder + ".key", issuer + ".pem"};
}

Ends connect_to(Listener& listener, const ChannelOptions& options) {
  auto far = in_background([&] { return listener.accept(kPatient); });
  return {Channel::connect(listener.address(), standard_registry(), options, kPatient), far.get()};
}

std::string bytes_of(const Message& message, const EncodeOptions& options) {
  return wire::encode(message, standard_registry(), options).copy_to_string();
}

std::optional<ErrorCode> code_of(const std::exception_ptr& failure) {
  try {
    if (failure) std::rethrow_exception(failure);
    return std::nullopt;
  } catch (const Error& error) {
    return error.code();
  }
}

int64_t resident_bytes() {
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

RawSocket::RawSocket(const std::string& address) {
  const transport::Endpoint endpoint = transport::Address::parse(address).resolve()[0];
  socket_ = Descriptor(socket(endpoint.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(get(), endpoint.data(), endpoint.size) != 0) fail_system(errno, "reach", address);
}

void RawSocket::write(std::string_view bytes) const {
  ASSERT_EQ(send(get(), bytes.data(), bytes.size(), MSG_NOSIGNAL), std::ssize(bytes));
}

void RawSocket::reset() {
  constexpr linger kAtOnce{1, 0};
  setsockopt(get(), SOL_SOCKET, SO_LINGER, &kAtOnce, sizeof kAtOnce);
  close();
}

ReservedPort::ReservedPort() : socket_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  constexpr int kOn = 1;
  setsockopt(socket_.get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn);
  sockaddr_in bound{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  socklen_t size = sizeof bound;
  if (bind(socket_.get(), reinterpret_cast<sockaddr*>(&bound), size) != 0 ||
      getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    fail_system(errno, "reserve", "a port");
  }
  address_ = fmt::format("tcp://127.0.0.1:{}", ntohs(bound.sin_port));
}

Tensor pattern(int64_t size, uint32_t seed) {
  Tensor tensor = Tensor::uninitialized(DType::uint8, {size});
  const std::span<uint8_t> bytes = tensor.mutable_values<uint8_t>();
  // A period that is prime shows any block that is misplaced.
  constexpr size_t kPeriod = 65521;
  for (size_t index = 0; index < std::min(kPeriod, bytes.size()); ++index) {
    bytes[index] = static_cast<uint8_t>(((index + 1) * (seed + 1) * 2654435761U) >> 16);
  }
  for (size_t done = kPeriod; done < bytes.size(); done += kPeriod) {
    std::memcpy(&bytes[done], bytes.data(), std::min(kPeriod, bytes.size() - done));
  }
  return tensor;
}

Tensor marked_past_4_gib() {
  Tensor tensor = Tensor::zeros(DType::uint8, {(int64_t{1} << 32) + 1});
  tensor.mutable_values<uint8_t>().front() = 1;
  tensor.mutable_values<uint8_t>().back() = 2;
  return tensor;
}

std::unique_ptr<Link> intercept(std::unique_ptr<Link> link, std::function<void(int)> before) {
  return std::make_unique<Intercepted>(std::move(link), std::move(before));
}

}  // namespace tensorwire::test
