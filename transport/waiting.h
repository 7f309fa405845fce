// Every operation is written once, as a job that never blocks. A blocking call steps it between
// calls of poll, and an asynchronous one between Asio's waits.
#pragma once

#include <poll.h>
#include <tensorwire/channel.h>

#include <boost/container/small_vector.hpp>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <thread>

namespace tensorwire::transport {

using Clock = std::chrono::steady_clock;

/// `Clock::time_point::max()` for a wait of decades.
TENSORWIRE_API Clock::time_point time_after(Seconds wait);

/// Asks `ready` over and over for about as long as falling asleep and waking would take twice.
template <class Ready>
bool spin_until(Ready ready) {
  constexpr auto kSpin = std::chrono::microseconds(100);
  const Clock::time_point end = Clock::now() + kSpin;
  while (!ready()) {
    if (Clock::now() >= end) return false;
    std::this_thread::yield();
  }
  return true;
}

class Job;
struct Needs;

/// A `Wait` that has begun. The `Wait` must outlive it.
class TENSORWIRE_API Deadline {
 public:
  explicit Deadline(const Wait& wait, std::optional<Seconds> default_timeout = {});

  Clock::time_point end() const { return end_; }
  /// When `check` is next due.
  Clock::time_point next_check() const;
  /// Throws `timeout` or `cancelled` if the wait is over.
  void check();
  /// The same after a step of `job`, which gets some overtime if it is midway.
  void check(const Job& job, const Needs& needs);
  void check_stop() const;

 private:
  bool grant_overtime(const Needs& needs);
  void enforce(bool late);

  const Wait& wait_;
  std::optional<Seconds> timeout_;
  Clock::time_point end_ = Clock::time_point::max();
  Clock::time_point next_question_ = Clock::time_point::max();
  int late_turns_ = 0;
};

/// What a job waits for: any one of these.
struct Needs {
  void readable(int socket) { sockets.push_back({socket, POLLIN, 0}); }
  void writable(int socket) { sockets.push_back({socket, POLLOUT, 0}); }
  void time(Clock::time_point when) { until = std::min(until, when); }
  /// It paused only to let others have a turn.
  void nothing() { until = {}; }
  bool is_nothing() const { return until == Clock::time_point(); }

  /// Blocks until one is met, or until `latest`, and sets each `revents`.
  void await(Clock::time_point latest);

  boost::container::small_vector<pollfd, 4> sockets;
  Clock::time_point until = Clock::time_point::max();
};

/// Lets jobs go one at a time, in the order in which they came.
class Lane {
 public:
  /// A job's place in a lane, which may be null for a job that waits for no other.
  class Place {
   public:
    /// `wake` is called, on any thread, when this place comes to the front.
    explicit Place(Lane* lane, std::function<void()> wake = {});
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;
    ~Place();

    /// Whether it is at the front, by `latest` at the latest.
    bool await_front(Clock::time_point latest = {}) const;

   private:
    Lane* lane_;
    std::list<std::function<void()>>::iterator entry_;
  };

  bool idle() const;
  /// Has the job at the front stepped again soon, whatever it waits for.
  void wake_front() const;

 private:
  mutable std::mutex mutex_;
  std::condition_variable moved_;
  std::list<std::function<void()>> places_;
};

class TENSORWIRE_API Job {
 public:
  Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  virtual Lane* lane() { return nullptr; }
  /// True once it is done; otherwise it has said what it needs.
  virtual bool step(Needs& needs) = 0;
  /// Whether a timeout now would lose input that it has taken.
  virtual bool is_midway() const { return false; }
  /// Ends a job that failed or will not be stepped again, and returns what to report.
  virtual Error abandon(const Error& cause) = 0;
};

/// In a handler: abandons `job` because of the current exception, and returns what to report.
std::exception_ptr abandon_on_exception(Job& job);

TENSORWIRE_API void run_blocking(Job& job, Deadline& deadline);

/// `job` is destroyed after `done` has run.
void run_async(std::shared_ptr<Job> job, const Wait& wait, Callback<> done,
               const Executor& executor);

}  // namespace tensorwire::transport
