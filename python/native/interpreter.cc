#include "python/native/interpreter.h"

#include <unistd.h>

#include <array>
#include <atomic>
#include <memory>

namespace tensorwire::python {
namespace {

constexpr Imported kMakeError("tensorwire._errors", "make_error");
constexpr Imported kWithin("tensorwire._errors", "within");

// A thread of the library never takes the GIL: Python may be waiting for it, or shutting down. The
// objects that it lets go of wait in a list for a thread of Python's.
struct PythonOwner : detail::Owner {
  PythonOwner(nb::handle held, size_t held_size)
      : Owner(release_object, held_size), object(held.inc_ref()) {}

  static void release_object(Owner* owner) noexcept {
    auto* self = static_cast<PythonOwner*>(owner);
    if (Py_IsInitialized() == 0) return;
    if (PyGILState_GetThisThreadState() != nullptr) {
      const Locked locked;
      self->object.dec_ref();
      delete self;
      return;
    }
    PythonOwner* earlier = waiting.load();
    do {
      self->next = earlier;
    } while (!waiting.compare_exchange_weak(earlier, self));
    if (earlier == nullptr) Py_AddPendingCall(release_waiting, nullptr);
  }

  static int release_waiting(void* /*unused*/) {
    for (PythonOwner* each = waiting.exchange(nullptr); each != nullptr;) {
      each->object.dec_ref();
      delete std::exchange(each, each->next);
    }
    return 0;
  }

  static inline std::atomic<PythonOwner*> waiting;

