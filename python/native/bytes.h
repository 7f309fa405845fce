// Python's `bytes` as output. All of it needs the GIL.
#pragma once

#include "python/native/interpreter.h"

namespace tensorwire::python {

/// Its content is unspecified, and may be that of an earlier result.
nb::object new_bytes(size_t size);
std::span<std::byte> memory_of(nb::handle bytes);
/// The first `size` bytes of an object from `new_bytes` that nothing else refers to.
nb::object shortened(nb::object bytes, size_t size);
nb::object bytes_of(const BufferChain& chain);
/// Returns `bytes`. If it is large and is dropped soon, `new_bytes` may hand it out again.
nb::object kept_as_spare(nb::object bytes);

}  // namespace tensorwire::python
