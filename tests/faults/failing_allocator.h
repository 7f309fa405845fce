// Makes chosen allocations of this process fail, on any thread: those of `malloc`, `new` and
// `mmap`. A sanitizer needs `malloc` and `mmap` for itself, so under one only `new` fails.
#pragma once

#include <sys/types.h>

#include <cstddef>
#include <cstdint>

namespace tensorwire::test {

/// Lets `allowed` allocations pass, and fails the next one, or all from then on.
void start_failing(int64_t allowed, bool for_good);
/// True if one has failed.
bool stop_failing();

// These take the place of the C library's functions, for every library of the process.
void* system_malloc(size_t size) asm("__libc_malloc");
[[gnu::visibility("default")]] void* failing_malloc(size_t size) asm("malloc");
[[gnu::visibility("default")]] intptr_t failing_mmap(void* address, size_t size, int protection,
                                                     int flags, int file, off_t offset) asm("mmap");

}  // namespace tensorwire::test
