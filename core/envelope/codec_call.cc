#include "core/envelope/codec_call.h"

#include "core/copy.h"
#include "core/envelope/plugin_error.h"

namespace tensorwire {
namespace {

bool is_part_of(const tw_tensor& tensor, const tw_array* array) {
  for (uint32_t index = 0; index < tensor.array_count + tensor.attribute_count; ++index) {
    if (array == tw_tensor_array(&tensor, index)) return true;
  }
  return false;
}

[[noreturn, gnu::cold, gnu::noinline]] void blame(const Codec& codec, std::exception_ptr& failure) {
  try {
    std::rethrow_exception(std::exchange(failure, nullptr));
  } catch (const Error& error) {
    throw error.within("codec " + quote(codec.name));
  }
}

}  // namespace

template <class Work>
auto CodecCall::guard(tw_output* output, Work work) noexcept {
  auto& call = *static_cast<CodecCall*>(output);
  using Result = decltype(work(call));
  try {
    return work(call);
  } catch (...) {
    if (!call.failure_) call.failure_ = std::current_exception();
    if constexpr (std::is_pointer_v<Result>) {
      return Result{};
    } else {
      return Result{TW_FAILED};
    }
  }
}

CodecCall::CodecCall() : tw_output{} {
  struct_size = sizeof(tw_output);
  add_array = [](tw_output* self, const tw_array* array) {
    return guard(self, [&](CodecCall& call) {
      if (array == nullptr) fail(ErrorCode::plugin, "it gave a null array");
      call.add(*array);
      return tw_status{TW_OK};
    });
  };
  add_parameters = [](tw_output* self, const int64_t* values, uint32_t count) {
    return guard(self, [&](CodecCall& call) {
      if (call.parameters_.size() + count > UINT16_MAX) {
        fail(ErrorCode::plugin, "it gave more than {} parameters", UINT16_MAX);
      }
      if (values == nullptr && count != 0) fail(ErrorCode::plugin, "it gave null parameters");
      call.parameters_.insert(call.parameters_.end(), values, values + count);
      return tw_status{TW_OK};
    });
  };
  allocate = [](tw_output* self, uint64_t size) {
    return guard(
        self, [&](CodecCall& call) -> void* { return call.new_memory(size, true).mutable_data(); });
  };
  row_major = [](tw_output* self, const tw_array* array) {
    return guard(self, [&](CodecCall& call) {
      if (!is_part_of(*call.input_, array)) {
        fail(ErrorCode::plugin, "it asked for the elements of an array that is not its input");
      }
      return call.packed(*array);
    });
  };
}

template <class Call>
void CodecCall::run(const Codec& codec, Call call) {
  clear();
  codec_ = &codec;
  PluginError error;
  const tw_status status = call(codec.self.get(), &error);
  if (failure_) blame(codec, failure_);
  if (status != TW_OK) error.raise(status, "codec", codec.name);
}

void CodecCall::encode(const Codec& codec, const Tensor& tensor) {
  input_ = &tensor.abi();
  delivery_ = nullptr;
  run(codec, [&](const void* self, tw_error* error) {
    return codec.abi.encode(self, input_, this, error);
  });
}

void CodecCall::decode(const Codec& codec, const tw_encoded& encoded, Delivery& delivery,
                       std::string_view name) {
  input_ = encoded.tensor;
  delivery_ = &delivery;
  name_ = name;
  run(codec, [&](const void* self, tw_error* error) {
    return codec.abi.decode(self, &encoded, this, error);
  });
}

Tensor CodecCall::sample(const Codec& codec, uint64_t seed) {
  static constexpr tw_tensor kNoInput{};
  input_ = &kNoInput;
  delivery_ = nullptr;
  tw_sample made{};
  made.struct_size = sizeof made;
  run(codec, [&](const void* self, tw_error* error) {
    return codec.abi.sample(self, seed, &made, this, error);
  });
  const std::optional<Kind> kind = made.kind != nullptr ? Kind::find(made.kind) : std::nullopt;
  const std::optional<DType> dtype =
      made.dtype != nullptr ? DType::find(made.dtype->name) : std::nullopt;
  if (!kind || !dtype || made.rank > TW_MAX_RANK) {
    fail(ErrorCode::plugin, "codec {} gave a sample with no valid kind, dtype or rank",
         quote(codec.name));
  }
  const Dims shape(made.shape, made.rank);
  check_shape(shape);
  Tensor tensor = assemble(*kind, *dtype, shape, arrays_);
  validate(tensor, ErrorCode::plugin);
  return tensor;
}

const Buffer* CodecCall::storage_of(const tw_array& input) const {
  return delivery_ != nullptr ? static_cast<const Draft&>(input).storage
                              : &static_cast<const Array&>(input).storage;
}

void CodecCall::add(const tw_array& given) {
  // An input array that is passed on as it is has been checked already.
  for (uint32_t index = 0; index < input_->array_count && arrays_.size() < kMaxArrays; ++index) {
    if (&given != tw_tensor_array(input_, index)) continue;
    arrays_.push_back({given, storage_of(given)});
    return;
  }
  if (given.dtype == nullptr || given.dtype->host_mark != kHostMark || given.rank > TW_MAX_RANK ||
      (given.rank != 0 && given.shape == nullptr) || arrays_.size() == kMaxArrays) {
    fail(ErrorCode::plugin,
         "it gave an array with no shape, with a dtype that is not the host's, or one too many");
  }
  while (layouts_.size() <= arrays_.size()) layouts_.push_back(std::make_unique<Layout>());
  int64_t* shape = layouts_[arrays_.size()]->data();
  int64_t* strides = given.strides != nullptr ? shape + given.rank : nullptr;
  for (size_t axis = 0; axis < given.rank; ++axis) {
    shape[axis] = given.shape[axis];
    if (strides != nullptr) strides[axis] = given.strides[axis];
  }
  static const Buffer kNoStorage;
  Draft& array = arrays_.emplace_back(
      Draft::make(kNoStorage, given.data, DType(given.dtype), {shape, given.rank}, strides));
  if (array.count != 0) array.storage = find_storage(array);
}

const Buffer* CodecCall::find_storage(const tw_array& array) const {
  const Extent extent = extent_of(array);
  for (uint32_t index = 0; index < input_->array_count; ++index) {
    const tw_array* input = tw_tensor_array(input_, index);
    if (extent_of(*input).contains(extent)) return storage_of(*input);
  }
  for (const Buffer& memory : memory_) {
    if (Extent::of(memory).contains(extent)) return &memory;
  }
  fail(ErrorCode::plugin, "it gave an array that lies outside its input and its own memory");
}

bool CodecCall::is_allocated(const Draft& array) const {
  return allocated_bytes_ != 0 && std::ranges::any_of(memory_, [&](const Buffer& memory) {
           return &memory == array.storage;
         });
}

// Never empty, since a plugin takes a null address for a failure.
Buffer& CodecCall::new_memory(size_t size, bool zeroed) {
  size = std::max<size_t>(size, 1);
  if (delivery_ == nullptr) {
    memory_.push_back(zeroed ? Buffer::zeros(size) : Buffer::allocate(size));
  } else {
    const size_t alignment = std::max<size_t>(alignof(std::max_align_t), input_->dtype->alignment);
    memory_.push_back(delivery_->allocate(name_, size, alignment));
    if (zeroed) zero_bytes(memory_.back().mutable_data(), size);
  }
  allocated_bytes_ += size;
  return memory_.back();
}

const void* CodecCall::packed(const tw_array& array) {
  if ((array.flags & TW_ARRAY_ROW_MAJOR) != 0 && array.count != 0) return array.data;
  const Buffer& memory =
      new_memory(static_cast<size_t>(array.count) * array.dtype->width, array.count == 0);
  pack(array, memory.mutable_data());
  return memory.data();
}

}  // namespace tensorwire
