#include "transport/waiting.h"

#include <algorithm>
#include <cerrno>

#include "core/fail.h"

namespace tensorwire::transport {
namespace {

constexpr auto kCheckInterval = std::chrono::milliseconds(50);
// `Lane::wake_front` cannot reach a blocking call, which therefore looks for itself.
constexpr auto kLongestSleep = std::chrono::milliseconds(250);
// The end of a message that was sent long ago may still be with the sender's system, which passes
// it on only as the beginning is read.
constexpr auto kGrace = std::chrono::milliseconds(500);
// At 1 MiB a turn, this empties full socket buffers. It is bounded for a peer that floods.
constexpr int kMostLateTurns = 40;

}  // namespace

Clock::time_point time_after(Seconds wait) {
  constexpr Seconds kForever(1e9);
  if (!(wait < kForever)) return Clock::time_point::max();
  return Clock::now() + std::chrono::ceil<Clock::duration>(std::max(wait, Seconds::zero()));
}

Deadline::Deadline(const Wait& wait, std::optional<Seconds> default_timeout)
    : wait_(wait), timeout_(wait.timeout ? wait.timeout : default_timeout) {
  if (timeout_) end_ = time_after(*timeout_);
  if (wait.interrupted) next_question_ = Clock::now() + kCheckInterval;
}

Clock::time_point Deadline::next_check() const {
  const Clock::time_point due = std::min(end_, next_question_);
  return wait_.stop.stop_possible() ? std::min(due, Clock::now() + kCheckInterval) : due;
}

void Deadline::check_stop() const {
  if (wait_.stop.stop_requested()) fail(ErrorCode::cancelled, "cancelled");
}

void Deadline::check() { enforce(Clock::now() >= end_); }

void Deadline::check(const Job& job, const Needs& needs) {
  enforce(Clock::now() >= end_ && !(job.is_midway() && grant_overtime(needs)));
}

// First the grace, and after it only turns that need no waiting.
bool Deadline::grant_overtime(const Needs& needs) {
  if (++late_turns_ > 1) return needs.is_nothing() && late_turns_ <= kMostLateTurns;
  end_ = Clock::now() + kGrace;
  return true;
}

void Deadline::enforce(bool late) {
  check_stop();
  if (late) fail(ErrorCode::timeout, "timed out after {:g} s", timeout_->count());
  const Clock::time_point now = Clock::now();
  if (now < next_question_) return;
  next_question_ = now + kCheckInterval;
  if (wait_.interrupted()) fail(ErrorCode::cancelled, "interrupted");
}

void Needs::await(Clock::time_point latest) {
  const auto ready = [&](const timespec* patience) {
    const int count = ppoll(sockets.data(), sockets.size(), patience, nullptr);
    if (count < 0 && errno != EINTR) fail_system(errno, "wait for", "sockets");
    return count > 0;
  };
  constexpr timespec kNoTime{};
  latest = std::min(latest, until);
  if (latest > Clock::now() && spin_until([&] { return ready(&kNoTime); })) return;
  const Clock::time_point now = Clock::now();
  const int64_t left = std::chrono::nanoseconds(std::max(latest, now) - now).count();
  const timespec patience{left / std::nano::den, left % std::nano::den};
  ready(latest == Clock::time_point::max() ? nullptr : &patience);
}

Lane::Place::Place(Lane* lane, std::function<void()> wake) : lane_(lane) {
  if (lane_ == nullptr) return;
  const std::scoped_lock lock(lane_->mutex_);
  entry_ = lane_->places_.insert(lane_->places_.end(), std::move(wake));
}

Lane::Place::~Place() {
  if (lane_ == nullptr) return;
  std::unique_lock lock(lane_->mutex_);
  const bool was_first = entry_ == lane_->places_.begin();
  lane_->places_.erase(entry_);
  if (!was_first || lane_->places_.empty()) return;
  const std::function<void()> wake = lane_->places_.front();
  lock.unlock();
  if (wake) {
    wake();
  } else {
    lane_->moved_.notify_all();
  }
}

bool Lane::Place::await_front(Clock::time_point latest) const {
  if (lane_ == nullptr) return true;
  const auto at_front = [&] { return entry_ == lane_->places_.begin(); };
  std::unique_lock lock(lane_->mutex_);
  return at_front() || (latest > Clock::now() && lane_->moved_.wait_until(lock, latest, at_front));
}

bool Lane::idle() const {
  const std::scoped_lock lock(mutex_);
  return places_.empty();
}

void Lane::wake_front() const {
  std::unique_lock lock(mutex_);
  if (places_.empty()) return;
  const std::function<void()> wake = places_.front();
  lock.unlock();
  if (wake) wake();
}

std::exception_ptr abandon_on_exception(Job& job) {
  try {
    throw;
  } catch (const Error& error) {
    return std::make_exception_ptr(job.abandon(error));
  } catch (const std::bad_alloc&) {
    job.abandon(Error(ErrorCode::out_of_memory, "out of memory"));
    return std::current_exception();
  } catch (...) {
    job.abandon(Error(ErrorCode::cancelled, "interrupted"));
    return std::current_exception();
  }
}

void run_blocking(Job& job, Deadline& deadline) {
  const Lane::Place place(job.lane());
  try {
    deadline.check_stop();
    while (!place.await_front(deadline.next_check())) deadline.check();
    for (;;) {
      Needs needs;
      if (job.step(needs)) return;
      deadline.check(job, needs);
      needs.await(std::min(deadline.next_check(), Clock::now() + kLongestSleep));
    }
  } catch (...) {
    std::rethrow_exception(abandon_on_exception(job));
  }
}

}  // namespace tensorwire::transport
