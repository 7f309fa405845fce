#include "core/delivery.h"

#include <algorithm>

#include "core/copy.h"
#include "core/overwrite.h"

namespace tensorwire {
namespace {

[[noreturn]] void refuse_disagreement() {
  fail(ErrorCode::invalid_argument,
       "its target shares memory with that of another tensor, which has other values");
}

}  // namespace

void Delivery::expect(size_t tensors) {
  if (tensors > options_.limits.max_tensors) {
    fail(ErrorCode::limit_exceeded, "{} tensors are past max_tensors of {}", tensors,
         options_.limits.max_tensors);
  }
  arena_ = Arena(tensors);
}

void Delivery::refuse(uint64_t bytes) const {
  fail(ErrorCode::limit_exceeded, "decoding needs {} bytes{}, which is past max_allocation of {}",
       bytes, spent_ == 0 ? "" : fmt::format(" on top of {}", spent_),
       options_.limits.max_allocation);
}

Buffer Delivery::allocate(std::string_view name, size_t size, size_t alignment) {
  if (size == 0) return {};
  charge(size);
  if (!options_.allocator) return Buffer::allocate(size);
  const Buffer memory = options_.allocator(name, size);
  if (memory.size() < size || !memory.writable() || !is_aligned(memory.data(), alignment)) {
    fail(ErrorCode::invalid_argument,
         "the allocator did not return {} writable bytes with an alignment of {}", size, alignment);
  }
  return memory.slice(0, size);
}

bool Delivery::is_entangled(const Array& target) const {
  const Region* region = region_of(regions_, target);
  return region != nullptr && region->entangled;
}

Buffer Delivery::direct_target(std::string_view name, DType dtype, Dims shape) {
  // With a base, targets stay as they are until the whole message has been checked.
  if (options_.into == nullptr || options_.base != nullptr) return {};
  const Tensor* target = options_.into->find(name);
  if (target == nullptr || target->kind() != Kind::dense || target->dtype() != dtype ||
      target->shape() != shape) {
    return {};
  }
  const Array& array = target->arrays()[0];
  require_writable(array);
  if (is_entangled(array)) return {};
  return targets_.emplace(array.data, 0).second ? array.buffer() : Buffer();
}

Buffer Delivery::destination(std::string_view name, DType dtype, Dims shape) {
  Buffer target = direct_target(name, dtype, shape);
  if (!target.empty()) return target;
  return allocate(name, packed_size(dtype, shape), dtype.alignment());
}

Buffer Delivery::bytes(std::string_view name, ChainReader& input, uint64_t offset, uint64_t size,
                       size_t alignment) {
  if (size == 0 || can_view(input.contiguous(offset, size), alignment)) {
    return input.view(offset, size);
  }
  Buffer memory = allocate(name, size, alignment);
  input.copy(offset, size, memory.mutable_data());
  return memory;
}

Tensor Delivery::dense(std::string_view name, ChainReader& input, uint64_t offset, DType dtype,
                       Dims shape) {
  check_shape(shape, options_.limits.max_rank);
  Buffer values = direct_target(name, dtype, shape);
  if (values.empty()) {
    values = bytes(name, input, offset, packed_size(dtype, shape), dtype.alignment());
  } else {
    input.copy(offset, values.size(), values.mutable_data());
  }
  return assemble(Draft::make(values, values.data(), dtype, shape), &arena_);
}

void Delivery::add(Message& message, std::string_view name, Tensor tensor) {
  if (tensor.rank() > options_.limits.max_rank)
    check_shape(tensor.shape(), options_.limits.max_rank);
  if (message.size() >= options_.limits.max_tensors) expect(message.size() + 1);
  for (const Array& array : tensor.arrays()) {
    if (array.is_row_major()) continue;
    const size_t held = extent_of(array).size();
    if (array.byte_size() > held) charge(array.byte_size() - held);
  }
  if (has_constraints(tensor)) validate(tensor, ErrorCode::bad_data);
  if (const Tensor* target = options_.into != nullptr ? options_.into->find(name) : nullptr) {
    tensor = redirect(name, *target, std::move(tensor));
  } else if (!regions_.empty()) {
    tensor = apart_from_targets(name, std::move(tensor));
  }
  try {
    message.add(name, std::move(tensor));
  } catch (const Error& error) {
    throw Error(ErrorCode::bad_data, error.what());
  }
}

// A tensor that is tied to one with a target may have been read straight into that target.
Tensor Delivery::apart_from_targets(std::string_view name, Tensor tensor) {
  const auto is_in_a_target = [&](const Array& array) {
    return array.count != 0 && region_of(regions_, array) != nullptr;
  };
  if (std::ranges::none_of(tensor.arrays(), is_in_a_target)) return tensor;
  std::vector<Draft> arrays = drafts_of(tensor.arrays());
  for (size_t index = 0; index < arrays.size(); ++index) {
    const Array& array = tensor.arrays()[index];
    if (!is_in_a_target(array)) continue;
    const Extent extent = extent_of(array);
    const size_t lead = reinterpret_cast<uintptr_t>(array.data) - extent.begin;
    Buffer& copy = set_apart_[{extent.begin, extent.end, array.dtype->alignment}];
    if (copy.empty()) {
      copy = allocate(name, extent.size(), array.dtype->alignment);
      copy_bytes(copy.mutable_data(), array.first() - lead, extent.size());
    }
    arrays[index].data = copy.data() + lead;
    arrays[index].storage = &copy;
  }
  return with_arrays(tensor, tensor.shape(), std::move(arrays));
}

// Queues the fill, and returns the target with the attributes that arrived.
Tensor Delivery::redirect(std::string_view name, const Tensor& target, Tensor tensor) {
  require_copyable(target, tensor);
  Tensor result = with_arrays(tensor, tensor.shape(), drafts_of(target.arrays()));
  if (!target.kind().is_plain()) {
    fills_.push_back({std::string(name), &target, std::move(tensor)});
    return result;
  }
  const Array& array = target.arrays()[0];
  size_t& earlier = targets_[array.data];
  if (earlier == 0 || !same_view(fills_[earlier - 1].target->arrays()[0], array)) {
    fills_.push_back({std::string(name), &target, std::move(tensor)});
    earlier = fills_.size();
  } else if (const Tensor first = fills_[earlier - 1].source.array(0);
             !same_view(first.arrays()[0], tensor.arrays()[0]) &&
             difference(first.contiguous().reshape(tensor.shape()), tensor.array(0))) {
    refuse_disagreement();
  }
  return result;
}

// Fills the entangled targets, and sees that no tensor has undone another. With a base they must
// stay as they are, so a stand-in for their region is filled instead.
void Delivery::rehearse_entangled_fills() const {
  struct Rehearsed {
    std::string_view name;
    Tensor target;
    Tensor source;
  };
  std::map<const Region*, Buffer> stand_ins;
  std::vector<Rehearsed> rehearsed;
  for (const Fill& fill : fills_) {
    for (size_t index = 0; index < fill.target->arrays().size(); ++index) {
      const Array& array = fill.target->arrays()[index];
      if (!is_entangled(array)) continue;
      Draft moved = Draft::of(array);
      if (options_.base != nullptr) {
        const Region* region = region_of(regions_, array);
        const uintptr_t origin = region->extent.begin / Buffer::kAlignment * Buffer::kAlignment;
        Buffer& memory = stand_ins[region];
        if (memory.empty()) memory = Buffer::allocate(region->extent.end - origin);
        moved.data = memory.data() + (reinterpret_cast<uintptr_t>(array.data) - origin);
        moved.storage = &memory;
      }
      rehearsed.push_back({fill.name, assemble(moved), fill.source.array(index)});
      rehearsed.back().target.copy_from(rehearsed.back().source);
    }
  }
  for (const Rehearsed& each : rehearsed) {
    if (difference(each.target, each.source)) naming("tensor", each.name, refuse_disagreement);
  }
}

void Delivery::check_targets(const Message& message) const {
  for (const auto& [name, target] : *options_.into) {
    if (!message.contains(name) && wants(name)) {
      fail(ErrorCode::not_found, "there is no tensor {} to fill its target", quote(name));
    }
  }
  rehearse_entangled_fills();
  if (options_.base != nullptr && options_.before_patch) options_.before_patch(message);
}

void Delivery::fill_targets() const {
  for (const Fill& fill : fills_) fill.target->copy_from(fill.source);
}

}  // namespace tensorwire
