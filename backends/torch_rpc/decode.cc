#include <tensorwire/torch_rpc.h>

#include <array>
#include <charconv>

#include "backends/describe.h"
#include "backends/torch_rpc/format.h"
#include "backends/torch_rpc/pickle.h"
#include "backends/torch_rpc/sections.h"
#include "backends/torch_rpc/signs.h"
#include "core/copy.h"
#include "core/delivery.h"
#include "core/recycled.h"
#include "plugins/sparse_csr/check.h"

namespace tensorwire::torch_rpc {
namespace {

using Value = Pickle::Value;
using Values = Pickle::Values;

struct Scratch {
  Sections sections;
  Pickle pickle;
  std::vector<Buffer> storages;  // By persistent id; empty until first used.

  bool reset() {
    storages.clear();
    const bool small = sections.reset();
    return pickle.reset() && small;
  }
};

Values expect_count(Values values, size_t count, const char* role) {
  if (values.size() != count) {
    fail(ErrorCode::bad_data, "{} has {} items, not {}", role, values.size(), count);
  }
  return values;
}

// Two bytes of pickle list a tensor again, and describing it then takes up to a few KiB. Tensors
// beyond those that the pickle has room to spell out count at that size.
uint64_t cost_of_repeats(size_t tensors, uint64_t pickle_size) {
  constexpr size_t kSpelledBytes = 32;
  constexpr size_t kDescribedBytes = 2048;
  return (tensors - std::min<uint64_t>(tensors, pickle_size / kSpelledBytes)) * kDescribedBytes;
}

// A tuple of sizes or strides.
class Axes {
 public:
  Axes(Values values, const char* role, size_t max_rank) : rank_(values.size()) {
    if (rank_ > std::min(max_rank, numbers_.size())) {
      check_shape(std::vector<int64_t>(rank_), max_rank);
    }
    bool negative = false;
    for (size_t axis = 0; axis < rank_; ++axis) {
      numbers_[axis] = Pickle::integer(values[axis]);
      negative |= numbers_[axis] < 0;
    }
    if (negative) fail(ErrorCode::bad_data, "{} {} are negative", role, to_string(dims()));
  }

  Dims dims() const { return {numbers_.data(), rank_}; }

 private:
  size_t rank_;
  std::array<int64_t, TW_MAX_RANK> numbers_;
};

struct Storage {
  uint32_t id;
  DType dtype;
  int64_t count;
  uint64_t offset;  // In the message.
};

void require_inside(const Storage& storage, int64_t offset, Dims shape, Dims strides) {
  if (strides.size() != shape.size()) {
    fail(ErrorCode::bad_data, "strides {} do not match shape {}", to_string(strides),
         to_string(shape));
  }
  bool outside = offset < 0;
  if (element_count(shape) != 0) {
    int64_t last = offset;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t reach = 0;
      outside |= __builtin_mul_overflow(shape[axis] - 1, strides[axis], &reach);
      outside |= __builtin_add_overflow(last, reach, &last);
    }
    outside |= last >= storage.count;
  }
  if (outside) {
    fail(ErrorCode::bad_data,
         "shape {} with strides {} and offset {} reaches outside its storage of {} elements",
         to_string(shape), to_string(strides), offset, storage.count);
  }
}

class Reader {
 public:
  // With `listed`, it describes the tensors there, and adds none to the message.
  Reader(ChainReader& input, Scratch& scratch, const DecodeOptions& options,
         std::vector<TensorInfo>* listed = nullptr)
      : input_(input),
        scratch_(scratch),
        pickle_(scratch.pickle),
        limits_(options.limits),
        delivery_(options),
        listed_(listed),
        unchecked_(input.size()) {}

  Message read() {
    Message message;
    scratch_.sections.parse(input_, limits_);
    if (const auto payload = scratch_.sections.find("payload")) {
      message.set_payload(read_payload(*payload));
    }
    if (const auto meta = scratch_.sections.find("meta")) read_tensors(*meta, message);
    delivery_.finish(message);
    return message;
  }

 private:
  Buffer read_payload(Section section) {
    if (section.size == 0) return {};
    if (delivery_.can_view(input_.contiguous(section.offset, section.size), 1)) {
      return input_.view(section.offset, section.size);
    }
    delivery_.charge(section.size);
    Buffer payload = Buffer::allocate(section.size);
    input_.copy(section.offset, section.size, payload.mutable_data());
    return payload;
  }

