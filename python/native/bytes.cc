#include "python/native/bytes.h"

#include <tensorwire/options.h>

#include <algorithm>

#include "core/pool.h"

namespace tensorwire::python {
namespace {

constexpr Imported kSpares("tensorwire._spares", "KEPT");
constexpr Imported kKeep("tensorwire._spares", "keep");

// From this size malloc never reuses a block.
constexpr size_t kAlwaysMapped = size_t{32} << 20;

// Two of the largest match the pool's bound.
bool suits_a_spare(size_t size) {
  return size >= kAlwaysMapped &&
         size <= std::min<size_t>(default_allocation_budget() / 8, size_t{2} << 30);
}

nb::object take_spare(size_t size) {
  PyObject* spares = kSpares.get().ptr();
  for (Py_ssize_t at = 0; at < PyList_GET_SIZE(spares); ++at) {
    PyObject* spare = PyList_GET_ITEM(spares, at);
    if (Py_REFCNT(spare) != 1 || memory_of(spare).size() < size) continue;
    nb::object taken = nb::borrow(spare);
    if (PySequence_DelItem(spares, at) != 0) throw nb::python_error();
    // Resizing forgets the cached hash, but only if the size changes.
    Py_SET_SIZE(reinterpret_cast<PyVarObject*>(spare), Py_SIZE(spare) + 1);
    return shortened(std::move(taken), size);
  }
  return {};
}

}  // namespace

nb::object new_bytes(size_t size) {
  if (suits_a_spare(size)) {
    if (nb::object spare = take_spare(size); spare.is_valid()) return spare;
  }
  PyObject* bytes = PyBytes_FromStringAndSize(nullptr, static_cast<Py_ssize_t>(size));
  if (bytes == nullptr) {
    PyErr_Clear();
    fail(ErrorCode::out_of_memory, "cannot allocate {} bytes", size);
  }
  advise_huge_pages(PyBytes_AS_STRING(bytes), size);
  return nb::steal(bytes);
}

std::span<std::byte> memory_of(nb::handle bytes) {
  return {reinterpret_cast<std::byte*>(PyBytes_AS_STRING(bytes.ptr())),
          static_cast<size_t>(PyBytes_GET_SIZE(bytes.ptr()))};
}

nb::object shortened(nb::object bytes, size_t size) {
  // malloc reuses blocks only up to the largest that it has freed. If each were shrunk first, the
  // next would always be larger than that, and its page faults would cost more than this copy.
  const std::span<const std::byte> memory = memory_of(bytes);
  if (memory.size() < kAlwaysMapped && memory.size() >= kPooledBytes && size < memory.size()) {
    return bytes_of(Buffer::borrow(memory.data(), size));
  }
  PyObject* result = bytes.release().ptr();
  _PyBytes_Resize(&result, static_cast<Py_ssize_t>(size));
  return checked(result);
}

nb::object bytes_of(const BufferChain& chain) {
  nb::object bytes = new_bytes(chain.size());
  const Unlocked unlocked(chain.size());
  chain.copy_to(memory_of(bytes));
  return bytes;
}

nb::object kept_as_spare(nb::object bytes) {
  if (suits_a_spare(memory_of(bytes).size())) kKeep(bytes);
  return bytes;
}

}  // namespace tensorwire::python
