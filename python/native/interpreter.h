// Memory, text and errors as they cross between Python and C++. All of it needs the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <tensorwire/buffer.h>
#include <tensorwire/error.h>

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "core/fail.h"

namespace tensorwire::python {

namespace nb = nanobind;

/// Takes over a new reference from the C API, or raises the error that a null one stands for.
inline nb::object checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

/// Lets other threads run during work on `bytes`, if that outlasts handing the GIL over.
///
/// Before 3.14, Python ends a daemon thread that wants the GIL during shutdown by unwinding it,
/// which aborts the process in a destructor. Unlike nanobind's guards, these two park the thread.
class Unlocked {
 public:
  explicit Unlocked(size_t bytes = SIZE_MAX)
      : thread_(bytes >= kWorthUnlocking ? PyEval_SaveThread() : nullptr) {}
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked();

 private:
  static constexpr size_t kWorthUnlocking = size_t{64} << 10;

  PyThreadState* thread_;
};

/// Holds the GIL, whether or not the thread had it.
class Locked {
 public:
  Locked();
  Locked(const Locked&) = delete;
  Locked& operator=(const Locked&) = delete;
  ~Locked() { PyGILState_Release(before_); }

 private:
  PyGILState_STATE before_;
};

/// Memory that `owner` keeps alive. The last view may be dropped on any thread.
Buffer hold(nb::handle owner, const void* data, size_t size, bool writable);
/// Lets go of the owners that other threads have dropped. Python's main thread does so by itself.
void release_dropped_objects();
/// The bytes of a contiguous bytes-like object, which cannot be resized while they are held.
Buffer buffer_of(nb::handle object);
/// The same, or those of each item of a list or tuple.
BufferChain chain_of(nb::handle data);

/// An object that keeps `buffer` alive.
nb::object owner_of(Buffer buffer);
/// Read-only, and without a copy.
nb::object memoryview_of(const Buffer& buffer);

/// The UTF-8 that a `str` holds; nothing if it has lone surrogates.
std::optional<std::string_view> utf8_of(nb::handle text);
/// `errors` is the name of one of Python's error handlers.
std::string encode_text(nb::handle text, const char* errors);
nb::object decode_text(std::string_view bytes, const char* errors);
/// Names and metadata are any bytes, which Python shows as it does file names.
inline constexpr const char* kAnyBytes = "surrogateescape";
/// Any `str` has this form, which is UTF-8 unless it has lone surrogates.
inline constexpr const char* kAnyText = "surrogatepass";

/// Of a `str`, `bytes` or `os.PathLike`.
std::string path_of(nb::handle path);
std::string type_name_of(nb::handle value);

nb::tuple tuple_of(std::span<const int64_t> numbers);

/// The `tensorwire.Error` that stands for `error`.
nb::object exception_of(const Error& error);
/// Rethrows the current exception as a `tensorwire.Error` that starts with `where`. Those that are
/// no failure, such as `KeyboardInterrupt`, pass unchanged.
[[noreturn]] void rethrow_within(const std::string& where);
/// Raises what a signal handler raises. It needs no GIL.
void check_signals();

/// An attribute of a Python module, which is imported on first use.
class Imported {
 public:
  constexpr Imported(const char* module, const char* name) : module_(module), name_(name) {}

  nb::handle get() const {
    if (value_ == nullptr) {
      value_ = nb::object(nb::module_::import_(module_).attr(name_)).release().ptr();
    }
    return value_;
  }
  template <class... Args>
  nb::object operator()(Args&&... arguments) const {
    return get()(std::forward<Args>(arguments)...);
  }

 private:
  const char* module_;
  const char* name_;
  mutable PyObject* value_ = nullptr;
};

}  // namespace tensorwire::python
