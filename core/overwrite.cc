#include "core/overwrite.h"

#include <cstring>

#include "core/copy.h"
#include "core/record.h"

namespace tensorwire {
namespace {

// The first byte from `at` that differs, or `size`.
size_t next_change(const std::byte* a, const std::byte* b, size_t at, size_t size) {
  constexpr size_t kWord = sizeof(uint64_t);
  while (at + kWord <= size && std::memcmp(a + at, b + at, kWord) == 0) at += kWord;
  while (at < size && a[at] == b[at]) ++at;
  return at;
}

std::byte* element_at(const Array& array, int64_t index) {
  int64_t offset = 0;
  for (size_t axis = array.rank; axis-- > 0; index /= array.shape[axis]) {
    offset += index % array.shape[axis] * array.strides[axis];
  }
  return static_cast<std::byte*>(const_cast<void*>(array.data)) + (offset * array.dtype->width);
}

// A target keeps its attributes. With another scale, say, it would give the new values wrongly.
void require_same_meaning(const Tensor& target, const Tensor& source) {
  for (const Array& attribute : target.attributes()) {
    const std::string_view name = attribute.name;
    const Tensor given = source.attribute(name);
    if (name == kCoalesced && !given) {
      fail(ErrorCode::invalid_argument, "the target is coalesced, and its new entries are not");
    }
    if (given && !name.starts_with(kHintPrefix) && difference(given, target.attribute(name))) {
      fail(ErrorCode::invalid_argument,
           "attribute {} differs from the target's, which cannot change", quote(name));
    }
  }
}

}  // namespace

void require_writable(const Array& target) {
  if (target.count == 0) return;
  require_host(target);
  if (!target.storage.writable()) fail(ErrorCode::invalid_argument, "the target is read-only");
  if (may_overlap_itself(target)) {
    fail(ErrorCode::invalid_argument, "the target's elements overlap: shape {}, strides {}",
         to_string(target.dims()), to_string(target.steps()));
  }
}

void require_copyable(const Tensor& target, const Tensor& source) {
  const bool same_kind =
      target.kind() == source.kind() || (target.kind().is_plain() && source.kind().is_plain());
  if (!same_kind || target.dtype() != source.dtype() || target.shape() != source.shape() ||
      target.arrays().size() != source.arrays().size()) {
    fail(ErrorCode::invalid_argument, "{} {} {} does not fit a target that is {} {} {}",
         source.kind().name(), source.dtype().name(), to_string(source.shape()),
         target.kind().name(), target.dtype().name(), to_string(target.shape()));
  }
  for (size_t index = 0; index < target.arrays().size(); ++index) {
    const Array& to = target.arrays()[index];
    const Array& from = source.arrays()[index];
    if (to.dtype != from.dtype || to.dims() != from.dims()) {
      fail(ErrorCode::invalid_argument, "array {} is {} {}, but the target's is {} {}", index,
           from.dtype->name, to_string(from.dims()), to.dtype->name, to_string(to.dims()));
    }
    require_host(from);
    require_writable(to);
  }
  require_same_meaning(target, source);
}

void write_changes(const Array& target, uint64_t offset, const std::byte* current,
                   std::span<const std::byte> values) {
  // Past one change in this many elements, few cache lines would be spared.
  constexpr size_t kSparse = 16;
  const size_t width = target.dtype->width;
  size_t budget = divide_up(values.size() / width, kSparse);
  for (size_t at = 0;; at += width) {
    at = next_change(current, values.data(), at, values.size()) / width * width;
    if (at == values.size()) return;
    if (budget-- == 0) {
      return unpack_range(target, offset + at, offset + values.size(), values.data() + at);
    }
    std::memcpy(element_at(target, static_cast<int64_t>((offset + at) / width)), values.data() + at,
                width);
  }
}

void Tensor::copy_from(const Tensor& source) const {
  require_copyable(*this, source);
  for (size_t index = 0; index < arrays().size(); ++index) {
    const Array& to = arrays()[index];
    const Array* from = &source.arrays()[index];
    if (same_view(to, *from)) continue;
    Tensor aside;
    if (extent_of(to).overlaps(extent_of(*from))) {
      aside = source.array(index).clone();
      from = aside.arrays().data();
    }
    if (to.is_row_major()) {
      pack(*from, const_cast<void*>(to.data));
    } else {
      copy_strided(const_cast<void*>(to.data), to.strides, *from);
    }
  }
}

}  // namespace tensorwire
