#include <tensorwire/paddle.h>

#include <algorithm>

#include "backends/paddle/format.h"
#include "backends/paddle/schema.h"
#include "backends/protobuf/encoding.h"
#include "backends/refusal.h"

namespace tensorwire::paddle {
namespace {

constexpr Refusal kRefuse("paddle");
constexpr size_t kMaxRank = 9;

struct Variable {
  std::string_view name;
  const Tensor* tensor;
  uint8_t data_type;
  Lod lod;

  const Array& values() const { return tensor->arrays().back(); }
  bool has_rows() const { return tensor->kind() == Kind::selected_rows; }

  template <class Out>
  void fields(Out& out) const {
    out.text(variable_field::varname, name);
    out.varint(variable_field::type, has_rows() ? VarType::selected_rows : VarType::dense);
    out.varint(variable_field::data_type, data_type);
    for (const int64_t length : values().dims()) out.varint(variable_field::dims, length);
    if (!lod.empty()) out.varint(variable_field::lod_level, lod.size());
    for (const std::vector<int64_t>& offsets : lod) {
      out.message(variable_field::lod, [&](auto& level) {
        for (const int64_t offset : offsets) level.varint(lod_field::lod_data, offset);
      });
    }
    if (!has_rows()) return;
    out.varint(variable_field::slr_height, tensor->shape()[0]);
    out.bytes(variable_field::data, Packed(tensor->arrays()[0]));
  }
};

Lod checked_lod(const Tensor& tensor) {
  if (tensor.attributes().empty()) return {};
  if (!tensor.kind().is_plain()) kRefuse.attributes(tensor);
  kRefuse.attributes(tensor, {"lod."});
  size_t levels = 0;
  for (const Array& attribute : tensor.attributes()) {
    if (!std::string_view(attribute.name).starts_with("lod.")) continue;
    if (attribute.element_type() != DType::int64) kRefuse.other("LoD offsets that are not int64");
    ++levels;
  }
  Lod lod = tensor.lod();
  if (lod.size() != levels) kRefuse.other("LoD levels that are not numbered 0, 1, ...");
  return lod;
}

Variable describe(std::string_view name, const Tensor& tensor) {
  if (!tensor.kind().is_plain() && tensor.kind() != Kind::selected_rows) kRefuse.kind(tensor);
  const auto* type = std::ranges::find(kDataTypes, tensor.dtype().id(), &DataType::dtype);
  if (type == kDataTypes.end() || !type->received) kRefuse.dtype(tensor.dtype());
  Variable variable{name, &tensor, type->number, checked_lod(tensor)};
  require_readable(tensor);
  if (variable.has_rows() && tensor.arrays()[0].element_type() != DType::int64) {
    kRefuse.other("row ids of int32, only of int64");
  }
  if (tensor.rank() > kMaxRank) {
    kRefuse.other(fmt::format("rank {}, only up to {}", tensor.rank(), kMaxRank));
  }
  // The receiver narrows each length to 32 bits.
  for (const int64_t length : variable.values().dims()) {
    if (length > INT32_MAX) kRefuse.other(fmt::format("the length {}, only below 2^31", length));
  }
  return variable;
}

class Writer {
 public:
  explicit Writer(const Message& message) : call_(Call::of(message)) {
    kRefuse.payload(message);
    refuse_other_metadata(message);
    variables_.reserve(message.size());
    for (const Message::Entry entry : message) {
      naming("tensor", entry.name, [&] { add(describe(entry.name, entry.tensor)); });
    }
    message_size_ = pb::size_of([&](auto& out) { fields(out); });
    if (message_size_ > pb::kMaxMessageBytes) {
      fail(ErrorCode::limit_exceeded,
           "names, LoD and row ids take {} bytes, which is past protobuf's cap of 2 GiB",
           message_size_);
    }
  }

  uint64_t message_size() const { return message_size_; }
  uint64_t attachment_size() const { return attachment_size_; }

  void write_message(Output& output) const {
    pb::Writer out(output);
    fields(out);
  }

  void write_attachment(Output& out) const {
    for (const Variable& variable : variables_) {
      out.store(uint64_t{variable.values().byte_size()});
      out.append(variable.values());
    }
  }

 private:
  void refuse_other_metadata(const Message& message) const {
    if (message.metadata().empty()) return;
    Message held;
    call_.store_in(held);
    for (const auto& [key, value] : message.metadata()) {
      if (!held.metadata().contains(key)) kRefuse.other("the metadata key " + quote(key));
    }
  }

  void add(Variable variable) {
    attachment_size_ += sizeof(uint64_t) + variable.values().byte_size();
    if (attachment_size_ > INT32_MAX) {
      fail(ErrorCode::limit_exceeded,
           "it brings the attachment to {} bytes, which is past brpc's cap of 2 GiB",
           attachment_size_);
    }
    variables_.push_back(std::move(variable));
  }

  template <class Out>
  void fields(Out& out) const {
    out.text(message_field::message_name, call_.message_name);
    for (const Variable& each : variables_) out.text(message_field::send_var_names, each.name);
    for (const std::string& name : call_.recv_var_names) {
      out.text(message_field::recv_var_names, name);
    }
    for (const Variable& each : variables_) {
      out.message(message_field::var_messages, [&](auto& nested) { each.fields(nested); });
    }
  }

  Call call_;
  std::vector<Variable> variables_;
  uint64_t message_size_ = 0;
  uint64_t attachment_size_ = 0;
};

}  // namespace

Encoded encode(const Message& message) {
  const Writer writer(message);
  Output description;
  writer.write_message(description);
  Output attachment;
  writer.write_attachment(attachment);
  return {description.take(), attachment.take()};
}

void write_frame(const Message& message, const EncodeOptions& options, Output& out) {
  kRefuse.options(options);
  const Writer writer(message);
  const auto meta = [&](auto& fields) {
    fields.message(meta_field::request, [](auto& request) {
      request.text(request_field::service_name, "paddle.distributed.PsService");
      request.text(request_field::method_name, "SendAndRecvVariable");
    });
    fields.varint(meta_field::attachment_size, writer.attachment_size());
  };
  const uint64_t meta_size = pb::size_of(meta);
  const uint64_t body_size = meta_size + writer.message_size() + writer.attachment_size();
  if (body_size > INT32_MAX) {
    fail(ErrorCode::limit_exceeded, "a frame of {} bytes is past brpc's cap of 2 GiB", body_size);
  }
  out.write(kFrameMagic);
  out.store(__builtin_bswap32(static_cast<uint32_t>(body_size)));
  out.store(__builtin_bswap32(static_cast<uint32_t>(meta_size)));
  pb::write_message(out, meta);
  writer.write_message(out);
  writer.write_attachment(out);
}

}  // namespace tensorwire::paddle