  void read_tensors(Section meta, Message& message) {
    if (meta.size > limits_.max_header_bytes) {
      fail(ErrorCode::limit_exceeded, "a pickle of {} bytes is past max_header_bytes of {}",
           meta.size, limits_.max_header_bytes);
    }
    const Buffer bytes = input_.view(meta.offset, meta.size);
    const Values items = tensor_list(scratch_.pickle.parse(bytes.text()));
    delivery_.expect(items.size());
    delivery_.charge(cost_of_repeats(items.size(), meta.size));
    message.reserve(items.size());
    scratch_.storages.resize(pickle_.persistent_ids());
    for (size_t index = 0; index < items.size(); ++index) {
      std::array<char, 20> digits;
      name_ = {digits.data(), std::to_chars(digits.begin(), digits.end(), index).ptr};
      if (!delivery_.wants(name_)) continue;
      naming("tensor", name_, [&] {
        if (listed_ != nullptr) return listed_->push_back(describe(items[index]));
        delivery_.add(message, name_, tensor(items[index]));
      });
    }
  }

  // Only sparse tensors and those with lazy signs, which are rare, are read for this.
  TensorInfo describe(Value item) {
    const auto [function, arguments] = pickle_.call(item);
    const bool is_view = (function == Global::rebuild_tensor && arguments.size() == 6) ||
                         (function == Global::rebuild_quantized && arguments.size() == 7);
    if (!is_view) {
      return describe_stored(name_, tensor(item));
    }
    const Storage source = storage(arguments[0]);
    const Axes shape(pickle_.tuple(arguments[2]), "sizes", limits_.max_rank);
    const Axes strides(pickle_.tuple(arguments[3]), "strides", limits_.max_rank);
    require_inside(source, Pickle::integer(arguments[1]), shape.dims(), strides.dims());
    const Buffer none;
    return describe_stored(name_, assemble(Draft::make(none, nullptr, source.dtype, shape.dims(),
                                                       strides.dims().data())));
  }

  Values tensor_list(Value root) const {
    const auto [function, arguments] = pickle_.call(root);
    if (function == Global::tensor_list) {
      return pickle_.list(expect_count(arguments, 1, "build_tensorlist")[0]);
    }
    if (function != Global::type_tag || arguments.size() != 2 ||
        pickle_.text(arguments[1]) != "List[Tensor]") {
      fail(ErrorCode::bad_data, "the pickle is not a list of tensors");
    }
    return pickle_.list(arguments[0]);
  }

  Tensor tensor(Value item) {
    const auto [function, arguments] = pickle_.call(item);
    if (function == Global::rebuild_quantized) return quantized(arguments);
    if (function == Global::rebuild_sparse) return sparse(arguments);
    Tensor values = dense(item, delivery_.options().into != nullptr);
    if (values.dtype() == DType::boolean) count_checking(values);
    return with_grad(std::move(values), arguments[4]);
  }

  // (storage, offset, sizes, strides, requires_grad, hooks[, bits])
  Tensor dense(Value item, bool may_have_target = false) {
    const auto [function, arguments] = pickle_.call(item);
    if (function != Global::rebuild_tensor) fail(ErrorCode::bad_data, "it is not a tensor");
    if (arguments.size() == 7) return resolve(view(arguments, false), signs(arguments[6]));
    return view(expect_count(arguments, 6, "_rebuild_tensor_v2"), may_have_target);
  }

  // (storage, offset, sizes, strides, scheme, requires_grad, hooks)
  Tensor quantized(Values arguments) {
    const Tensor stored = view(expect_count(arguments, 7, "_rebuild_qtensor"), false);
    if (!stored.dtype().is_quantized()) {
      fail(ErrorCode::bad_data, "it has quantization parameters, but is {}", stored.dtype().name());
    }
    const Quantization parameters = quantization(pickle_.tuple(arguments[4]));
    try {
      return with_grad(stored.with_quantization(parameters), arguments[5]);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::invalid_argument) throw;
      throw Error(ErrorCode::bad_data, error.what());
    }
  }

