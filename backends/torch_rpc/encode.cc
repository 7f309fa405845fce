#include <tensorwire/torch_rpc.h>

#include <array>
#include <charconv>
#include <string>

#include "backends/refusal.h"
#include "backends/torch_rpc/format.h"
#include "backends/torch_rpc/pickler.h"
#include "backends/torch_rpc/storages.h"
#include "core/output.h"
#include "core/recycled.h"
#include "plugins/sparse_csr/check.h"

namespace tensorwire::torch_rpc {
namespace {

using enum Opcode;
using Slot = Pickler::Slot;

constexpr Refusal kRefuse("torch-rpc");

class Decimal {
 public:
  explicit Decimal(uint64_t value)
      : end_(std::to_chars(digits_.begin(), digits_.end(), value).ptr) {}
  Decimal(const Decimal&) = delete;

  std::string_view text() const { return {digits_.data(), end_}; }

 private:
  std::array<char, 20> digits_;
  const char* end_;
};

bool requires_grad(const Tensor& tensor) {
  return !tensor.attributes().empty() && can_require_grad(tensor.dtype()) &&
         tensor.attribute(kRequiresGrad);
}

void check_sparse(const Tensor& tensor) {
  if (tensor.kind() == Kind::sparse_coo) {
    if (tensor.arrays()[0].element_type() != DType::int64) {
      kRefuse.other("COO indices of int32, only of int64");
    }
    // Torch multiplies the sizes even of a sparse tensor.
    int64_t product = 1;
    for (const int64_t length : tensor.shape()) {
      if (__builtin_mul_overflow(product, length, &product)) {
        kRefuse.other("a shape of 2^63 elements or more");
      }
    }
  } else if (tensor.kind().name() != sparse_csr::kKind) {
    kRefuse.kind(tensor);
  } else if (const char* problem = sparse_csr::find_problem(tensor.abi())) {
    fail(ErrorCode::invalid_argument, "{}", problem);
  }
  if (tensor.dtype().is_quantized()) {
    kRefuse.other(fmt::format("the dtype {} in a sparse tensor", tensor.dtype().name()));
  }
}

Quantization checked_quantization(const Tensor& tensor) {
  const std::optional<Quantization> found = tensor.quantization();
  if (!found) {
    kRefuse.other(fmt::format("the dtype {} without a scale", tensor.dtype().name()));
  }
  const DType scales = found->scales.dtype();
  const DType zero_points = found->zero_points.dtype();
  if (!(scales == DType::float64 && zero_points == DType::int64) &&
      !(scales == DType::float32 && zero_points == DType::float32 && found->axis)) {
    kRefuse.other(fmt::format("quantization per {} with {} scales and {} zero points",
                              found->axis ? "channel" : "tensor", scales.name(),
                              zero_points.name()));
  }
  for (const Array& attribute : tensor.attributes()) {
    const std::string_view name = attribute.name;
    if (name != "quant.scale" && name != "quant.zero_point" && name != "quant.axis" &&
        !name.starts_with(kHintPrefix)) {
      kRefuse.other("the attribute " + quote(name));
    }
  }
  return *found;
}

class Writer {
 public:
  /// Checks the message and lays it out. Returns its size.
  uint64_t prepare(const Message& message) {
    kRefuse.metadata(message);
    for (const Message::Entry entry : message) {
      naming("tensor", entry.name, [&] { add(entry.tensor); });
    }
    storages_.arrange();
    uses_.resize(storages_.storages().size());
    if (!message.empty()) pickle(message);

    payload_ = message.payload();
    if (!payload_.empty()) list_section("payload", payload_.size());
    if (!message.empty()) list_section("meta", pickler_.bytes().size());
    for (size_t key = 0; key < sections_.size(); ++key) {
      list_section(Decimal(key).text(), sections_[key]->size());
    }
    header_ += '\n';
    return checked_add(body_size_, header_.size());
  }

  void write(Output& out) {
    out.write(header_);
    out.append(std::move(payload_));
    out.write(pickler_.bytes());
    for (const Packed* section : sections_) out.append(*section);
  }

  bool reset() {
    constexpr size_t kMostKept = size_t{512} << 10;
    const bool small =
        pickler_.capacity() <= kMostKept && storages_.views().size() <= kMostKept / 64;
    storages_.clear();
    quantizations_.clear();
    uses_.clear();
    sections_.clear();
    pickler_.clear();
    header_.clear();
    payload_ = {};
    body_size_ = next_view_ = next_quantization_ = 0;
    storage_word_ = cpu_word_ = Pickler::kUnwritten;
    return small;
  }

 private:
  // What the memo holds for one storage.
  struct Use {
    Slot storage = Pickler::kUnwritten;
    const tw_tensor* tensor = nullptr;  // The last one listed whose first array is in it.
    Slot tensor_slot = Pickler::kUnwritten;
  };

  void add(const Tensor& tensor) {
    const DType dtype = tensor.dtype();
    if (kStorageClasses[dtype.id()].empty()) kRefuse.dtype(dtype);
    if (!tensor.kind().is_plain()) check_sparse(tensor);
    require_readable(tensor);
    for (const Array& array : tensor.arrays()) storages_.add(array);
    if (!dtype.is_quantized()) return kRefuse.attributes(tensor);
    const Quantization& quantization = quantizations_.emplace_back(checked_quantization(tensor));
    if (quantization.axis) {
      storages_.add(quantization.scales.arrays()[0]);
      storages_.add(quantization.zero_points.arrays()[0]);
    }
  }

