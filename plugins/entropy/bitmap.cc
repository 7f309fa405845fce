#include "plugins/entropy/bitmap.h"

#include "plugins/entropy/bytes.h"

namespace tensorwire::entropy {

void Bitmap::encode(Writer& out, size_t depth) const { encode_bytes(bytes(), out, depth); }

void Bitmap::decode(Reader& in, size_t depth) {
  if (!words_.empty()) words_.back() = 0;
  decode_bytes_into(in, bytes(), depth);
  sdk::require(size_ % 64 == 0 || words_.back() >> (size_ % 64) == 0,
               "a bitmap marks a value past its end");
  marks_ = kernels::count_marks(words_);
}

}  // namespace tensorwire::entropy
