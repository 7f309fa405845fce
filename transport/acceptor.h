#pragma once

#include <sys/types.h>

#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "transport/address.h"
#include "transport/connection.h"
#include "transport/tls.h"

namespace tensorwire::transport {

/// The state of a listener. New connections are vetted side by side, so none can hold up another.
class TENSORWIRE_API Acceptor {
 public:
  /// With `greeted`, a connection is handed out only with its first message, which must be small.
  Acceptor(const Address& address, Registry registry, ChannelOptions options, bool greeted = false);
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor();

  const std::string& address() const { return address_; }
  void close();
  bool idle() const { return accepts_.idle(); }
  /// Passes on why a connection was dropped.
  void report(const Error& refusal);

 private:
  friend class AcceptJob;

  struct Newcomer {
    std::shared_ptr<Connection> connection;
    Clock::time_point since;
    bool shaken = false;
    std::optional<ReceiveJob> greeting = {};
  };
  struct SocketFile {
    std::string path;
    dev_t device;
    ino_t inode;
  };

  void listen_tcp(const Address& address);
  void listen_unix(const Address& address);
  void remove_socket_file() const;
  bool admit(Needs& needs);
  bool vet(Newcomer& newcomer, Needs& needs);

  Registry registry_;
  ChannelOptions options_;
  bool greeted_;
  pid_t creator_;  // A forked child closes only its own copy.
  DecodeOptions greeting_options_;
  Security security_;
  std::shared_ptr<SharedBudget> budget_;
  Descriptor socket_;
  std::string address_;
  std::optional<SocketFile> file_;
  std::atomic<bool> closed_ = false;

  Lane accepts_;  // The job at its front has the members below.
  std::list<Newcomer> newcomers_;
  std::optional<Error> last_refusal_;
};

class TENSORWIRE_API AcceptJob : public Job {
 public:
  explicit AcceptJob(Acceptor& acceptor) : acceptor_(acceptor) {}

  Lane* lane() override { return &acceptor_.accepts_; }
  bool step(Needs& needs) override;
  Error abandon(const Error& cause) override;

  std::shared_ptr<Connection> result;
  Message greeting;

 private:
  Acceptor& acceptor_;
  bool at_front_ = false;
};

}  // namespace tensorwire::transport