  void list_section(std::string_view name, uint64_t size) {
    std::array<char, 48> line;
    char* end = std::ranges::copy(name, line.data()).out;
    *end++ = ' ';
    end = std::to_chars(end, &line.back(), size).ptr;
    *end++ = '\n';
    header_.append(line.data(), static_cast<size_t>(end - line.data()));
    body_size_ = checked_add(body_size_, size);
  }

  void pickle(const Message& message) {
    pickler_.write(protocol, kProtocol);
    pickler_.global(Global::tensor_list);
    pickler_.write(mark, empty_list, mark);
    for (const Message::Entry entry : message) pickle_item(entry.tensor);
    pickler_.write(appends, tuple, reduce, stop);
  }

  void pickle_item(const Tensor& tensor) {
    Use& use = uses_[storages_.views()[next_view_].storage];
    if (tensor.dtype().is_quantized()) {
      pickle_quantized(quantizations_[next_quantization_++]);
    } else if (use.tensor == &tensor.abi()) {
      pickler_.recall(use.tensor_slot);
      next_view_ += tensor.arrays().size();
      return;
    } else if (tensor.kind().is_plain()) {
      pickle_dense(requires_grad(tensor));
    } else {
      pickle_sparse(tensor);
    }
    use.tensor = &tensor.abi();
    pickler_.remember(use.tensor_slot);
  }

  void pickle_dense(bool grad = false) {
    begin_call(Global::rebuild_tensor);
    pickle_view();
    pickler_.boolean(grad);
    end_call();
  }

  void pickle_quantized(const Quantization& quantization) {
    const auto& [scales, zero_points, axis] = quantization;
    begin_call(Global::rebuild_quantized);
    pickle_view();
    pickler_.write(mark);
    if (axis) {
      pickler_.global(scales.dtype() == DType::float64 ? Global::per_channel
                                                       : Global::per_channel_float);
      pickle_dense();
      pickle_dense();
      pickler_.integer(*axis);
    } else {
      pickler_.global(Global::per_tensor);
      pickler_.real(scales.values<double>()[0]);
      pickler_.integer(zero_points.values<int64_t>()[0]);
    }
    pickler_.write(tuple, false_value);
    end_call();
  }

  void pickle_sparse(const Tensor& tensor) {
    begin_call(Global::rebuild_sparse);
    pickler_.integer(
        static_cast<int64_t>(tensor.kind() == Kind::sparse_coo ? Layout::coo : Layout::csr));
    pickler_.integers(tensor.shape());
    pickler_.boolean(requires_grad(tensor));
    for (size_t index = 0; index < tensor.arrays().size(); ++index) pickle_dense();
    end_call();
  }

  void begin_call(Global function) {
    pickler_.global(function);
    pickler_.write(mark);
  }

  // The last argument is the hooks, of which there are none.
  void end_call() {
    pickler_.global(Global::ordered_dict);
    pickler_.write(empty_tuple, reduce, tuple, reduce);
  }

  void pickle_view() {
    const Storages::View& view = storages_.views()[next_view_++];
    pickle_storage(view);
    pickler_.integer(view.offset);
    pickler_.integers(view.array->dims());
    std::array<int64_t, TW_MAX_RANK> strides;
    view.strides(strides.data());
    pickler_.integers({strides.data(), view.array->rank});
  }

  void pickle_storage(const Storages::View& view) {
    Slot& slot = uses_[view.storage].storage;
    if (pickler_.recall(slot)) return;
    const Storages::Storage& storage = storages_.storages()[view.storage];
    Slot key = Pickler::kUnwritten;
    pickler_.write(mark);
    pickler_.text("storage", storage_word_);
    pickler_.storage_class(view.array->element_type());
    pickler_.text(Decimal(sections_.size()).text(), key);
    pickler_.text("cpu", cpu_word_);
    pickler_.integer(storage.count);
    pickler_.write(tuple, persistent_id);
    pickler_.remember(slot);
    sections_.push_back(&storage.bytes);
  }

  Storages storages_;
  std::vector<Quantization> quantizations_;
  std::vector<Use> uses_;                // By storage.
  std::vector<const Packed*> sections_;  // In order of first use.
  Pickler pickler_;
  std::string header_;
  Buffer payload_;
  uint64_t body_size_ = 0;
  size_t next_view_ = 0;
  size_t next_quantization_ = 0;
  Slot storage_word_ = Pickler::kUnwritten;
  Slot cpu_word_ = Pickler::kUnwritten;
};

void write_message(const Message& message, Output& out) {
  const Recycled<Writer> writer;
  writer->prepare(message);
  writer->write(out);
}

}  // namespace

BufferChain encode(const Message& message) {
  Output out;
  write_message(message, out);
  return out.take();
}

Buffer encode_flat(const Message& message) {
  const Recycled<Writer> writer;
  Buffer block = Buffer::allocate(writer->prepare(message));
  Output out(std::span(block.mutable_data(), block.size()));
  writer->write(out);
  out.flush();
  return block;
}

void write(const Message& message, const EncodeOptions& options, Output& out) {
  kRefuse.options(options);
  write_message(message, out);
}

}  // namespace tensorwire::torch_rpc
