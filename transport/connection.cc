#include "transport/connection.h"

#include <array>

namespace tensorwire::transport {
namespace {

// A batch is written while its checksums have left it in the core's cache.
constexpr size_t kBatchBytes = size_t{1} << 20;
// After this much a job pauses. That keeps deadlines and other jobs from waiting, and lets a rank
// that both sends and receives read its socket while the bytes in it are still in cache.
constexpr size_t kTurnBytes = size_t{1} << 20;
constexpr size_t kInboxBytes = size_t{64} << 10;
// From this size, bytes are read into their place instead of being copied from the inbox.
constexpr size_t kDirectBytes = size_t{4} << 10;
constexpr size_t kMostPieces = 256;

}  // namespace

Connection::Connection(std::unique_ptr<Stream> stream, std::string peer, Registry registry,
                       uint64_t max_queued_bytes, std::shared_ptr<SharedBudget> budget)
    : stream_(std::move(stream)),
      peer_(std::move(peer)),
      registry_(std::move(registry)),
      max_queued_bytes_(max_queued_bytes),
      receiver_(std::move(budget)) {}

Error Connection::close(const Error& cause) {
  {
    const std::scoped_lock lock(closing_);
    if (failure_) return *failure_;
    failure_ = cause;
    failed_.store(true, std::memory_order_release);
    stream_->shut_down();
  }
  sends_.wake_front();
  receives_.wake_front();
  return *failure_;
}

void Connection::require_open() const {
  if (!is_open()) throw Error(*failure_);
}

Error Connection::report(const Error& cause, std::string_view action, bool inside_message) {
  const Error error = cause.within(fmt::format("{} {}", action, printable(peer_)));
  const bool broken = cause.code() == ErrorCode::closed || cause.code() == ErrorCode::io;
  return inside_message || broken || !is_open() ? close(error) : error;
}

void SendJob::join_queue() {
  constexpr uint64_t kBookkeeping = 1024;
  queued_ = message_.byte_size() + kBookkeeping;
  const uint64_t ahead = connection_.queued_bytes_.fetch_add(queued_);
  refused_ = ahead != 0 && ahead >= connection_.max_queued_bytes_;
  if (refused_) leave_queue();
}

void SendJob::leave_queue() {
  if (queued_ != 0) connection_.queued_bytes_ -= std::exchange(queued_, 0);
}

// False if the socket is full.
bool SendJob::write_batch() {
  const std::span<const Buffer> slices = batch_.slices();
  while (slice_ < slices.size()) {
    std::array<iovec, kMostPieces> pieces;
    const size_t count = std::min(kMostPieces, slices.size() - slice_);
    for (size_t index = 0; index < count; ++index) {
      const auto bytes = slices[slice_ + index].bytes().subspan(index == 0 ? offset_ : 0);
      pieces[index] = {const_cast<std::byte*>(bytes.data()), bytes.size()};
    }
    const size_t written = connection_.stream().write({pieces.data(), count});
    if (written == 0) return false;
    wrote_ = true;
    offset_ += written;
    while (slice_ < slices.size() && offset_ >= slices[slice_].size()) {
      offset_ -= slices[slice_++].size();
    }
  }
  return connection_.stream().flush();
}

bool SendJob::step(Needs& needs) {
  connection_.require_open();
  if (refused_) {
    fail(ErrorCode::limit_exceeded, "the send queue has reached max_queued_bytes of {}",
         connection_.max_queued_bytes_);
  }
  Sender& sender = connection_.sender_;
  if (!std::exchange(started_, true)) {
    connection_.stream_->claim();
    sender.start(message_, registry_, options_, true);
  }
  for (size_t turn = 0;;) {
    if (!write_batch()) {
      needs.writable(connection_.stream().socket());
      return false;
    }
    turn += batch_.size();
    batch_ = {};
    slice_ = 0;
    if (sender.done()) {
      sender.reset();
      leave_queue();
      return true;
    }
    if (turn >= kTurnBytes) {
      needs.nothing();
      return false;
    }
    batch_ = sender.next(kBatchBytes);
  }
}

Error SendJob::abandon(const Error& cause) {
  batch_ = {};
  if (std::exchange(started_, false)) connection_.sender_.reset();
  leave_queue();
  return connection_.report(cause, "sending to", wrote_);
}

// Returns how many bytes came.
size_t ReceiveJob::read() {
  Receiver& receiver = connection_.receiver_;
  Buffer& inbox = connection_.inbox_;
  if (inbox.empty()) inbox = Buffer::allocate(kInboxBytes);
  std::span<std::byte> direct = receiver.space();
  if (direct.size() < kDirectBytes) direct = {};
  // What follows a large piece is likely to be another, which should not pass through the inbox.
  std::array<iovec, 2> pieces{
      {{direct.data(), direct.size()},
       {inbox.mutable_data(), direct.size() >= kInboxBytes ? kDirectBytes : kInboxBytes}}};
  const size_t size = connection_.stream().read(std::span(pieces).subspan(direct.empty() ? 1 : 0));
  connection_.require_open();  // A lingering socket drops input, so these bytes may follow a gap.
  const size_t placed = std::min(size, direct.size());
  connection_.unread_ = inbox.bytes().first(size - placed);
  if (placed != 0) receiver.commit(placed);
  return size;
}

bool ReceiveJob::step(Needs& needs) {
  connection_.require_open();
  Receiver& receiver = connection_.receiver_;
  std::span<const std::byte>& unread = connection_.unread_;
  if (!std::exchange(started_, true)) {
    connection_.stream_->claim();
    receiver.start(registry_, options_);
  }
  for (size_t turn = 0;;) {
    unread = unread.subspan(receiver.feed(unread));
    if (receiver.whole()) {
      result = receiver.finish();
      return true;
    }
    if (turn >= kTurnBytes) {
      needs.nothing();
      return false;
    }
    const size_t size = read();
    if (size == 0) {
      needs.readable(connection_.stream().socket());
      return false;
    }
    turn += size;
  }
}

Error ReceiveJob::abandon(const Error& cause) {
  uint64_t arrived = 0;
  if (std::exchange(started_, false)) {
    Receiver& receiver = connection_.receiver_;
    if (!receiver.can_go_on_after(cause)) arrived = receiver.size();
    receiver.reset();
  }
  const bool cut = arrived != 0 && cause.code() == ErrorCode::closed;
  return connection_.report(
      cut ? Error(ErrorCode::truncated,
                  fmt::format("{} after {} bytes of a message", cause.what(), arrived))
          : cause,
      "receiving from", arrived != 0);
}

void send(Connection& connection, const Message& message, const EncodeOptions& options,
          Deadline& deadline) {
  SendJob job(connection, message, connection.registry(), options);
  run_blocking(job, deadline);
}

void send_last_word(Connection& connection, const Message& message) noexcept {
  try {
    const Wait at_once{Seconds::zero()};
    Deadline deadline(at_once);
    send(connection, message, {}, deadline);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the peer has gone.
  }
}

Message receive(Connection& connection, const DecodeOptions& options, Deadline& deadline) {
  ReceiveJob job(connection, connection.registry(), options);
  run_blocking(job, deadline);
  return std::move(job.result);
}

}  // namespace tensorwire::transport
