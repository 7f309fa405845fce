#include "core/envelope/encoder.h"

#include <algorithm>

namespace tensorwire {
namespace {

// Below this, the shorthands cannot save more than a block's own framing costs.
constexpr size_t kWorthFiltering = 128;

uint32_t variant_of(const PartRecord& part) { return (uint32_t{part.chain} << 16) | part.dtype; }

bool same_attribute(const Array& a, const Array& b) {
  return std::string_view(a.name) == b.name && same_view(a, b);
}

// But for hints, which tied tensors often differ in.
bool same_tensor(const Tensor& a, const Tensor& b) {
  const auto essential = [](const Tensor& tensor) {
    return tensor.without_attributes(kHintPrefix);
  };
  return a.kind() == b.kind() && a.dtype() == b.dtype() && a.shape() == b.shape() &&
         std::ranges::equal(a.arrays(), b.arrays(), same_view) &&
         std::ranges::equal(essential(a).attributes(), essential(b).attributes(), same_attribute);
}

// Which array of `base` is the counterpart of `array`; or the number of arrays, if none is.
size_t counterpart(const Draft& array, const Tensor& tensor, const Tensor& base) {
  size_t index = 0;
  for (; index < tensor.arrays().size(); ++index) {
    const Array& own = tensor.arrays()[index];
    const Array& other = base.arrays()[index];
    if (same_view(array, own) && own.dtype == other.dtype && own.dims() == other.dims()) break;
  }
  return index;
}

}  // namespace

// Inlined as a whole, since a small tensor would spend a fifth of its time on calls.
[[gnu::flatten]] void Encoder::add(std::string_view name, const Tensor& tensor) {
  naming("tensor", name, [&] {
    if (name.size() > kMaxNameBytes) {
      fail(ErrorCode::limit_exceeded, "a name has at most {} bytes", kMaxNameBytes);
    }
    for (const Array& array : tensor.arrays()) require_host(array);
    // The memory may have changed since the tensor was made, and no reader would take the result.
    if (has_constraints(tensor)) validate(tensor, ErrorCode::invalid_argument);
    add_tensor(name, tensor, find_base(name, tensor));
  });
}

const Tensor* Encoder::find_base(std::string_view name, const Tensor& tensor) const {
  const Tensor* base = options_.base != nullptr ? options_.base->find(name) : nullptr;
  if (base == nullptr || base->dtype() != tensor.dtype() || base->shape() != tensor.shape() ||
      base->arrays().size() != tensor.arrays().size()) {
    return nullptr;
  }
  return base;
}

void Encoder::add_tensor(std::string_view name, const Tensor& tensor, const Tensor* base) {
  Catalog::Route route = catalog_->route(name, tensor);
  // The receiver's base has been through the codec, and the sender's has not.
  if (route.codec->has(TW_CODEC_LOSSY)) base = nullptr;
  if (base != nullptr && tensor.kind() == Kind::strided && route.codec->name == "strided") {
    // The receiver's base may have any layout, so a delta must be in row-major order. A view that
    // is larger than its memory is better sent as it is.
    if (!may_overlap_itself(tensor.arrays()[0])) route.codec = &catalog_->codec("dense");
  }
  description_.names += name;
  for (const int64_t length : tensor.shape()) description_.numbers.push_back(length);
  const size_t numbers = description_.numbers.size();
  const size_t arrays = description_.arrays.size();
  if (route.codec->is_verbatim_for(tensor.kind())) {
    add_encoded_array(Draft::of(tensor.arrays()[0]), tensor, route.filters, base);
  } else if (computed_.empty() || !reuse_computed(tensor, route)) {
    run_codec(tensor, route, base);
  }
  description_.tensors.push_back({static_cast<uint32_t>(name.size()), intern(tensor, *route.codec),
                                  static_cast<uint16_t>(description_.numbers.size() - numbers),
                                  static_cast<uint8_t>(tensor.rank()),
                                  static_cast<uint8_t>(description_.arrays.size() - arrays),
                                  static_cast<uint8_t>(tensor.attributes().size()), 0});
  for (const Array& attribute : tensor.attributes()) {
    const std::string_view attribute_name = attribute.name;
    ArrayRecord record = add_array(Draft::of(attribute), nullptr, nullptr, 0);
    record.name_size = static_cast<uint16_t>(attribute_name.size());
    description_.arrays.push_back(record);
    description_.names += attribute_name;
  }
}

[[gnu::noinline]] void Encoder::run_codec(const Tensor& tensor, Catalog::Route route,
                                          const Tensor* base) {
  call_.encode(*route.codec, tensor);
  for (const int64_t parameter : call_.parameters()) description_.numbers.push_back(parameter);
  for (const Draft& array : call_.arrays()) add_encoded_array(array, tensor, route.filters, base);
  if (call_.allocated_bytes() == 0) return;
  held_bytes_ += call_.allocated_bytes();
  if (tensor.arrays().empty()) return;
  computed_[tensor.arrays()[0].data] = {
      tensor,
      route,
      {call_.parameters().begin(), call_.parameters().end()},
      {description_.arrays.end() - std::ssize(call_.arrays()), description_.arrays.end()}};
}

[[gnu::noinline]] bool Encoder::reuse_computed(const Tensor& tensor, Catalog::Route route) {
  const auto found =
      tensor.arrays().empty() ? computed_.end() : computed_.find(tensor.arrays()[0].data);
  if (found == computed_.end()) return false;
  const auto& [input, earlier_route, parameters, arrays] = found->second;
  if (earlier_route.codec != route.codec || earlier_route.filters != route.filters ||
      !same_tensor(input, tensor)) {
    return false;
  }
  description_.numbers.insert(description_.numbers.end(), parameters.begin(), parameters.end());
  description_.arrays.insert(description_.arrays.end(), arrays.begin(), arrays.end());
  return true;
}

void Encoder::add_encoded_array(const Draft& array, const Tensor& tensor,
                                const FilterChain* filters, const Tensor* base) {
  const size_t index = base != nullptr ? counterpart(array, tensor, *base) : 0;
  const bool has_base = base != nullptr && index < base->arrays().size();
  description_.arrays.push_back(add_array(array, filters, has_base ? base : nullptr, index));
}

ArrayRecord Encoder::add_array(const Draft& array, const FilterChain* filters, const Tensor* base,
                               size_t base_array) {
  const DType dtype(array.dtype);
  const uint16_t symbol = intern(array.dtype->name);
  PendingPart pending{Packed(array), dtype, nullptr, {}};
  const size_t size = pending.source.size();
  PartRecord part{size, static_cast<uint16_t>(dtype.width()), 0, 0, 0};

  const bool shorthands = size >= kWorthFiltering;
  if (filters == nullptr && options_.compress && shorthands)
    filters = &catalog_->compression(dtype);
  const bool with_delta = base != nullptr && shorthands;
  if (size != 0 && (filters != nullptr || with_delta)) {
    const KnownChain& chain = intern(filters, with_delta);
    pending.filters = &chain.filters;
    part.dtype = symbol;
    part.chain = chain.id;
    if (base != nullptr && chain.uses_base) {
      require_host(base->arrays()[base_array]);
      pending.base = base->array(base_array);
      part.base = static_cast<uint16_t>(base_array + 1);
    }
  }

  // A codec's own memory is freed once written, and its address then means nothing.
  const uint32_t id = next_part();
  if (size != 0 && !call_.is_allocated(array)) {
    const uint32_t shared = shared_.find_or_add(pending.source, variant_of(part), id);
    if (shared != id) return {shared, symbol, 0};
  }
  parts_.push_back(std::move(pending));
  description_.parts.push_back(part);
  return {id, symbol, 0};
}

uint32_t Encoder::add_bytes(Buffer bytes) {
  const uint32_t id = next_part();
  description_.parts.push_back({bytes.size(), 1, 0, 0, 0});
  parts_.push_back({Packed(std::move(bytes)), DType::uint8, nullptr, {}});
  return id;
}

uint32_t Encoder::next_part() const {
  const size_t id = released_parts_ + parts_.size();
  if (id >= kNoPart) fail(ErrorCode::limit_exceeded, "a message has under 2^32 arrays");
  return static_cast<uint32_t>(id);
}

uint16_t Encoder::intern(const Tensor& tensor, const Codec& codec) {
  for (const KnownType& known : types_) {
    if (known.codec == &codec && known.dtype == tensor.dtype() && known.kind == tensor.kind()) {
      return known.index;
    }
  }
  const uint16_t index = table_index(description_.types.size());
  const uint16_t kind = intern(tensor.kind().abi());
  description_.types.push_back(
      {kind, intern(tensor.dtype().abi()->name),
       codec.name == tensor.kind().abi() ? kind : intern(codec.name.c_str()), codec.abi.version});
  types_.push_back({tensor.kind(), tensor.dtype(), &codec, index});
  return index;
}

uint16_t Encoder::intern(const char* symbol) {
  for (size_t index = 0; index < symbols_.size(); ++index) {
    if (symbols_[index] == symbol) return static_cast<uint16_t>(index);
  }
  description_.symbols.append(symbol).push_back(' ');
  symbols_.push_back(symbol);
  return table_index(symbols_.size() - 1);
}

[[gnu::noinline]] const Encoder::KnownChain& Encoder::intern(const FilterChain* given,
                                                             bool with_delta) {
  for (const KnownChain& known : chains_) {
    if (known.given == given && known.with_delta == with_delta) return known;
  }
  FilterChain filters = given != nullptr ? *given : FilterChain();
  const auto uses_base = [](const Filter* filter) { return filter->has(TW_FILTER_USES_BASE); };
  if (with_delta && std::ranges::none_of(filters, uses_base)) {
    filters.insert(filters.begin(), &catalog_->delta());
  }
  const uint16_t id = table_index(description_.filters.size() + 1);
  for (const Filter* filter : filters) {
    description_.filters.push_back({intern(filter->name.c_str()), filter->abi.version, 0});
  }
  description_.filters.back().last = 1;
  const bool needs_base = std::ranges::any_of(filters, uses_base);
  return chains_.emplace_back(KnownChain{given, with_delta, std::move(filters), id, needs_base});
}

void Encoder::settle(bool copy) {
  for (; settled_parts_ < parts_.size(); ++settled_parts_) {
    Packed& source = parts_[settled_parts_].source;
    shared_.settle(source, variant_of(description_.parts[settled_parts_]));
    if (!copy) continue;
    source.detach();
    held_bytes_ += source.size();
    if (Tensor& base = parts_[settled_parts_].base) {
      base = base.clone();
      held_bytes_ += source.size();
    }
  }
  computed_.clear();
  call_.clear();
}

void Encoder::release() {
  released_parts_ += parts_.size();
  settled_parts_ = 0;
  parts_.clear();
  description_.clear_tensors();
}

bool Encoder::reset() {
  description_.clear();
  types_.clear();
  symbols_.clear();
  if (!chains_.empty()) chains_.clear();
  return forget_tensors();
}

bool Encoder::forget_tensors() {
  constexpr size_t kMostKeptParts = 4096;
  release();
  released_parts_ = 0;
  held_bytes_ = 0;
  call_.clear();
  shared_.clear();
  if (!computed_.empty()) computed_.clear();
  return parts_.capacity() <= kMostKeptParts && description_.names.capacity() <= kMaxNameBytes;
}

}  // namespace tensorwire
