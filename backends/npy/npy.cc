#include <algorithm>
#include <numeric>

#include "backends/describe.h"
#include "backends/npy/format.h"
#include "backends/refusal.h"

namespace tensorwire::npy {
namespace {

constexpr Refusal kRefuse("npy");

// Calls `visit(name, array)` with each of the arrays that follow one another.
template <class Visit>
void for_each_array(ChainReader& input, const Limits& limits, Visit visit) {
  uint64_t position = 0;
  for (size_t index = 0; index == 0 || position < input.size(); ++index) {
    try {
      ArrayReader array(input, position, input.size(), limits);
      visit(std::to_string(index), array);
      position = array.end();
    } catch (const Error& error) {
      if (index == 0) throw;
      throw error.within(fmt::format("what follows the array that ends at byte {}", position));
    }
  }
}

uint64_t element_bytes(const Descr& descr, Dims shape) {
  return static_cast<uint64_t>(element_count(shape, descr.item_size)) * descr.item_size;
}

Descr checked_descr(const Tensor& tensor) {
  require_readable(tensor);
  return Descr::of(tensor);
}

}  // namespace

ArrayWriter::ArrayWriter(const Tensor& tensor)
    : tensor_(tensor),
      descr_(checked_descr(tensor)),
      element_bytes_(element_bytes(descr_, tensor.shape())) {
  bool fortran_order = false;
  if (tensor.kind() == Kind::strided) {
    std::vector<int64_t> reversed(tensor.rank());
    std::iota(reversed.rbegin(), reversed.rend(), 0);
    const Tensor transposed = tensor.array(0).permute(reversed);
    fortran_order = transposed.kind() == Kind::dense;
    if (fortran_order) tensor_ = transposed;
  }
  header_ = Header::write(descr_.text(), fortran_order, tensor.shape());
}

void ArrayWriter::write(Output& out) const {
  out.write(header_);
  if (descr_.dtype != DType::string) return out.append(tensor_.arrays()[0]);
  const Strings strings = tensor_.as_strings();
  const size_t batch = (Output::kBatchBytes / (descr_.item_size + 1)) + 1;
  for (size_t begin = 0; begin < strings.size(); begin += batch) {
    const size_t end = std::min(begin + batch, strings.size());
    Buffer items = Buffer::allocate((end - begin) * descr_.item_size);
    pad_strings(descr_, strings, begin, end, items.mutable_data());
    out.append(std::move(items));
  }
}

ArrayReader::ArrayReader(ChainReader& input, uint64_t begin, uint64_t end, const Limits& limits)
    : input_(input),
      header_(Header::read(input, begin, end, limits)),
      descr_(Descr::parse(header_.descr)),
      offset_(begin + header_.size),
      size_(element_bytes(descr_, header_.shape)) {
  if (size_ > end - offset_) {
    fail(ErrorCode::truncated, "the array is truncated: {} {} takes {} bytes, and there are {}",
         header_.descr, to_string(header_.shape), size_, end - offset_);
  }
}

TensorInfo ArrayReader::describe(std::string_view name) const {
  const Kind plain = header_.fortran_order ? Kind::strided : Kind::dense;
  return describe_stored(name, descr_.dtype == DType::string ? Kind::string : plain, descr_.dtype,
                         header_.shape, size_);
}

std::vector<int64_t> ArrayReader::fortran_strides(int64_t unit) const {
  std::vector<int64_t> strides(header_.shape.size());
  std::exclusive_scan(header_.shape.begin(), header_.shape.end(), strides.begin(), unit,
                      std::multiplies());
  return strides;
}

Tensor ArrayReader::read_strings(std::string_view name, Delivery& delivery) {
  if (size_ != 0 && input_.contiguous(offset_, size_) == nullptr) delivery.charge(size_);
  const Buffer items = input_.view(offset_, size_);
  const std::vector<int64_t> strides = fortran_strides(static_cast<int64_t>(descr_.item_size));
  return unpad_strings(
      descr_, items.data(), header_.shape, header_.fortran_order ? strides.data() : nullptr,
      [&](size_t size, size_t alignment) { return delivery.allocate(name, size, alignment); });
}

Buffer ArrayReader::read_numbers(std::string_view name, Delivery& delivery, bool own) {
  const size_t alignment = descr_.dtype.alignment();
  const std::byte* first = size_ == 0 ? nullptr : input_.contiguous(offset_, size_);
  const bool in_place = own && is_aligned(first, alignment);
  if (!descr_.big_endian) {
    return in_place ? input_.view(offset_, size_)
                    : delivery.bytes(name, input_, offset_, size_, alignment);
  }
  Buffer values =
      in_place ? input_.view(offset_, size_) : delivery.allocate(name, size_, alignment);
  if (first == nullptr) {
    input_.copy(offset_, size_, values.mutable_data());
    first = values.data();
  }
  swap_bytes(descr_.dtype, first, values.mutable_data(), size_);
  return values;
}

Tensor ArrayReader::read(std::string_view name, Delivery& delivery, bool own) {
  if (descr_.dtype == DType::string) return read_strings(name, delivery);
  if (!own && !descr_.big_endian && !header_.fortran_order) {
    return delivery.dense(name, input_, offset_, descr_.dtype, header_.shape);
  }
  const Buffer values = read_numbers(name, delivery, own);
  const std::vector<int64_t> strides = fortran_strides(1);
  return assemble(Draft::make(values, values.data(), descr_.dtype, header_.shape,
                              header_.fortran_order ? strides.data() : nullptr),
                  &delivery.arena());
}

void write(const Message& message, const EncodeOptions& options, Output& out) {
  kRefuse.options(options);
  kRefuse.payload(message);
  kRefuse.metadata(message);
  kRefuse.all_but_one_tensor(message);
  naming("tensor", message[0].name, [&] {
    kRefuse.attributes(message[0].tensor);
    ArrayWriter(message[0].tensor).write(out);
  });
}

BufferChain encode(const Tensor& tensor) {
  Message message;
  message.add(tensor);
  Output out;
  write(message, {}, out);
  return out.take();
}

Message decode(const BufferChain& bytes, const DecodeOptions& options) {
  ChainReader input(bytes);
  Delivery delivery(options);
  Message message;
  for_each_array(input, options.limits, [&](const std::string& name, ArrayReader& array) {
    if (delivery.wants(name)) delivery.add(message, name, array.read(name, delivery));
  });
  delivery.finish(message);
  return message;
}

Listing list(const BufferChain& bytes, const Limits& limits) {
  ChainReader input(bytes);
  const DecodeOptions options{limits};
  Delivery delivery(options);
  Listing listing;
  for_each_array(input, limits, [&](const std::string& name, const ArrayReader& array) {
    delivery.expect(listing.tensors.size() + 1);
    listing.tensors.push_back(array.describe(name));
  });
  return listing;
}

}  // namespace tensorwire::npy
