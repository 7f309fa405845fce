#include <tensorwire/message.h>

#include <bit>

#include "core/fail.h"
#include "core/hash.h"
#include "core/pool.h"

namespace tensorwire {
namespace {

constexpr size_t kMostScanned = 8;

}  // namespace

// The bucket that holds `name`, or the free one where it belongs.
size_t Message::bucket_of(std::string_view name) const {
  const size_t mask = buckets_.size() - 1;
  size_t bucket = keyed_hash(name.data(), name.size()) & mask;
  while (buckets_[bucket] != 0 && (*this)[buckets_[bucket] - 1].name != name) {
    bucket = (bucket + 1) & mask;
  }
  return bucket;
}

void Message::rehash(size_t tensors) {
  if (tensors <= kMostScanned || 2 * tensors <= buckets_.size()) return;
  if (tensors >= UINT32_MAX) fail(ErrorCode::limit_exceeded, "a message holds under 2^32 tensors");
  std::vector<uint32_t> buckets;
  buckets.reserve(std::bit_ceil(3 * tensors));
  advise_huge_pages(buckets.data(), buckets.capacity() * sizeof(uint32_t));
  buckets.resize(std::bit_ceil(3 * tensors));
  buckets_ = std::move(buckets);
  for (uint32_t index = 0; index < size(); ++index) {
    buckets_[bucket_of((*this)[index].name)] = index + 1;
  }
}

void Message::add(std::string_view name, Tensor tensor) {
  if (!tensor) fail(ErrorCode::invalid_argument, "no tensor was given for {}", quote(name));
  rehash(size() + 1);
  uint32_t* bucket = buckets_.empty() ? nullptr : &buckets_[bucket_of(name)];
  if (bucket != nullptr ? *bucket != 0 : contains(name)) {
    fail(ErrorCode::invalid_argument, "two tensors are named {}", quote(name));
  }
  if (slots_.size() == slots_.capacity()) slots_.reserve((2 * size()) + 4);
  names_ += name;
  slots_.push_back({std::move(tensor), names_.size()});
  if (bucket != nullptr) *bucket = static_cast<uint32_t>(size());
}

void Message::add(Tensor tensor) { add(std::to_string(size()), std::move(tensor)); }

void Message::reserve(size_t tensors, size_t name_bytes) {
  slots_.reserve(tensors);
  if (name_bytes > names_.capacity()) names_.reserve(name_bytes);
  rehash(tensors);
}

void Message::clear() {
  payload_ = {};
  metadata_.clear();
  slots_.clear();
  names_.clear();
  buckets_.clear();
}

size_t Message::byte_size() const {
  size_t size = payload_.size();
  for (const Slot& slot : slots_) size += slot.tensor.byte_size();
  return size;
}

const Tensor* Message::find(std::string_view name) const {
  if (!buckets_.empty()) {
    const uint32_t found = buckets_[bucket_of(name)];
    return found == 0 ? nullptr : &slots_[found - 1].tensor;
  }
  for (const Entry entry : *this) {
    if (entry.name == name) return &entry.tensor;
  }
  return nullptr;
}

const Tensor& Message::at(std::string_view name) const {
  const Tensor* tensor = find(name);
  if (tensor == nullptr) fail(ErrorCode::not_found, "there is no tensor {}", quote(name));
  return *tensor;
}

}  // namespace tensorwire
