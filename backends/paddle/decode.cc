#include <tensorwire/paddle.h>

#include <algorithm>
#include <array>

#include "backends/describe.h"
#include "backends/paddle/format.h"
#include "backends/paddle/schema.h"
#include "backends/protobuf/encoding.h"
#include "core/delivery.h"

namespace tensorwire::paddle {
namespace {

using pb::bytes_tag;
using pb::varint_tag;

// The fields of a VariableMessage, with proto2's defaults.
struct Variable {
  std::string_view name;
  uint64_t type = 0;
  uint64_t data_type = 0;
  std::vector<int64_t> dims;
  int64_t lod_level = 0;
  Lod lod;
  int64_t height = 0;
  pb::Range rows;

  DType dtype() const {
    const auto* found = std::ranges::find(kDataTypes, data_type, &DataType::number);
    if (found == kDataTypes.end()) {
      fail(ErrorCode::unsupported, "no dtype matches Paddle's data_type {}", data_type);
    }
    return found->dtype;
  }
};

// Paddle's receiver trusts every size. This one compares them all.
class Reader {
 public:
  // With `listed`, it describes the variables there, and reads none.
  Reader(const Encoded& encoded, const DecodeOptions& options,
         std::vector<TensorInfo>* listed = nullptr)
      : description_(encoded.message),
        attachment_(encoded.attachment),
        delivery_(options),
        listed_(listed) {}

  Message read() {
    read_call();
    pb::Reader in(description_);
    while (const uint32_t tag = in.next()) {
      if (tag != bytes_tag(message_field::var_messages)) {
        in.skip();
        continue;
      }
      read_variable(in.message());
      naming("tensor", variable_.name, [&] { take_variable(); });
    }
    if (offset_ != attachment_.size()) {
      fail(ErrorCode::bad_data, "{} bytes of the attachment follow the last variable",
           attachment_.size() - offset_);
    }
    delivery_.finish(message_);
    return std::move(message_);
  }

 private:
  void read_call() {
    Call call;
    bool named = false;
    size_t sent = 0;
    size_t variables = 0;
    pb::Reader in(description_);
    while (const uint32_t tag = in.next()) {
      if (tag == bytes_tag(message_field::message_name)) {
        call.message_name = in.text(joined_);
        named = true;
      } else if (tag == bytes_tag(message_field::recv_var_names)) {
        constexpr size_t kBytesPerKey = 256;
        delivery_.expect(call.recv_var_names.size() + 1);
        delivery_.charge(kBytesPerKey + call.recv_var_names.emplace_back(in.text(joined_)).size());
      } else if (pb::field_of(tag) >= message_field::data &&
                 pb::field_of(tag) <= message_field::group_id) {
        fail(ErrorCode::unsupported,
             "the message has data, vars_len or group_id, which belong to other calls than "
             "SendAndRecvVariable");
      } else {
        sent += tag == bytes_tag(message_field::send_var_names) ? 1 : 0;
        variables += tag == bytes_tag(message_field::var_messages) ? 1 : 0;
        in.skip();
      }
    }
    if (!named) fail(ErrorCode::bad_data, "the message lacks message_name, which is required");
    if (sent != variables) {
      fail(ErrorCode::bad_data, "the message has {} send_var_names, but {} var_messages", sent,
           variables);
    }
    delivery_.expect(variables);
    message_.reserve(variables);
    call.store_in(message_);
  }

  void read_variable(pb::Reader in) {
    variable_.dims.clear();
    variable_ = {{}, 0, 0, std::move(variable_.dims), 0, {}, 0, {}};
    while (const uint32_t tag = in.next()) {
      switch (tag) {
        case bytes_tag(variable_field::varname):
          variable_.name = in.text(joined_);
          break;
        case varint_tag(variable_field::type):
          variable_.type = in.varint();
          break;
        case varint_tag(variable_field::data_type):
          variable_.data_type = in.varint();
          break;
        case varint_tag(variable_field::dims):
        case bytes_tag(variable_field::dims):
          in.varints([&](uint64_t length) { add_axis(static_cast<int64_t>(length)); });
          break;
        case varint_tag(variable_field::lod_level):
          variable_.lod_level = static_cast<int64_t>(in.varint());
          break;
        case bytes_tag(variable_field::lod):
          read_level(in.message());
          break;
        case varint_tag(variable_field::slr_height):
          variable_.height = static_cast<int64_t>(in.varint());
          break;
        case bytes_tag(variable_field::data):
          variable_.rows = in.bytes();
          break;
        default:
          in.skip();
      }
    }
  }

