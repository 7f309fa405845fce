#include "cli/conformance/isolation.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <memory>
#include <utility>

#include "core/fail.h"

namespace tensorwire::conformance {

// A plugin may have scribbled on any of it, so the parent trusts no length.
struct Journal::Shared {
  std::atomic<uint64_t> notes;
  std::atomic<bool> returned;
  std::array<char, 256> activity;
  size_t used;
  std::array<char, size_t{1} << 20> records;  // Each ends with NUL.
};

void Journal::note(std::string_view activity) const {
  shared_.activity[activity.copy(shared_.activity.data(), shared_.activity.size() - 1)] = '\0';
  ++shared_.notes;
}

std::string_view Journal::activity() const {
  return {shared_.activity.data(), strnlen(shared_.activity.data(), shared_.activity.size())};
}

void Journal::post(std::string_view record) const {
  if (record.size() >= shared_.records.size() - shared_.used) {
    fail(ErrorCode::limit_exceeded, "there is too much to report");
  }
  shared_.used += record.copy(shared_.records.data() + shared_.used, record.size()) + 1;
  note("");
}

namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::milliseconds kTick{10};
constexpr size_t kMostOutput = 400;

struct Pipe {
  Pipe() {
    if (pipe2(ends, O_CLOEXEC) != 0) fail_system(errno, "open", "a pipe");
  }
  Pipe(const Pipe&) = delete;
  Pipe& operator=(const Pipe&) = delete;
  ~Pipe() {
    close(ends[0]);
    if (ends[1] >= 0) close(ends[1]);
  }

  int ends[2];
};

[[noreturn]] void be_child(const std::function<void(const Journal&)>& work, Journal::Shared& shared,
                           int output) noexcept {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const rlimit no_core{0, 0};
  setrlimit(RLIMIT_CORE, &no_core);
  dup2(output, STDOUT_FILENO);
  dup2(output, STDERR_FILENO);
  work(Journal(shared));
  shared.returned = true;
  _exit(0);
}

// Waits a tick at most.
void read_output(int descriptor, std::string& output) {
  pollfd readable{descriptor, POLLIN, 0};
  if (poll(&readable, 1, static_cast<int>(kTick.count())) <= 0) return;
  std::array<char, 4096> bytes;
  const ssize_t size = read(descriptor, bytes.data(), bytes.size());
  if (size <= 0) {
    usleep(200);  // It is exiting, or has closed its output.
    return;
  }
  output.append(bytes.data(), std::min(static_cast<size_t>(size), kMostOutput - output.size()));
}

std::string describe_end(int status) {
  if (!WIFSIGNALED(status)) return fmt::format("it exited with status {}", WEXITSTATUS(status));
  return fmt::format("it crashed with signal {} ({})", WTERMSIG(status),
                     strsignal(WTERMSIG(status)));
}

}  // namespace

Outcome run_isolated(const std::function<void(const Journal&)>& work,
                     std::chrono::milliseconds patience) {
  void* memory = mmap(nullptr, sizeof(Journal::Shared), PROT_READ | PROT_WRITE,
                      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) fail_system(errno, "map", "shared memory");
  const auto unmap = [](Journal::Shared* done) { munmap(done, sizeof *done); };
  const std::unique_ptr<Journal::Shared, decltype(unmap)> shared(
      static_cast<Journal::Shared*>(memory));
  Pipe pipe;
  std::fflush(nullptr);  // Or a child that calls exit would print our buffered output as its own.
  const pid_t child = fork();
  if (child < 0) fail_system(errno, "start", "a process");
  if (child == 0) be_child(work, *shared, pipe.ends[1]);
  close(std::exchange(pipe.ends[1], -1));

  Outcome outcome;
  std::string output;
  int status = 0;
  uint64_t notes = 0;
  Clock::duration silence{};
  while (waitpid(child, &status, WNOHANG) == 0) {
    const Clock::time_point start = Clock::now();
    read_output(pipe.ends[0], output);
    // Capped, so that time for which the whole job was suspended does not count.
    silence += std::min<Clock::duration>(Clock::now() - start, 2 * kTick);
    if (const uint64_t now = shared->notes; std::exchange(notes, now) != now) silence = {};
    if (silence > patience && !std::exchange(outcome.hung, true)) kill(child, SIGKILL);
  }

  std::string_view rest(shared->records.data(), std::min(shared->used, shared->records.size()));
  for (size_t end = 0; (end = rest.find('\0')) != std::string_view::npos;
       rest.remove_prefix(end + 1)) {
    outcome.records.emplace_back(rest.substr(0, end));
  }
  if (shared->returned) return outcome;
  read_output(pipe.ends[0], output);
  const std::string_view activity = Journal(*shared).activity();
  outcome.death = fmt::format(
      "{}{}{}{}{}", activity, activity.empty() ? "" : ": ",
      outcome.hung ? fmt::format("it hung for {} ms", patience.count()) : describe_end(status),
      output.empty() ? "" : ", and printed: ", output);
  return outcome;
}

}  // namespace tensorwire::conformance
