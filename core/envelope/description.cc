#include "core/envelope/description.h"

#include "core/fail.h"

namespace tensorwire {

uint16_t table_index(size_t index) {
  if (index >= UINT16_MAX) {
    fail(ErrorCode::limit_exceeded, "a message has under {} distinct types and filters",
         UINT16_MAX);
  }
  return static_cast<uint16_t>(index);
}

}  // namespace tensorwire