  Quantization quantization(Values scheme) {
    if (scheme.size() == 3 && Pickle::global(scheme[0]) == Global::per_tensor) {
      return Quantization::per_tensor(Pickle::real(scheme[1]), Pickle::integer(scheme[2]));
    }
    if (scheme.size() != 4 || (Pickle::global(scheme[0]) != Global::per_channel &&
                               Pickle::global(scheme[0]) != Global::per_channel_float)) {
      fail(ErrorCode::bad_data, "its quantization scheme is not one of torch's");
    }
    Quantization parameters{dense(scheme[1]), dense(scheme[2]), Pickle::integer(scheme[3])};
    // Attributes are packed, which would expand a broadcast.
    for (const Tensor* each : {&parameters.scales, &parameters.zero_points}) {
      if (each->kind() != Kind::dense) delivery_.charge(each->byte_size());
    }
    return parameters;
  }

  // (layout, sizes, requires_grad, indices..., values, hooks)
  Tensor sparse(Values arguments) {
    const int64_t layout = arguments.empty() ? 0 : Pickle::integer(arguments[0]);
    const bool csr = layout == static_cast<int64_t>(Layout::csr);
    if (!csr && layout != static_cast<int64_t>(Layout::coo)) {
      fail(ErrorCode::unsupported, "sparse layout {} is neither COO nor CSR", layout);
    }
    const size_t count = csr ? 3 : 2;
    expect_count(arguments, count + 4, "_rebuild_sparse_tensor");
    const Axes shape(pickle_.tuple(arguments[1]), "sizes", limits_.max_rank);
    std::array<Tensor, 3> parts;
    std::array<Draft, 3> drafts;
    for (size_t index = 0; index < count; ++index) {
      parts[index] = dense(arguments[3 + index]);
      drafts[index] = Draft::of(parts[index].arrays()[0]);
    }
    Tensor whole = assemble(csr ? Kind::define(sparse_csr::kKind) : Kind::sparse_coo,
                            parts[count - 1].dtype(), shape.dims(), std::span(drafts).first(count));
    count_checking(whole);
    if (const char* problem = csr ? sparse_csr::find_problem(whole.abi()) : nullptr) {
      fail(ErrorCode::bad_data, "{}", problem);
    }
    return with_grad(std::move(whole), arguments[2]);
  }

  // A few bytes of pickle can list a large tensor again, and each time it must be checked.
  void count_checking(const Tensor& tensor) {
    const uint64_t size = tensor.byte_size();
    const uint64_t covered = std::min(size, unchecked_);
    unchecked_ -= covered;
    delivery_.charge(size - covered);
  }

  static Tensor with_grad(Tensor tensor, Value flag) {
    if (!Pickle::boolean(flag)) return tensor;
    if (!can_require_grad(tensor.dtype())) {
      fail(ErrorCode::bad_data, "it requires a gradient, which {} cannot", tensor.dtype().name());
    }
    return tensor.with_attribute(kRequiresGrad, Tensor::scalar(true));
  }

  // ("storage", class, section, device, elements)
  Storage storage(Value value) const {
    const Values id = expect_count(pickle_.persistent_id(value), 5, "a storage");
    if (pickle_.text(id[0]) != "storage") fail(ErrorCode::bad_data, "its storage is not one");
    if (pickle_.text(id[3]) != "cpu") {
      fail(ErrorCode::unsupported, "its storage is on {}", quote(pickle_.text(id[3])));
    }
    const DType dtype = Pickle::storage_class(id[1]);
    const std::string_view key = pickle_.text(id[2]);
    const int64_t count = Pickle::integer(id[4]);
    const std::optional<Section> section = scratch_.sections.find(key);
    if (!section) fail(ErrorCode::bad_data, "there is no section {} for its storage", quote(key));
    if (static_cast<uint64_t>(count) > divide(section->size, dtype.width())) {
      fail(ErrorCode::bad_data, "section {} has {} bytes, too few for {} elements of {}",
           quote(key), section->size, count, dtype.name());
    }
    return {value.size, dtype, count, section->offset};
  }