  void add_axis(int64_t length) {
    if (variable_.dims.size() == TW_MAX_RANK) {
      fail(ErrorCode::limit_exceeded, "a variable's rank is past the limit of {}", TW_MAX_RANK);
    }
    variable_.dims.push_back(length);
  }

  void read_level(pb::Reader in) {
    if (variable_.lod.size() == kMaxArrays) {
      fail(ErrorCode::limit_exceeded, "a variable has more than {} LoD levels", kMaxArrays);
    }
    std::vector<int64_t>& offsets = variable_.lod.emplace_back();
    while (const uint32_t tag = in.next()) {
      if (tag != varint_tag(lod_field::lod_data) && tag != bytes_tag(lod_field::lod_data)) {
        in.skip();
        continue;
      }
      in.varints([&](uint64_t offset) {
        delivery_.charge(sizeof offset);
        offsets.push_back(static_cast<int64_t>(offset));
      });
    }
  }

  void take_variable() {
    const Dims dims = variable_.dims;
    if (std::ranges::any_of(dims, [](int64_t length) { return length < 0; })) {
      fail(ErrorCode::bad_data, "shape {} has a negative length", to_string(dims));
    }
    if (variable_.type > static_cast<uint64_t>(VarType::selected_rows)) {
      fail(ErrorCode::unsupported, "VarType {} is neither dense nor selected rows", variable_.type);
    }
    if (variable_.lod_level != std::ssize(variable_.lod)) {
      fail(ErrorCode::bad_data, "lod_level is {}, but there are {} levels", variable_.lod_level,
           variable_.lod.size());
    }
    const DType dtype = variable_.dtype();
    const uint64_t values = take_record(dtype);
    if (!delivery_.wants(variable_.name)) return;
    const bool dense = variable_.type == static_cast<uint64_t>(VarType::dense);
    if (listed_ != nullptr) return listed_->push_back(describe(dense, dtype));
    delivery_.add(message_, variable_.name,
                  dense ? dense_tensor(dtype, values) : selected_rows(dtype, values));
  }

  TensorInfo describe(bool dense, DType dtype) const {
    std::vector<int64_t> shape = variable_.dims;
    if (!dense && !shape.empty()) shape[0] = variable_.height;
    return describe_stored(variable_.name, dense ? Kind::dense : Kind::selected_rows, dtype, shape,
                           packed_size(dtype, variable_.dims) + variable_.rows.size);
  }

  // A record is a size and that many bytes. Returns where they are.
  uint64_t take_record(DType dtype) {
    const uint64_t size = packed_size(dtype, variable_.dims);
    const uint64_t left = attachment_.size() - offset_;
    if (left < sizeof size) fail(ErrorCode::truncated, "the attachment ends before its values");
    if (const auto stated = attachment_.load<uint64_t>(offset_); stated != size) {
      fail(ErrorCode::bad_data, "the attachment gives it {} bytes, but {} {} takes {}", stated,
           dtype.name(), to_string(variable_.dims), size);
    }
    if (size > left - sizeof size) {
      fail(ErrorCode::truncated, "the attachment ends inside its values");
    }
    offset_ += sizeof size + size;
    return offset_ - size;
  }

  Tensor dense_tensor(DType dtype, uint64_t values) {
    if (variable_.rows.size != 0) fail(ErrorCode::bad_data, "it is dense, but has row ids");
    Tensor tensor = delivery_.dense(variable_.name, attachment_, values, dtype, variable_.dims);
    return variable_.lod.empty() ? tensor : tensor.with_lod(variable_.lod);
  }

