#include "core/envelope/decoder.h"

#include <algorithm>

#include "core/overwrite.h"

namespace tensorwire {
namespace {

const Buffer kNoBytes;

// The codec's arrays, and the attributes that are no hints, with their names.
std::vector<std::pair<ArrayRecord, std::string_view>> essential_arrays(
    const Contents::Entry& entry) {
  std::vector<std::pair<ArrayRecord, std::string_view>> arrays;
  const char* next_name = entry.name.data() + entry.name.size();
  for (const ArrayRecord& array : entry.arrays) {
    const std::string_view name(std::exchange(next_name, next_name + array.name_size),
                                array.name_size);
    if (!name.starts_with(kHintPrefix)) arrays.emplace_back(array, name);
  }
  return arrays;
}

// Whether an array of such a tensor may be bools, indices or offsets.
bool may_be_checked(const Resolver::Type& tensor, DType array) {
  return array == DType::boolean || tensor.dtype == DType::boolean ||
         (!tensor.kind.is_plain() && array.category() != DType::Category::floating);
}

}  // namespace

void Decoder::start(const Catalog& catalog, const Contents& contents,
                    const DecodeOptions& options) {
  catalog_ = &catalog;
  contents_ = &contents;
  delivery_.emplace(options);
}

void Decoder::sync() {
  resolver_.start(*catalog_, *contents_);
  parts_.resize(contents_->description.parts.size());
}

[[gnu::noinline]] void Decoder::place(uint32_t id, Buffer memory) {
  Part& part = parts_[id];
  part.storage = &memory_.emplace_back(std::move(memory));
  part.data = part.storage->data();
}

Buffer Decoder::direct_target(uint32_t part) {
  if (delivery_->options().into == nullptr || contents_->owner(part) == Contents::kNoTensor)
    return {};
  const Contents::Entry entry = (*contents_)[contents_->owner(part)];
  if (entry.arrays[0].part != part || !delivery_->wants(entry.name) || !is_verbatim(entry))
    return {};
  return delivery_->direct_target(entry.name, resolver_.type(entry.type_index).dtype, entry.shape);
}

// Whether the tensor's one part holds its values in row-major order, so that it needs no codec.
bool Decoder::is_verbatim(const Contents::Entry& entry) {
  const Resolver::Type& type = resolver_.type(entry.type_index);
  return type.codec->is_verbatim_for(type.kind) && entry.arrays.size() == entry.attributes + 1 &&
         entry.parameters.empty() && resolver_.dtype(entry.arrays[0].dtype) == type.dtype &&
         static_cast<uint64_t>(element_count(entry.shape, type.dtype.width())) *
                 type.dtype.width() ==
             contents_->description.parts[entry.arrays[0].part].size;
}

Buffer Decoder::destination(uint32_t part) {
  const DecodeOptions& options = delivery_->options();
  const uint32_t owner = contents_->owner(part);
  if ((options.into == nullptr && !options.allocator) || owner == Contents::kNoTensor) return {};
  sync();
  const std::string_view name = (*contents_)[owner].name;
  return naming("tensor", name, [&] {
    Buffer memory = direct_target(part);
    if (memory.empty() && options.allocator && delivery_->wants(name)) {
      memory = delivery_->allocate(name, contents_->description.parts[part].size);
    }
    if (memory.empty()) return memory;
    touched_.push_back(part);
    place(part, memory);
    return memory;
  });
}

[[gnu::noinline]] const Array* Decoder::find_base(uint32_t part, DType dtype) const {
  const PartRecord& record = contents_->description.parts[part];
  if (record.base == 0) return nullptr;
  if (contents_->owner(part) == Contents::kNoTensor)
    fail(ErrorCode::bad_data, "it cannot have a base");
  const Message* base = delivery_->options().base;
  if (base == nullptr || base->empty()) {
    fail(ErrorCode::wrong_base, "it is a delta, and no base was given");
  }
  const Contents::Entry entry = (*contents_)[contents_->owner(part)];
  const Tensor* tensor = base->find(entry.name);
  if (tensor == nullptr)
    fail(ErrorCode::wrong_base, "the base has no tensor {}", quote(entry.name));
  const Array* array =
      record.base <= tensor->arrays().size() ? &tensor->arrays()[record.base - 1U] : nullptr;
  if (array == nullptr || tensor->shape() != entry.shape || array->element_type() != dtype ||
      array->byte_size() != record.size) {
    fail(ErrorCode::wrong_base, "it was not encoded against the base's {} {} {}",
         tensor->kind().name(), tensor->dtype().name(), to_string(tensor->shape()));
  }
  require_host(*array);
  return array;
}

PartReader::Work Decoder::work_for(uint32_t part) {
  const PartRecord& record = contents_->description.parts[part];
  if (record.chain == 0) return {};
  const std::span<const VersionedFilter> filters = resolver_.chain(record);
  const DType dtype = resolver_.dtype(record.dtype);
  if (dtype.width() != record.width) fail(ErrorCode::bad_data, "a part's width is not its dtype's");
  return {.filters = filters, .dtype = dtype, .base = find_base(part, dtype)};
}

// Offers the patcher each tensor whose stored values need no codec and no check to be its target's.
[[gnu::noinline]] void Decoder::plan_patches(ChainReader& input,
                                             std::span<const uint32_t> tensors) {
  for (const uint32_t index : tensors) {
    const Contents::Entry entry = (*contents_)[index];
    const Tensor* target = delivery_->options().into->find(entry.name);
    if (target == nullptr || !target->kind().is_plain() || target->shape() != entry.shape ||
        target->dtype() == DType::boolean || target->count() == 0) {
      continue;
    }
    naming("tensor", entry.name, [&] {
      if (!is_verbatim(entry) || resolver_.type(entry.type_index).dtype != target->dtype()) return;
      const ArrayRecord& array = entry.arrays[0];
      if (contents_->description.parts[array.part].width != target->dtype().width()) return;
      require_writable(target->arrays()[0]);
      patcher_.offer(index, array.part, *target, work_for(array.part));
    });
  }
  patcher_.choose(*contents_, input, *delivery_);
}

// Decides where a part's raw bytes will be, and queues what it takes to get them there.
void Decoder::queue_part(ChainReader& input, uint32_t id, std::string_view name, size_t alignment) {
  Part& part = parts_[id];
  if (part.queued) return;
  touched_.push_back(id);
  part.queued = true;
  const PartRecord& record = contents_->description.parts[id];
  const StoredPart& stored = contents_->stored[id];
  if (record.size == 0) {
    part.storage = &kNoBytes;
    return;
  }

  PartReader::Work work = work_for(id);
  const std::byte* in_input =
      record.chain == 0 ? input.contiguous(stored.offset, record.size) : nullptr;
  if (part.storage == nullptr) {
    if (Buffer target = direct_target(id); !target.empty()) {
      place(id, std::move(target));
    } else if (delivery_->can_view(in_input, alignment)) {
      part.data = in_input;
      part.storage = &input.slice();
    } else {
      place(id, delivery_->allocate(name, record.size, alignment));
    }
  }
  part.viewed = part.data == in_input;
  work.verified = part.verified;
  if (!part.viewed) work.to = const_cast<std::byte*>(part.data);
  if (work.to != nullptr || (stored.summed() && !part.verified))
    reader_.add(*contents_, id, input, work);
}

void Decoder::queue_tensor(ChainReader& input, uint32_t index) {
  const Contents::Entry entry = (*contents_)[index];
  naming("tensor", entry.name, [&] {
    const Resolver::Type& type = resolver_.type(entry.type_index);
    for (const ArrayRecord& array : entry.arrays.subspan(patcher_.values(index) ? 1 : 0)) {
      const DType dtype = resolver_.dtype(array.dtype);
      // A few bytes of header name a part again, and all of it is then checked again.
      if (parts_[array.part].queued && may_be_checked(type, dtype)) {
        delivery_->charge(contents_->description.parts[array.part].size);
      }
      queue_part(input, array.part, entry.name, dtype.alignment());
    }
  });
}

// A part as the vector that a codec is shown. `count` becomes its shape.
Draft Decoder::present(const ArrayRecord& array, std::string_view name, int64_t& count) {
  static constexpr int64_t kUnitStride = 1;
  const DType dtype = resolver_.dtype(array.dtype);
  const uint64_t size = contents_->description.parts[array.part].size;
  if (dtype.width() == 0 || !is_multiple(size, dtype.width())) {
    fail(ErrorCode::bad_data, "{} bytes are no array of {}", size, dtype.name());
  }
  const Part& part = parts_[array.part];
  if (!is_aligned(part.data, dtype.alignment())) {
    // It was placed for a tied tensor with a narrower dtype.
    const Buffer aligned = delivery_->allocate(name, size, dtype.alignment());
    copy_bytes(aligned.mutable_data(), part.data, size);
    place(array.part, aligned);
  }
  count = static_cast<int64_t>(divide(size, dtype.width()));
  return {{sizeof(tw_array), 1, dtype.abi(), part.data, &count, &kUnitStride, count, nullptr,
           TW_ARRAY_ROW_MAJOR, Device::kHost, 0},
          part.storage};
}

const Tensor* Decoder::find_computed(const Contents::Entry& entry) const {
  if (computed_.empty() || entry.arrays.empty()) return nullptr;
  const auto found = computed_.find(entry.arrays[0].part);
  if (found == computed_.end()) return nullptr;
  const Contents::Entry earlier = (*contents_)[found->second.first];
  const bool same = earlier.type == entry.type && earlier.shape == entry.shape &&
                    std::ranges::equal(earlier.parameters, entry.parameters) &&
                    essential_arrays(earlier) == essential_arrays(entry);
  return same ? &found->second.second : nullptr;
}

// Fills `arrays_` from index `first` on.
void Decoder::present_arrays(const Contents::Entry& entry, size_t first) {
  if (arrays_.size() < entry.arrays.size()) {
    counts_.resize(entry.arrays.size());
    attribute_names_.resize(entry.arrays.size());
    arrays_.resize(entry.arrays.size());  // Last, in case another fails.
  }
  const char* next_name = entry.name.data() + entry.name.size();
  for (size_t at = first; at < entry.arrays.size(); ++at) {
    arrays_[at] = present(entry.arrays[at], entry.name, counts_[at]);
    if (at < entry.arrays.size() - entry.attributes) continue;
    arrays_[at].name = attribute_names_[at].assign(next_name, entry.arrays[at].name_size).c_str();
    next_name += entry.arrays[at].name_size;
  }
}

Tensor Decoder::decode_tensor(uint32_t index, const Contents::Entry& entry) {
  if (!is_verbatim(entry)) return run_codec(index, entry);
  const Tensor* patched = patcher_.values(index);
  present_arrays(entry, patched != nullptr ? 1 : 0);
  Draft& values = arrays_[0];
  if (patched != nullptr) {
    values = Draft::of(patched->arrays()[0]);
  } else {
    values.rank = static_cast<uint32_t>(entry.shape.size());
    values.shape = entry.shape.data();
  }
  return assemble(Kind::dense, DType(values.dtype), entry.shape,
                  std::span(arrays_).first(entry.arrays.size()), entry.attributes,
                  &delivery_->arena());
}

[[gnu::noinline]] Tensor Decoder::run_codec(uint32_t index, const Contents::Entry& entry) {
  const Resolver::Type& type = resolver_.type(entry.type_index);
  const auto& [kind, dtype, codec] = type;
  const size_t own_arrays = entry.arrays.size() - entry.attributes;
  present_arrays(entry, 0);
  const auto with_attributes = [&](std::vector<Draft>& arrays) {
    for (size_t at = own_arrays; at < entry.arrays.size(); ++at) arrays.push_back(arrays_[at]);
    return assemble(type.kind, type.dtype, entry.shape, arrays, entry.attributes,
                    &delivery_->arena());
  };
  if (const Tensor* tied = find_computed(entry)) {
    std::vector<Draft> arrays = drafts_of(tied->arrays());
    return with_attributes(arrays);
  }
  const tw_tensor shown{sizeof(tw_tensor),
                        static_cast<uint32_t>(entry.shape.size()),
                        kind.abi(),
                        dtype.abi(),
                        entry.shape.data(),
                        arrays_.data(),
                        sizeof(Draft),
                        static_cast<uint32_t>(own_arrays),
                        static_cast<uint32_t>(entry.attributes)};
  const tw_encoded encoded{sizeof(tw_encoded), entry.type->version, &shown, entry.parameters.data(),
                           static_cast<uint32_t>(entry.parameters.size())};
  call_.decode(*codec, encoded, *delivery_, entry.name);

  std::vector<Draft>& result = call_.arrays();
  if (kind.is_plain() && (result.size() != 1 || result[0].dtype != dtype.abi() ||
                          Dims(result[0].shape, result[0].rank) != entry.shape)) {
    fail(ErrorCode::plugin, "codec {} did not give one array of {} {}", quote(codec->name),
         dtype.name(), to_string(entry.shape));
  }
  Tensor tensor = with_attributes(result);
  if (!kind.is_plain() && codec->name != kind.name()) {
    naming("codec", codec->name, [&] { validate(tensor, ErrorCode::bad_data); });
  }
  if (call_.allocated_bytes() != 0 && !entry.arrays.empty()) {
    computed_[entry.arrays[0].part] = {index, tensor};
  }
  return tensor;
}

void Decoder::read(ChainReader& input, Message& message) {
  wanted_.clear();
  for (uint32_t index = 0; index < contents_->size(); ++index) {
    if (!delivery_->options().only || delivery_->wants((*contents_)[index].name))
      wanted_.push_back(index);
  }
  message.reserve(wanted_.size(),
                  wanted_.size() == contents_->size() ? contents_->description.names.size() : 0);
  read(input, wanted_, message);
}

// Inlined as a whole, since a small tensor would spend a fifth of its time on calls.
[[gnu::flatten]] void Decoder::read(ChainReader& input, std::span<const uint32_t> tensors,
                                    Message& message) {
  sync();
  delivery_->expect(tensors.size());
  const DecodeOptions& options = delivery_->options();
  if (options.base != nullptr && options.into != nullptr) plan_patches(input, tensors);
  for (const uint32_t index : tensors) {
    queue_tensor(input, index);
    if (reader_.full()) reader_.run(*contents_);
  }
  reader_.run(*contents_);
  for (const uint32_t id : touched_) parts_[id].verified |= parts_[id].viewed;
  for (const uint32_t index : tensors) {
    const Contents::Entry entry = (*contents_)[index];
    naming("tensor", entry.name,
           [&] { delivery_->add(message, entry.name, decode_tensor(index, entry)); });
  }
  if (options.into == nullptr) return;
  delivery_->check_targets(message);
  patcher_.check(*contents_, input, reader_);
  patcher_.apply(*contents_, input, reader_);
  delivery_->fill_targets();
}

Buffer Decoder::read_bytes(ChainReader& input, uint32_t part) {
  const StoredPart& stored = contents_->loose_part(part);
  const bool viewed =
      stored.size == 0 || delivery_->can_view(input.contiguous(stored.offset, stored.size), 1);
  if (stored.summed() && !is_verified(part)) {
    verify_part(*contents_, input, part);
    parts_.resize(contents_->description.parts.size());
    parts_[part].verified = viewed;
  }
  if (viewed) return input.view(stored.offset, stored.size);
  delivery_->charge(stored.size);
  Buffer copy = Buffer::allocate(stored.size);
  input.copy(stored.offset, stored.size, copy.mutable_data());
  return copy;
}

bool Decoder::reset() {
  constexpr size_t kMostKeptParts = 8192;
  for (const uint32_t id : touched_) parts_[id] = {.verified = parts_[id].verified};
  touched_.clear();
  reader_.clear();
  patcher_.clear();
  call_.clear();
  if (!memory_.empty()) memory_.clear();
  if (!computed_.empty()) computed_.clear();
  delivery_.reset();
  return parts_.capacity() <= kMostKeptParts && wanted_.capacity() <= kMostKeptParts;
}

void verify_part(const Contents& contents, ChainReader& input, uint32_t part) {
  PartReader reader;
  reader.add(contents, part, input, {});
  reader.run(contents);
}

void Decoder::verify(const Contents& contents, ChainReader& input) const {
  PartReader reader;
  for (uint32_t part = 0; part < contents.stored.size(); ++part) {
    if (!is_verified(part)) reader.add(contents, part, input, {});
    if (reader.full()) reader.run(contents);
  }
  reader.run(contents);
}

void verify_parts(const Contents& contents, ChainReader& input) {
  Decoder().verify(contents, input);
}

}  // namespace tensorwire