  // (storage, offset, sizes, strides, ...)
  Tensor view(Values arguments, bool may_have_target) {
    const Storage source = storage(arguments[0]);
    const DType dtype = source.dtype;
    const int64_t offset = Pickle::integer(arguments[1]);
    const Axes shape(pickle_.tuple(arguments[2]), "sizes", limits_.max_rank);
    const Axes strides(pickle_.tuple(arguments[3]), "strides", limits_.max_rank);
    require_inside(source, offset, shape.dims(), strides.dims());

    const Buffer none;
    Draft array = Draft::make(none, nullptr, dtype, shape.dims(), strides.dims().data());
    if (array.count == 0) return assemble(array, &delivery_.arena());
    const size_t skipped = static_cast<size_t>(offset) * dtype.width();
    if (may_have_target && (array.flags & TW_ARRAY_ROW_MAJOR) != 0 &&
        delivery_.options().into->contains(name_)) {
      return delivery_.dense(name_, input_, source.offset + skipped, dtype, shape.dims());
    }
    Buffer& bytes = scratch_.storages[source.id];
    if (bytes.empty()) bytes = load(source);
    array.storage = &bytes;
    array.data = bytes.data() + skipped;
    return assemble(array, &delivery_.arena());
  }

  // The format aligns nothing, so most storages are copied. Where views would do, the small ones
  // share blocks, as they would have shared the input.
  Buffer load(const Storage& storage) {
    constexpr size_t kBlockBytes = size_t{1} << 20;
    const DecodeOptions& options = delivery_.options();
    const size_t size = static_cast<size_t>(storage.count) * storage.dtype.width();
    const size_t alignment = storage.dtype.alignment();
    if (options.copy || options.allocator || size > kBlockBytes / 16 ||
        delivery_.can_view(input_.contiguous(storage.offset, size), alignment)) {
      return delivery_.bytes(name_, input_, storage.offset, size, alignment);
    }
    delivery_.charge(size);
    used_ += padding_to(used_, alignment);
    if (used_ + size > block_.size()) {
      block_ = Buffer::allocate(std::min(kBlockBytes, input_.size() - storage.offset));
      used_ = 0;
    }
    input_.copy(storage.offset, size, block_.mutable_data() + used_);
    return block_.slice(std::exchange(used_, used_ + size), size);
  }

  LazySigns signs(Value bits) const {
    if (bits.type == Pickle::Type::call) {
      const auto [function, arguments] = pickle_.call(bits);
      if (function == Global::type_tag) bits = expect_count(arguments, 2, "restore_type_tag")[0];
    }
    const Values items = pickle_.dict(bits);
    if (items.size() > 4) fail(ErrorCode::unsupported, "it has flags other than neg and conj");
    LazySigns found;
    for (size_t index = 0; index < items.size(); index += 2) {
      // As in libtorch, a key counts whatever its value.
      const std::string_view key = pickle_.text(items[index]);
      if (key != "neg" && key != "conj") {
        fail(ErrorCode::unsupported, "it has the flag {}, which is not known", quote(key));
      }
      (key == "neg" ? found.negate : found.conjugate) = true;
    }
    return found;
  }

  // Other tensors may view the same storage, so the result is a copy.
  Tensor resolve(const Tensor& stored, LazySigns signs) {
    if (!signs.negate && !signs.conjugate) return stored;
    Buffer values = delivery_.allocate(name_, stored.byte_size(), stored.dtype().alignment());
    pack(stored.arrays()[0], values.mutable_data());
    apply(signs, stored.dtype(), {values.mutable_data(), values.size()});
    return Tensor::dense(std::move(values), stored.dtype(), stored.shape());
  }

  ChainReader& input_;
  Scratch& scratch_;
  const Pickle& pickle_;
  const Limits& limits_;
  Delivery delivery_;
  std::vector<TensorInfo>* listed_;
  uint64_t unchecked_;  // Bytes that may still be validated free of charge.
  Buffer block_;
  size_t used_ = 0;
  std::string_view name_;  // Of the tensor being read.
};

Message decode_input(ChainReader input, const DecodeOptions& options) {
  const Recycled<Scratch> scratch;
  return Reader(input, *scratch, options).read();
}

}  // namespace

Message decode(const Buffer& bytes, const DecodeOptions& options) {
  return decode_input(bytes, options);
}

Message decode(const BufferChain& bytes, const DecodeOptions& options) {
  return decode_input(bytes, options);
}

Message decode(const void* data, size_t size, const DecodeOptions& options) {
  DecodeOptions copying = options;
  copying.copy = true;
  return decode(Buffer::borrow(data, size), copying);
}

Listing list(const BufferChain& bytes, const Limits& limits) {
  ChainReader input(bytes);
  Scratch scratch;
  Listing listing;
  listing.payload_size = Reader(input, scratch, {limits}, &listing.tensors).read().payload().size();
  return listing;
}

}  // namespace tensorwire::torch_rpc
