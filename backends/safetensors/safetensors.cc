#include <algorithm>
#include <array>
#include <numeric>

#include "backends/refusal.h"
#include "backends/safetensors/format.h"
#include "backends/safetensors/header.h"
#include "core/delivery.h"

namespace tensorwire::safetensors {
namespace {

constexpr Refusal kRefuse("safetensors");

bool is_paired(const Type& type) { return type.dtype == DType::float4_e2m1fn_x2; }

const Type& type_of(std::string_view name, const Tensor& tensor) {
  if (name == kMetadataKey) kRefuse.other("a tensor of this name");
  if (!tensor.kind().is_plain()) kRefuse.kind(tensor);
  kRefuse.attributes(tensor);
  require_readable(tensor);
  const Type* type = std::ranges::find(kTypes, tensor.dtype().id(), &Type::dtype);
  if (type == std::end(kTypes) || type->dtype == DType::custom) kRefuse.dtype(tensor.dtype());
  if (is_paired(*type) && tensor.rank() == 0) kRefuse.other("a scalar of float4_e2m1fn_x2");
  return *type;
}

// Whether one of our dtypes holds the entry's values as they lie.
bool has_dtype(const Header::Entry& entry) {
  return entry.type->dtype != DType::custom &&
         (!is_paired(*entry.type) || entry.shape.back() % 2 == 0);
}

Dims shape_of(const Header::Entry& entry, std::vector<int64_t>& scratch) {
  if (!is_paired(*entry.type) || !has_dtype(entry)) return entry.shape;
  scratch = entry.shape.to_vector();
  scratch.back() /= 2;
  return scratch;
}

}  // namespace

// The header keeps the order of the message, and the data goes by type.
void write(const Message& message, const EncodeOptions& options, Output& out) {
  kRefuse.options(options);
  kRefuse.payload(message);
  std::vector<uint8_t> types;
  types.reserve(message.size());
  std::array<int64_t, std::size(kTypes) + 1> offsets{};
  const auto size_of = [](const Tensor& tensor) {
    return static_cast<int64_t>(tensor.byte_size());
  };
  for (const Message::Entry entry : message) {
    naming("tensor", entry.name, [&] {
      types.push_back(static_cast<uint8_t>(&type_of(entry.name, entry.tensor) - kTypes));
      offsets[types.back() + 1] = checked_add(offsets[types.back() + 1], size_of(entry.tensor));
    });
  }
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin(), checked_add<int64_t>);

  HeaderWriter header(message.metadata());
  std::vector<int64_t> shape;
  for (size_t index = 0; index < message.size(); ++index) {
    const Message::Entry entry = message[index];
    const Type& type = kTypes[types[index]];
    shape.assign(entry.tensor.shape().begin(), entry.tensor.shape().end());
    int64_t& offset = offsets[types[index]];
    const auto begin = static_cast<uint64_t>(std::exchange(offset, offset + size_of(entry.tensor)));
    naming("tensor", entry.name, [&] {
      if (is_paired(type)) shape.back() = checked_multiply(shape.back(), 2);
      header.add({entry.name, &type, shape, begin, static_cast<uint64_t>(offset)});
    });
  }
  out.append(Buffer::adopt(header.finish()));

  std::vector<uint32_t> order(message.size());
  std::iota(order.begin(), order.end(), 0);
  if (!std::ranges::is_sorted(types)) {
    std::ranges::stable_sort(order, {}, [&](uint32_t index) { return types[index]; });
  }
  for (const uint32_t index : order) out.append(message[index].tensor.arrays()[0]);
}

BufferChain encode(const Message& message) {
  Output out;
  write(message, {}, out);
  return out.take();
}

Message decode(const BufferChain& bytes, const DecodeOptions& options) {
  ChainReader input(bytes);
  Header header = Header::read(input, options.limits);
  Delivery delivery(options);
  delivery.expect(header.size());
  Message message;
  if (!options.only) message.reserve(header.size(), header.name_bytes());
  message.metadata() = std::move(header.metadata);
  std::vector<int64_t> scratch;
  for (size_t index = 0; index < header.size(); ++index) {
    const Header::Entry entry = header[index];
    if (!delivery.wants(entry.name)) continue;
    naming("tensor", entry.name, [&] {
      if (!has_dtype(entry)) {
        fail(ErrorCode::unsupported, "no dtype matches {} in shape {}", entry.type->name,
             to_string(entry.shape));
      }
      delivery.add(message, entry.name,
                   delivery.dense(entry.name, input, header.data_offset + entry.begin,
                                  entry.type->dtype, shape_of(entry, scratch)));
    });
  }
  delivery.finish(message);
  return message;
}

Listing list(const BufferChain& bytes, const Limits& limits) {
  ChainReader input(bytes);
  Header header = Header::read(input, limits);
  Listing listing{std::vector<TensorInfo>(header.size()), std::move(header.metadata)};
  std::vector<int64_t> scratch;
  for (size_t index = 0; index < header.size(); ++index) {
    const Header::Entry entry = header[index];
    TensorInfo& info = listing.tensors[index];
    info.name = entry.name;
    info.kind = Kind(Kind::dense).name();
    info.dtype = has_dtype(entry) ? DType(entry.type->dtype).name() : entry.type->name;
    info.shape = shape_of(entry, scratch).to_vector();
    info.raw_size = info.stored_size = entry.end - entry.begin;
  }
  return listing;
}

}  // namespace tensorwire::safetensors