  Tensor selected_rows(DType dtype, uint64_t values_offset) {
    const Dims dims = variable_.dims;
    const auto [offset, size] = variable_.rows;
    if (!variable_.lod.empty()) fail(ErrorCode::bad_data, "selected rows cannot have LoD");
    if (variable_.height < 0) fail(ErrorCode::bad_data, "its height is {}", variable_.height);
    if (dims.empty() || size != packed_size(DType::int64, dims.first(1))) {
      fail(ErrorCode::bad_data, "{} bytes of row ids do not suit values of shape {}", size,
           to_string(dims));
    }
    const Buffer rows =
        delivery_.bytes(variable_.name, description_, offset, size, alignof(int64_t));
    const Buffer values = delivery_.bytes(variable_.name, attachment_, values_offset,
                                          packed_size(dtype, dims), dtype.alignment());
    const std::array arrays{Draft::make(rows, rows.data(), DType::int64, dims.first(1)),
                            Draft::make(values, values.data(), dtype, dims)};
    std::vector<int64_t> shape = variable_.dims;
    shape[0] = variable_.height;
    return assemble(Kind::selected_rows, dtype, shape, arrays);
  }

  ChainReader description_;
  ChainReader attachment_;
  uint64_t offset_ = 0;  // Of the next record.
  Delivery delivery_;
  std::vector<TensorInfo>* listed_;
  Message message_;
  Variable variable_;
  std::string joined_;
};

void refuse_failed_call(pb::Reader in) {
  int32_t code = 0;
  std::string joined;
  std::string_view text;
  while (const uint32_t tag = in.next()) {
    if (tag == varint_tag(response_field::error_code)) {
      code = static_cast<int32_t>(in.varint());
    } else if (tag == bytes_tag(response_field::error_text)) {
      text = in.text(joined);
    } else {
      in.skip();
    }
  }
  if (code != 0) fail(ErrorCode::bad_data, "the frame reports error {}: {}", code, quote(text));
}

// Returns the size of the attachment.
uint64_t read_meta(pb::Reader in) {
  uint64_t attachment_size = 0;
  while (const uint32_t tag = in.next()) {
    if (tag == varint_tag(meta_field::attachment_size)) {
      attachment_size = in.varint();
    } else if (tag == bytes_tag(meta_field::response)) {
      refuse_failed_call(in.message());
    } else if (tag != varint_tag(meta_field::compress_type)) {
      in.skip();
    } else if (in.varint() != 0) {
      fail(ErrorCode::unsupported, "the frame's message is compressed by brpc");
    }
  }
  return attachment_size;
}

Encoded split_frame(const BufferChain& bytes) {
  ChainReader input(bytes);
  if (!kFrameMagic.starts_with(input.view(0, std::min(input.size(), kFrameMagic.size())).text())) {
    fail(ErrorCode::bad_data, "this is not a brpc frame, which starts with {}", kFrameMagic);
  }
  if (input.size() < kFramePrefixBytes) fail(ErrorCode::truncated, "the frame ends in its prefix");
  const uint64_t body_size = __builtin_bswap32(input.load<uint32_t>(4));
  const uint64_t meta_size = __builtin_bswap32(input.load<uint32_t>(8));
  if (const uint64_t given = input.size() - kFramePrefixBytes; given != body_size) {
    fail(given < body_size ? ErrorCode::truncated : ErrorCode::bad_data,
         "the frame's body has {} bytes, not the {} that it states", given, body_size);
  }
  if (meta_size > body_size) fail(ErrorCode::bad_data, "the frame's RpcMeta is longer than it");
  const uint64_t attachment_size = read_meta({input, {kFramePrefixBytes, meta_size}});
  if (attachment_size > body_size - meta_size) {
    fail(ErrorCode::bad_data, "the frame's attachment is longer than it");
  }
  return {input.share(kFramePrefixBytes + meta_size, body_size - meta_size - attachment_size),
          input.share(input.size() - attachment_size, attachment_size)};
}

}  // namespace

Message decode(const Encoded& encoded, const DecodeOptions& options) {
  return Reader(encoded, options).read();
}

Message read_frame(const BufferChain& bytes, const DecodeOptions& options) {
  return decode(split_frame(bytes), options);
}

Listing list_frame(const BufferChain& bytes, const Limits& limits) {
  Listing listing;
  listing.metadata = Reader(split_frame(bytes), {limits}, &listing.tensors).read().metadata();
  return listing;
}

}  // namespace tensorwire::paddle
