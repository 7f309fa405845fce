// What the tests of channels and groups share. Everything stays on loopback or in a new folder.
#pragma once

#include <tensorwire/group.h>

#include <chrono>
#include <future>

#include "core/file.h"
#include "tests/support/support.h"

namespace tensorwire::test {

using namespace std::chrono_literals;

/// Far longer than anything takes, so that a fault is a failure and not a hang.
inline const Wait kPatient{120s};

/// A certificate for 127.0.0.1 from the named authority. Both are made on first use.
Tls credentials(const std::string& authority = "ours");

struct Ends {
  Channel near;
  Channel far;
};
Ends connect_to(Listener& listener, const ChannelOptions& options = {});

/// The bytes that a channel sends.
std::string bytes_of(const Message& message, const EncodeOptions& options = {.checksum = true});

/// Of the `Error` that a callback was given, if any.
std::optional<ErrorCode> code_of(const std::exception_ptr& failure);

int64_t resident_bytes();

/// A blocking socket that speaks no protocol.
class RawSocket {
 public:
  explicit RawSocket(const std::string& address);

  int get() const { return socket_.get(); }
  void write(std::string_view bytes) const;
  void close() { socket_ = Descriptor(); }
  /// Closes it abruptly, as the system does for a program that dies with input unread.
  void reset();

 private:
  Descriptor socket_;
};

/// A loopback port that nothing listens on, and that only a listener that names it can take.
class ReservedPort {
 public:
  ReservedPort();
  int get() const { return socket_.get(); }
  const std::string& address() const { return address_; }

 private:
  Descriptor socket_;
  std::string address_;
};

template <class Work>
auto in_background(Work work) {
  return std::async(std::launch::async, std::move(work));
}

/// Bytes that differ with the seed and all along their length.
Tensor pattern(int64_t size, uint32_t seed = 0);

/// 2^32 + 1 bytes, of which only the first and the last are not zero.
Tensor marked_past_4_gib();

/// Calls `before` ahead of each `progress` of another link, with how many transfers have finished.
std::unique_ptr<Link> intercept(std::unique_ptr<Link> link, std::function<void(int)> before);

}  // namespace tensorwire::test
