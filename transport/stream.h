#pragma once

#include <sys/uio.h>

#include <atomic>
#include <span>

#include "core/file.h"
#include "transport/waiting.h"

namespace tensorwire::transport {

/// A connected socket. No call blocks, and one thread may read while another writes. The end of
/// the input is the error `closed`.
class Stream {
 public:
  explicit Stream(Descriptor socket);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  virtual ~Stream();

  int socket() const { return socket_.get(); }

  /// True once the stream can be used.
  virtual bool handshake(Needs&) { return true; }
  // Each returns how many bytes it moved: 0 if the socket is not ready.
  virtual size_t read(std::span<iovec> to);
  virtual size_t write(std::span<iovec> from);
  /// True once all that was written is with the system.
  virtual bool flush() { return true; }

  /// Notes that this process sends or receives a message.
  void claim();
  /// Ends both directions. That wakes whoever waits on the socket, unless it has to linger. After a
  /// fork, a process that never claimed the socket only lets go of it, for another to use.
  void shut_down();

 private:
  bool has_forked() const;

  Descriptor socket_;
  uint64_t forks_;
  std::atomic<pid_t> user_ = 0;
  bool ended_ = false;
};

/// A non-blocking stream socket of this family. If it is not open, `errno` says why.
Descriptor open_socket(int family);

/// Lets go of a socket and leaves it working for other processes. Its number stays taken, by a dead
/// socket, since other threads may be about to use it.
void disown(int socket);

[[noreturn]] void fail_socket(int number);

}  // namespace tensorwire::transport