  nb::handle object;
  PythonOwner* next = nullptr;
};

// A Python object that holds a buffer, and exports it.
struct Block {
  PyObject head;
  Buffer buffer;
};

void destroy_block(PyObject* self) {
  PyTypeObject* type = Py_TYPE(self);
  reinterpret_cast<Block*>(self)->buffer.~Buffer();
  PyObject_Free(self);
  Py_DECREF(type);
}

int export_block(PyObject* self, Py_buffer* view, int flags) {
  const Buffer& buffer = reinterpret_cast<Block*>(self)->buffer;
  return PyBuffer_FillInfo(view, self, const_cast<std::byte*>(buffer.data()),
                           static_cast<Py_ssize_t>(buffer.size()), buffer.writable() ? 0 : 1,
                           flags);
}

PyTypeObject* block_type() {
  static PyObject* type = nullptr;
  if (type == nullptr) {
    std::array<PyType_Slot, 3> slots = {{{Py_tp_dealloc, reinterpret_cast<void*>(destroy_block)},
                                         {Py_bf_getbuffer, reinterpret_cast<void*>(export_block)}}};
    PyType_Spec spec{"tensorwire._native.Block", sizeof(Block), 0,
                     Py_TPFLAGS_DEFAULT | Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
    type = checked(PyType_FromSpec(&spec)).release().ptr();
  }
  return reinterpret_cast<PyTypeObject*>(type);
}

std::string_view text_of(nb::handle bytes) {
  return {PyBytes_AS_STRING(bytes.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

// Runs `take`, and never returns if that unwinds.
template <class Take>
[[gnu::noinline]] void take_gil(Take take) {
  struct Parking {
    bool unwinding = true;
    ~Parking() {
      while (unwinding) pause();
    }
  } parking;
  take();
  parking.unwinding = false;
}

}  // namespace

Unlocked::~Unlocked() {
  if (thread_ != nullptr) take_gil([this] { PyEval_RestoreThread(thread_); });
}

Locked::Locked() {
  take_gil([this] { before_ = PyGILState_Ensure(); });
}

Buffer hold(nb::handle owner, const void* data, size_t size, bool writable) {
  return {new PythonOwner(owner, size), data, size, writable};
}

Buffer buffer_of(nb::handle object) {
  if (PyBytes_Check(object.ptr())) {
    const std::string_view bytes = text_of(object);
    return hold(object, bytes.data(), bytes.size(), false);
  }
  if (PyObject_CheckBuffer(object.ptr()) == 0) {
    fail(ErrorCode::invalid_argument, "a bytes-like object is needed, not {}",
         type_name_of(object));
  }
  // A memoryview would do, but many of those set off Python's collector again and again.
  auto* view = new Py_buffer{};
  const nb::capsule exported(view, [](void* held) noexcept {
    const std::unique_ptr<Py_buffer> owned(static_cast<Py_buffer*>(held));
    PyBuffer_Release(owned.get());
  });
  if (PyObject_GetBuffer(object.ptr(), view, PyBUF_FULL_RO) != 0) throw nb::python_error();
  if (PyBuffer_IsContiguous(view, 'C') == 0) {
    fail(ErrorCode::invalid_argument, "the bytes of this {} are not contiguous",
         type_name_of(object));
  }
  return hold(exported, view->buf, static_cast<size_t>(view->len), view->readonly == 0);
}

BufferChain chain_of(nb::handle data) {
  if (!PyList_Check(data.ptr()) && !PyTuple_Check(data.ptr())) return buffer_of(data);
  BufferChain chain;
  for (const nb::handle frame : data) chain.append(buffer_of(frame));
  return chain;
}

nb::object owner_of(Buffer buffer) {
  nb::object block = checked(reinterpret_cast<PyObject*>(PyObject_New(Block, block_type())));
  new (&reinterpret_cast<Block*>(block.ptr())->buffer) Buffer(std::move(buffer));
  return block;
}

nb::object memoryview_of(const Buffer& buffer) {
  return checked(PyMemoryView_FromObject(owner_of(buffer.read_only()).ptr()));
}

std::optional<std::string_view> utf8_of(nb::handle text) {
  Py_ssize_t size = 0;
  if (const char* data = PyUnicode_AsUTF8AndSize(text.ptr(), &size)) {
    return std::string_view(data, static_cast<size_t>(size));
  }
  if (PyErr_ExceptionMatches(PyExc_UnicodeEncodeError) == 0) throw nb::python_error();
  PyErr_Clear();
  return std::nullopt;
}

std::string encode_text(nb::handle text, const char* errors) {
  if (!PyUnicode_Check(text.ptr())) {
    fail(ErrorCode::invalid_argument, "a str is needed, not {}", type_name_of(text));
  }
  return std::string(text_of(checked(PyUnicode_AsEncodedString(text.ptr(), "utf-8", errors))));
}

nb::object decode_text(std::string_view bytes, const char* errors) {
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed.
  return checked(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), errors));
}

std::string path_of(nb::handle path) {
  PyObject* bytes = nullptr;
  if (PyUnicode_FSConverter(path.ptr(), static_cast<void*>(&bytes)) == 0) throw nb::python_error();
  return std::string(text_of(nb::steal(bytes)));
}

std::string type_name_of(nb::handle value) { return printable(Py_TYPE(value.ptr())->tp_name); }

nb::tuple tuple_of(std::span<const int64_t> numbers) {
  nb::list items;
  for (const int64_t number : numbers) items.append(number);
  return nb::tuple(items);
}

nb::object exception_of(const Error& error) {
  return kMakeError(decode_text(error.what(), "backslashreplace"),
                    decode_text(to_string(error.code()), nullptr), error.system_error());
}

void rethrow_within(const std::string& where) {
  try {
    throw;
  } catch (const Error& error) {
    throw error.within(where);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) throw;
    const nb::object wrapped = kWithin(error.value(), decode_text(where, "backslashreplace"));
    PyErr_SetObject(wrapped.type().ptr(), wrapped.ptr());
  }
  throw nb::python_error();
}

void release_dropped_objects() {
  if (PythonOwner::waiting.load(std::memory_order_relaxed) != nullptr) {
    PythonOwner::release_waiting(nullptr);
  }
}

void check_signals() {
  if (gettid() != getpid()) return;  // Handlers run on the main thread alone.
  const Locked locked;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

}  // namespace tensorwire::python
