#include "tests/faults/failing_allocator.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

#include "tests/support/child.h"

namespace tensorwire::test {
namespace {

std::atomic<bool> armed;
std::atomic<bool> keeps_failing;
std::atomic<int64_t> still_allowed;

bool fails() {
  if (!armed) return false;
  const int64_t left = still_allowed--;
  return left == 0 || (left < 0 && keeps_failing);
}

}  // namespace

void start_failing(int64_t allowed, bool for_good) {
  still_allowed = allowed;
  keeps_failing = for_good;
  armed = true;
}

bool stop_failing() {
  armed = false;
  return still_allowed < 0;
}

#ifndef TENSORWIRE_TEST_SANITIZED

void* failing_malloc(size_t size) {
  Dl_info caller{};
  // The dynamic linker ends the process if it gets no memory for a plugin's thread-local data.
  if (!fails() || (dladdr(__builtin_return_address(0), &caller) != 0 &&
                   reinterpret_cast<uintptr_t>(caller.dli_fbase) == getauxval(AT_BASE))) {
    return system_malloc(size);
  }
  errno = ENOMEM;
  return nullptr;
}

intptr_t failing_mmap(void* address, size_t size, int protection, int flags, int file,
                      off_t offset) {
  if (!fails()) return syscall(SYS_mmap, address, size, protection, flags, file, offset);
  errno = ENOMEM;
  return -1;
}

#endif

}  // namespace tensorwire::test

#ifdef TENSORWIRE_TEST_SANITIZED

void* operator new(size_t size, const std::nothrow_t&) noexcept {
  return tensorwire::test::fails() ? nullptr : std::malloc(size);
}
void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t) noexcept { std::free(memory); }

#endif
