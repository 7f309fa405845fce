// Running part of a test in a process of its own.
#pragma once

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>

namespace tensorwire::test {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define TENSORWIRE_TEST_SANITIZED 1
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define TENSORWIRE_TEST_SANITIZED 1
#endif
#endif

/// For a child to exit with if the system does not allow what its test needs.
inline constexpr int kNotPermitted = 77;

/// The child runs `work`, which may use GoogleTest's assertions, and exits with 1 if one fails.
inline pid_t start_child(const std::function<void()>& work) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) std::abort();  // To `kill` and `waitpid`, -1 means every process.
  if (child != 0) return child;
  EXPECT_NO_THROW(work());
  std::fflush(nullptr);
  _exit(testing::Test::HasFailure() ? 1 : 0);
}

/// The exit code of a child, or minus the signal that ended it.
inline int wait_for(pid_t child) {
  int status = 0;
  EXPECT_EQ(waitpid(child, &status, 0), child);
  return WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status);
}

/// Fails or skips the test according to how `work` ends in a child.
inline void in_child(const std::function<void()>& work) {
  const int code = wait_for(start_child(work));
  if (code == kNotPermitted) GTEST_SKIP() << "the system does not permit this test's setup";
  EXPECT_EQ(code, 0) << "the child's exit code, or minus its signal";
}

}  // namespace tensorwire::test
