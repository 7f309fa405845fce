// Steps the jobs of every peer from the caller's thread, in one loop around poll.
#include <tensorwire/link.h>

#include "transport/rendezvous.h"

namespace tensorwire {
namespace {

using namespace transport;

// How long a peer's notice may lag behind the end of its other connection.
constexpr auto kNoticeDelay = std::chrono::milliseconds(500);
// The sockets for notices are most of those that wait, and are polled only this often.
constexpr auto kNoticeInterval = std::chrono::milliseconds(2);

// A job, and what it last said that it needs.
template <class Work>
struct Transfer {
  template <class... Args>
  void start(Args&... arguments) {
    job.emplace(arguments...);
    ready = true;
  }

  // True if it has finished; the job is then left for its result.
  bool step() {
    if (!job || !ready) return false;
    Needs needs;
    try {
      if (job->step(needs)) return true;
    } catch (const Error& error) {
      const Error report = job->abandon(error);
      job.reset();
      throw Error(report);
    }
    ready = needs.sockets.empty();
    if (!ready) awaited = needs.sockets[0];
    return false;
  }

  void cancel() {
    if (job) job->abandon(Error(ErrorCode::cancelled, "the group has failed"));
    job.reset();
  }

  std::optional<Work> job;
  bool ready = false;
  pollfd awaited = {};
};

class SocketLink final : public Link {
 public:
  SocketLink(int rank, int size, std::vector<Pair> pairs) : Link(rank, size), peers_(size) {
    for (int other = 0; other < size; ++other) {
      if (other == rank) continue;
      Peer& peer = peers_[other];
      peer.pair = std::move(pairs[other]);
      peer.notice.start(*peer.pair.notices, peer.pair.notices->registry(), notice_options_);
    }
  }

  void send(int peer, const Message& message, const Registry& registry,
            const EncodeOptions& options) override {
    peers_[peer].sending.start(*peers_[peer].pair.parts, message, registry, options);
  }

  void receive(int peer, const Registry& registry, const DecodeOptions& options) override {
    peers_[peer].receiving.start(*peers_[peer].pair.parts, registry, options);
  }

  void progress(Seconds patience, std::vector<Event>& events) override {
    const Clock::time_point end = time_after(patience);
    for (bool late = false;; late = Clock::now() >= end) {
      for (int step = 1; step < size(); ++step) visit((rank() + step) % size(), events);
      if (!events.empty() || late) return;
      await(end);
    }
  }

  void abort(const Buffer& notice) noexcept override {
    Message message;
    message.set_payload(notice);
    // All are told before any connection ends, so that none mistakes the end for the cause.
    for (Peer& peer : peers_) {
      if (peer.pair.notices) send_last_word(*peer.pair.notices, message);
    }
    for (Peer& peer : peers_) {
      peer.sending.cancel();
      peer.receiving.cancel();
    }
  }

 private:
  struct Peer {
    Pair pair;
    Transfer<SendJob> sending;
    Transfer<ReceiveJob> receiving;
    Transfer<ReceiveJob> notice;
  };

  void visit(int other, std::vector<Event>& events) {
    Peer& peer = peers_[other];
    hear(other, events);
    try {
      if (peer.sending.step()) {
        peer.sending.job.reset();
        events.push_back({Event::Type::sent, other});
      }
      if (peer.receiving.step()) {
        events.push_back({Event::Type::received, other, std::move(peer.receiving.job->result)});
        peer.receiving.job.reset();
      }
    } catch (const Error& error) {
      if (error.code() == ErrorCode::closed || error.code() == ErrorCode::truncated) {
        await_last_word(other, events);
      }
      throw;
    }
  }

  void hear(int other, std::vector<Event>& events) {
    Transfer<ReceiveJob>& notice = peers_[other].notice;
    try {
      if (!notice.step()) return;
    } catch (const Error&) {
      return;  // A peer that has finished its last call may leave before this rank has.
    }
    events.push_back({Event::Type::notice, other, std::move(notice.job->result)});
    notice.job.reset();
  }

  void await_last_word(int other, std::vector<Event>& events) {
    Transfer<ReceiveJob>& notice = peers_[other].notice;
    for (const auto end = Clock::now() + kNoticeDelay; notice.job && Clock::now() < end;) {
      Needs needs;
      needs.readable(peers_[other].pair.notices->stream().socket());
      if (!notice.ready) needs.await(end);
      notice.ready = true;
      hear(other, events);
    }
  }

  void await(Clock::time_point end) {
    Needs needs;
    flags_.clear();
    const auto watch = [&](auto& transfer) {
      if (!transfer.job) return;
      if (transfer.ready) return needs.nothing();
      needs.sockets.push_back(transfer.awaited);
      flags_.push_back(&transfer.ready);
    };
    const Clock::time_point now = Clock::now();
    const bool listening = now >= next_listening_;
    if (listening) {
      next_listening_ = now + kNoticeInterval;
    } else {
      needs.time(next_listening_);
    }
    for (Peer& peer : peers_) {
      watch(peer.sending);
      watch(peer.receiving);
      if (listening) watch(peer.notice);
    }
    needs.await(end);
    for (size_t index = 0; index < flags_.size(); ++index) {
      *flags_[index] = needs.sockets[index].revents != 0;
    }
  }

  DecodeOptions notice_options_;
  std::vector<Peer> peers_;
  Clock::time_point next_listening_ = {};
  std::vector<bool*> flags_;  // One for each socket that is polled.
};

}  // namespace

std::unique_ptr<Link> socket_link(std::string_view address, int rank, int size,
                                  const ChannelOptions& options, const Wait& wait) {
  Deadline deadline(wait);
  return std::make_unique<SocketLink>(rank, size,
                                      meet(Address::parse(address), rank, size, options, deadline));
}

}  // namespace tensorwire
