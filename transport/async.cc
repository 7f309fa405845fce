// Runs jobs on Asio's executors.
#include <fcntl.h>
#include <pthread.h>
#include <tensorwire/asio.h>
#include <unistd.h>

#include <boost/asio/dispatch.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <vector>

#include "core/fail.h"
#include "core/threads.h"
#include "transport/waiting.h"

namespace tensorwire {

namespace asio = boost::asio;

namespace transport {

struct AsioExecutor {
  asio::any_io_executor executor;
};

namespace {

constexpr auto kShortagePause = std::chrono::milliseconds(10);

// The library's own thread. It is never destroyed, and a forked child starts another.
asio::any_io_executor library_executor() {
  static std::atomic<asio::io_context*> current;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { current = nullptr; });
  if (current == nullptr) {
    auto context = std::make_unique<asio::io_context>();
    asio::io_context* none = nullptr;
    const auto serve = [](void* started) -> void* {
      auto& loop = *static_cast<asio::io_context*>(started);
      const auto work = asio::make_work_guard(loop);
      loop.run();
      return nullptr;
    };
    if (current.compare_exchange_strong(none, context.get()) &&
        !start_background_thread("tensorwire-io", serve, context.release())) {
      current = nullptr;
      fail(ErrorCode::out_of_memory, "cannot start a thread for asynchronous operations");
    }
  }
  return current.load()->get_executor();
}

// A job under way. It is kept alive by its waits, and everything but `start` runs on its strand.
class Operation : public std::enable_shared_from_this<Operation> {
 public:
  Operation(const asio::any_io_executor& executor, std::shared_ptr<Job> job, const Wait& wait,
            Callback<> done)
      : strand_(executor),
        timer_(executor),
        job_(std::move(job)),
        wait_{wait.timeout, wait.stop},
        deadline_(wait_),
        done_(std::move(done)) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation() {
    if (job_) job_->abandon(Error(ErrorCode::cancelled, "its executor was destroyed"));
  }

  void start() {
    const auto wake = [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->resume_soon();
    };
    place_.emplace(job_->lane(), wake);
    on_stop_.emplace(wait_.stop, wake);
    started_ = true;
    resume_soon();
  }

 private:
  using Socket = asio::posix::stream_descriptor;

  void resume_soon() {
    asio::post(strand_, [self = shared_from_this()] { self->resume(); });
  }

  void resume() {
    if (!started_ || !job_) return;
    ++round_;
    sockets_.clear();
    std::exception_ptr error;
    try {
      deadline_.check_stop();
      Needs needs;
      if (!place_->await_front() || !job_->step(needs)) {
        deadline_.check(*job_, needs);
        return await(needs);
      }
    } catch (...) {
      error = abandon_on_exception(*job_);
    }
    timer_.cancel();
    sockets_.clear();
    const std::shared_ptr<Job> job = std::move(job_);
    // The place is given up first, so that the callback may make a blocking call. The next job
    // may be running by then, which is why callbacks have an order only on a serial executor.
    place_.reset();
    std::exchange(done_, nullptr)(error);
  }

  // A socket belongs to no executor, so each wait registers a duplicate. False if the system has
  // no descriptor or watch to give.
  static bool watch(Socket& socket, int original) {
    const int duplicate = fcntl(original, F_DUPFD_CLOEXEC, 0);
    if (duplicate < 0) return false;
    boost::system::error_code refusal;
    if (!socket.assign(duplicate, refusal)) return true;
    close(duplicate);
    return false;
  }

  void await(Needs& needs) {
    if (needs.is_nothing()) return resume_soon();
    const auto woken = [self = shared_from_this(), round = round_](boost::system::error_code) {
      asio::dispatch(self->strand_, [self, round] {
        if (round == self->round_) self->resume();
      });
    };
    sockets_.reserve(needs.sockets.size());
    for (const pollfd& wanted : needs.sockets) {
      Socket& socket = sockets_.emplace_back(timer_.get_executor());
      if (watch(socket, wanted.fd)) {
        socket.async_wait(wanted.events == POLLIN ? Socket::wait_read : Socket::wait_write, woken);
      } else {
        needs.time(Clock::now() + kShortagePause);
      }
    }
    needs.time(deadline_.end());
    if (sockets_.empty() || needs.until != Clock::time_point::max()) {
      timer_.expires_at(needs.until);
      timer_.async_wait(woken);
    }
  }

  asio::strand<asio::any_io_executor> strand_;
  asio::steady_timer timer_;
  std::vector<Socket> sockets_;
  uint64_t round_ = 0;  // Tells the waits that count from those that were cancelled.
  std::atomic<bool> started_ = false;

  std::shared_ptr<Job> job_;
  Wait wait_;
  Deadline deadline_;
  Callback<> done_;
  std::optional<Lane::Place> place_;
  std::optional<std::stop_callback<std::function<void()>>> on_stop_;
};

// A completion handler whose operation is under way.
template <class... Result>
struct Pending {
  Pending(detail::Handler<Result...> given, const asio::any_io_executor& fallback,
          const std::stop_token& outer)
      : handler(std::move(given)),
        executor(asio::prefer(asio::get_associated_executor(handler, fallback),
                              asio::execution::outstanding_work_t::tracked)),
        forward(outer, [source = stop] { source.request_stop(); }) {}

  detail::Handler<Result...> handler;
  asio::any_completion_executor executor;
  std::stop_source stop;
  std::stop_callback<std::function<void()>> forward;
};

template <class... Result>
void launch_any(const Executor& on, Wait wait, const detail::Start<Result...>& start,
                detail::Handler<Result...> handler) {
  const auto pending =
      std::make_shared<Pending<Result...>>(std::move(handler), on->executor, wait.stop);
  if (auto slot = pending->handler.get_cancellation_slot(); slot.is_connected()) {
    // The weaker types promise a usable channel, which one that is cut inside a message is not.
    slot.assign([stop = pending->stop](asio::cancellation_type type) mutable {
      if ((type & asio::cancellation_type::terminal) != asio::cancellation_type::none) {
        stop.request_stop();
      }
    });
  }
  wait.stop = pending->stop.get_token();
  start(
      wait,
      [pending](std::exception_ptr error, Result... result) {
        const asio::any_completion_executor executor = std::move(pending->executor);
        executor.execute([handler = std::move(pending->handler), error = std::move(error),
                          ... result = std::move(result)]() mutable {
          handler(std::move(error), std::move(result)...);
        });
      },
      on);
}

}  // namespace

void run_async(std::shared_ptr<Job> job, const Wait& wait, Callback<> done,
               const Executor& executor) {
  std::make_shared<Operation>(executor ? executor->executor : library_executor(), std::move(job),
                              wait, std::move(done))
      ->start();
}

}  // namespace transport

Executor make_executor(asio::any_io_executor executor) {
  return std::make_shared<transport::AsioExecutor>(std::move(executor));
}

void detail::launch(const Executor& on, Wait wait, const Start<>& start, Handler<> handler) {
  transport::launch_any(on, std::move(wait), start, std::move(handler));
}

void detail::launch(const Executor& on, Wait wait, const Start<Message>& start,
                    Handler<Message> handler) {
  transport::launch_any(on, std::move(wait), start, std::move(handler));
}

void detail::launch(const Executor& on, Wait wait, const Start<Channel>& start,
                    Handler<Channel> handler) {
  transport::launch_any(on, std::move(wait), start, std::move(handler));
}

}  // namespace tensorwire
