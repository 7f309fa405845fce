#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "transport/receiver.h"
#include "transport/sender.h"
#include "transport/stream.h"
#include "transport/waiting.h"

namespace tensorwire::transport {

/// The state of a channel. Each direction belongs to the job at the front of its lane.
class Connection {
 public:
  Connection(std::unique_ptr<Stream> stream, std::string peer, Registry registry,
             uint64_t max_queued_bytes, std::shared_ptr<SharedBudget> budget = {});

  Stream& stream() const { return *stream_; }
  const Registry& registry() const { return registry_; }
  /// What errors call the other end.
  const std::string& peer() const { return peer_; }
  void rename_peer(std::string peer) { peer_ = std::move(peer); }

  /// Closes the connection, unless it is closed. Returns the first failure.
  Error close(const Error& cause);
  bool is_open() const { return !failed_.load(std::memory_order_acquire); }
  bool idle() const { return sends_.idle() && receives_.idle(); }

 private:
  friend class SendJob;
  friend class ReceiveJob;

  void require_open() const;
  Error report(const Error& cause, std::string_view action, bool inside_message);

  std::unique_ptr<Stream> stream_;
  std::string peer_;
  Registry registry_;

  std::mutex closing_;
  std::atomic<bool> failed_ = false;
  std::optional<Error> failure_;  // Constant once `failed_` is set.

  Lane sends_;
  Sender sender_;
  uint64_t max_queued_bytes_;
  std::atomic<uint64_t> queued_bytes_ = 0;

  Lane receives_;
  Receiver receiver_;
  Buffer inbox_;                       // Lets one system call fetch many small pieces.
  std::span<const std::byte> unread_;  // Within the inbox.
};

/// What a job is given must outlive it.
class SendJob : public Job {
 public:
  SendJob(Connection& connection, const Message& message, const Registry& registry,
          const EncodeOptions& options)
      : connection_(connection), message_(message), registry_(registry), options_(options) {}
  ~SendJob() override { leave_queue(); }

  /// Counts the message against the bound of the send queue. If it is full, the job will fail.
  void join_queue();

  Lane* lane() override { return refused_ ? nullptr : &connection_.sends_; }
  bool step(Needs& needs) override;
  Error abandon(const Error& cause) override;

 private:
  bool write_batch();
  void leave_queue();

  Connection& connection_;
  const Message& message_;
  const Registry& registry_;
  EncodeOptions options_;
  uint64_t queued_ = 0;
  bool refused_ = false;
  bool started_ = false;
  bool wrote_ = false;
  BufferChain batch_;
  size_t slice_ = 0;   // The first of the batch that is not all written,
  size_t offset_ = 0;  // and how much of it is.
};

class ReceiveJob : public Job {
 public:
  ReceiveJob(Connection& connection, const Registry& registry, const DecodeOptions& options)
      : connection_(connection), registry_(registry), options_(options) {}

  Lane* lane() override { return &connection_.receives_; }
  bool step(Needs& needs) override;
  bool is_midway() const override { return started_ && connection_.receiver_.size() != 0; }
  Error abandon(const Error& cause) override;

  Message result;

 private:
  size_t read();

  Connection& connection_;
  const Registry& registry_;
  const DecodeOptions& options_;
  bool started_ = false;
};

void send(Connection& connection, const Message& message, const EncodeOptions& options,
          Deadline& deadline);
/// Sends a small message if that needs no waiting, and otherwise gives up silently.
void send_last_word(Connection& connection, const Message& message) noexcept;
Message receive(Connection& connection, const DecodeOptions& options, Deadline& deadline);

}  // namespace tensorwire::transport
