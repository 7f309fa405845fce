#include "backends/tensorflow/parser.h"

#include <algorithm>
#include <cstring>

#include "core/copy.h"

namespace tensorwire::tf {
namespace {

using pb::bytes_tag;
using pb::varint_tag;

// Fills `values` past its first `filled` bytes with the last element of those, or with zeros.
void repeat_last(std::span<std::byte> values, size_t filled, size_t width) {
  if (filled == 0) return zero_bytes(values.data(), values.size());
  constexpr size_t kCachedBytes = size_t{16} << 10;
  const size_t first = filled - width;
  for (size_t run = width; filled < values.size();) {
    const size_t size = std::min(run, values.size() - filled);
    std::memcpy(&values[filled], &values[first], size);
    filled += size;
    if (run < kCachedBytes) run *= 2;
  }
}

}  // namespace

// Inlined as a whole, since calls would be much of the time of a small tensor.
[[gnu::flatten]] void Parser::read_fields(Response& response) {
  pb::Reader in(input_);
  if (framing_ == Framing::tensor) return read_tensor_fields(in);
  bool foreign = false;
  while (const uint32_t tag = in.next()) {
    switch (tag) {
      case bytes_tag(response_field::tensor):
        read_tensor_fields(in.message());
        break;
      case varint_tag(response_field::is_dead):
        response.is_dead = in.varint() != 0;
        break;
      case varint_tag(response_field::send_start_micros):
        response.send_start_micros = static_cast<int64_t>(in.varint());
        break;
      case varint_tag(response_field::require_ack):
        response.require_ack = in.varint() != 0;
        break;
      default:
        foreign |= tag != bytes_tag(response_field::transport_options);
        in.skip();
    }
  }
  // Most protobuf messages, a bare TensorProto included, would otherwise pass for an empty one.
  if (foreign && !has_tensor_) {
    fail(ErrorCode::bad_data,
         "this is not a RecvTensorResponse: it has other fields and no tensor");
  }
}

// A message that occurs twice is merged, as protobuf prescribes.
void Parser::read_tensor_fields(pb::Reader in) {
  has_tensor_ = true;
  while (const uint32_t tag = in.next()) {
    switch (tag) {
      case varint_tag(tensor_field::dtype):
        dtype_ = static_cast<int32_t>(in.varint());
        break;
      case bytes_tag(tensor_field::shape):
        read_shape(in.message());
        break;
      case bytes_tag(tensor_field::content):
        content_ = in.bytes();
        break;
      case bytes_tag(tensor_field::float8_val):
        float8_values_ = in.bytes();
        break;
      default:
        in.skip();
    }
  }
}

void Parser::read_shape(pb::Reader in) {
  while (const uint32_t tag = in.next()) {
    if (tag != bytes_tag(shape_field::dim)) {
      in.skip();
      continue;
    }
    int64_t length = 0;
    pb::Reader dim = in.message();
    while (const uint32_t inner = dim.next()) {
      if (inner == varint_tag(dim_field::size)) {
        length = static_cast<int64_t>(dim.varint());
      } else {
        dim.skip();
      }
    }
    if (length < 0) fail(ErrorCode::bad_data, "axis {} has the length {}", rank_, length);
    if (rank_ == shape_.size()) {
      fail(ErrorCode::limit_exceeded, "its rank is past the limit of {}", shape_.size());
    }
    shape_[rank_++] = length;
  }
}

DataType Parser::data_type() const {
  const auto number = static_cast<uint32_t>(dtype_);
  if (number < kDataTypes.size() && kDataTypes[number].dtype != DType::custom) {
    return kDataTypes[number];
  }
  if (dtype_ == 0) fail(ErrorCode::bad_data, "the TensorProto has no dtype");
  if (dtype_ == kResource || dtype_ == kVariant) {
    fail(ErrorCode::unsupported, "{} is not plain data",
         dtype_ == kResource ? "DT_RESOURCE" : "DT_VARIANT");
  }
  fail(ErrorCode::unsupported, "no dtype matches TensorFlow's DataType {}", dtype_);
}

Tensor Parser::build_tensor() {
  if (!has_tensor_) return Tensor::dense({}, DType::float32, {0});
  const DataType type = data_type();
  const DType dtype = type.dtype;
  check_shape(shape(), delivery_.options().limits.max_rank);
  const auto count = static_cast<size_t>(element_count(shape(), dtype.width()));
  const bool has_content = count != 0 && content_.size != 0;
  if (dtype == DType::string) {
    return has_content ? strings_from_content(count) : strings_from_values(count);
  }
  if (has_content) return from_content(dtype, count * dtype.width());
  if (count != 0) return from_values(type);
  const Buffer none;
  return assemble(Draft::make(none, nullptr, dtype, shape()));
}

// Calls `visit(pb::Reader&, pb::WireType)` at each occurrence of a field of the tensor. It must
// consume the field, or return false.
template <class Visit>
void Parser::for_each_field(uint32_t field, Visit visit) {
  const auto search = [&](pb::Reader tensor) {
    while (const uint32_t tag = tensor.next()) {
      if (pb::field_of(tag) != field || !visit(tensor, pb::type_of(tag))) tensor.skip();
    }
  };
  pb::Reader in(input_);
  if (framing_ == Framing::tensor) return search(in);
  while (const uint32_t tag = in.next()) {
    if (tag == bytes_tag(response_field::tensor)) {
      search(in.message());
    } else {
      in.skip();
    }
  }
}

bool Parser::is_placed(pb::Range range, size_t alignment) {
  if (placed_.size() == 0 || range.size == 0) return false;
  const std::byte* first = input_.contiguous(range.offset, range.size);
  return placed_.contains(Extent::of(Buffer::borrow(first, range.size))) &&
         is_aligned(first, alignment);
}

Tensor Parser::from_content(DType dtype, size_t size) {
  if (content_.size != size) {
    fail(ErrorCode::bad_data, "tensor_content has {} bytes, but {} {} takes {}", content_.size,
         dtype.name(), to_string(shape()), size);
  }
  const std::byte* first = input_.contiguous(content_.offset, size);
  if (is_placed(content_, dtype.alignment())) {
    return Tensor::dense(input_.view(content_.offset, size), dtype, shape());
  }
  if (delivery_.options().into == nullptr && delivery_.can_view(first, dtype.alignment())) {
    return assemble(Draft::make(input_.slice(), first, dtype, shape()));
  }
  return delivery_.dense(kName, input_, content_.offset, dtype, shape());
}

// Too few values: the last repeats. None: all are zero. Too many: the rest are dropped.
Tensor Parser::from_values(DataType type) {
  const DType dtype = type.dtype;
  const Buffer values = delivery_.destination(kName, dtype, shape());
  const std::span out(values.mutable_data(), values.size());
  size_t filled = 0;
  if (type.values_field == tensor_field::float8_val) {
    filled = std::min(float8_values_.size, out.size());
    input_.copy(float8_values_.offset, filled, out.data());
  } else if (dtype == DType::float32 || dtype == DType::float64 ||
             dtype.category() == DType::Category::complex) {
    filled = read_fixeds(type, out);
  } else if (dtype == DType::boolean) {
    filled = read_varints<bool>(type, out);
  } else if (dtype.width() == 1) {
    filled = read_varints<uint8_t>(type, out);
  } else if (dtype.width() == 2) {
    filled = read_varints<uint16_t>(type, out);
  } else if (dtype.width() == 4) {
    filled = read_varints<uint32_t>(type, out);
  } else {
    filled = read_varints<uint64_t>(type, out);
  }
  repeat_last(out, filled, dtype.width());
  return Tensor::dense(values, dtype, shape());
}

template <class Word>
size_t Parser::read_varints(DataType type, std::span<std::byte> out) {
  size_t filled = 0;
  for_each_field(type.values_field, [&](pb::Reader& in, pb::WireType wire) {
    if (wire != pb::WireType::varint && wire != pb::WireType::bytes) return false;
    in.varints([&](uint64_t value) {
      if (filled == out.size()) return;
      store_unaligned(&out[filled], static_cast<Word>(value));
      filled += sizeof(Word);
    });
    return true;
  });
  return filled;
}

size_t Parser::read_fixeds(DataType type, std::span<std::byte> out) {
  const DType dtype = type.dtype;
  const size_t width = dtype.alignment();  // Of a real number, or of half a complex one.
  const pb::WireType unpacked = width == 4 ? pb::WireType::fixed32 : pb::WireType::fixed64;
  size_t filled = 0;
  for_each_field(type.values_field, [&](pb::Reader& in, pb::WireType wire) {
    if (wire != unpacked && wire != pb::WireType::bytes) return false;
    const pb::Range range = in.fixeds(width);
    const size_t size = std::min(range.size, out.size() - filled);
    input_.copy(range.offset, size, out.data() + filled);
    filled += size;
    return true;
  });
  return filled / dtype.width() * dtype.width();
}

Buffer Parser::allocate_offsets(size_t count) {
  Buffer offsets =
      delivery_.allocate(kName, checked_multiply(count + 1, sizeof(int64_t)), alignof(int64_t));
  store_unaligned(offsets.mutable_data(), int64_t{0});
  return offsets;
}

// All the lengths as varints, then all the bytes.
Tensor Parser::strings_from_content(size_t count) {
  const auto refuse = [&] {
    fail(ErrorCode::bad_data, "the {} bytes of tensor_content are not {} strings", content_.size,
         count);
  };
  if (count > content_.size) refuse();
  const Buffer offsets = allocate_offsets(count);
  const std::span ends(reinterpret_cast<int64_t*>(offsets.mutable_data()) + 1, count);
  pb::Reader in(input_, content_);
  uint64_t total = 0;
  for (int64_t& end : ends) {
    const uint64_t size = in.varint();
    if (size > content_.size - total) refuse();
    end = static_cast<int64_t>(total += size);
  }
  if (total != in.remaining()) refuse();
  const pb::Range bytes{in.position(), total};
  return join_strings(offsets, is_placed(bytes, 1)
                                   ? input_.view(bytes.offset, bytes.size)
                                   : delivery_.bytes(kName, input_, bytes.offset, bytes.size, 1));
}

Tensor Parser::strings_from_values(size_t count) {
  const Buffer offsets = allocate_offsets(count);
  auto* const starts = reinterpret_cast<uint64_t*>(offsets.mutable_data());
  size_t given = 0;
  uint64_t last = 0;
  for_each_field(tensor_field::string_val, [&](pb::Reader& in, pb::WireType wire) {
    if (wire != pb::WireType::bytes || given == count) return false;
    last = in.bytes().size;
    starts[given + 1] = starts[given] + last;
    ++given;
    return true;
  });
  const Buffer bytes =
      delivery_.allocate(kName, checked_add(starts[given], checked_multiply(last, count - given)));
  for (size_t index = given; index < count; ++index) starts[index + 1] = starts[index] + last;

  const std::span out(bytes.mutable_data(), bytes.size());
  std::byte* next = out.data();
  size_t left = given;
  for_each_field(tensor_field::string_val, [&](pb::Reader& in, pb::WireType wire) {
    if (wire != pb::WireType::bytes || left == 0) return false;
    const pb::Range range = in.bytes();
    input_.for_each_piece(range.offset, range.size, [&](std::span<const std::byte> piece) {
      next = std::copy_n(piece.data(), piece.size(), next);
    });
    --left;
    return true;
  });
  if (last != 0) repeat_last(out, starts[given], last);
  return join_strings(offsets, bytes);
}

Tensor Parser::join_strings(const Buffer& offsets, const Buffer& bytes) const {
  const auto starts = static_cast<int64_t>(offsets.size() / sizeof(int64_t));
  const auto size = static_cast<int64_t>(bytes.size());
  const std::array arrays{Draft::make(offsets, offsets.data(), DType::int64, {&starts, 1}),
                          Draft::make(bytes, bytes.data(), DType::uint8, {&size, 1})};
  return assemble(Kind::string, DType::string, shape(), arrays);
}

}  // namespace tensorwire::tf
