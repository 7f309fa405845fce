#include <tensorwire/tensorflow.h>

#include "backends/protobuf/encoding.h"
#include "backends/refusal.h"
#include "backends/tensorflow/format.h"
#include "backends/tensorflow/schema.h"

namespace tensorwire::tf {
namespace {

constexpr Refusal kRefuseTensor("tf-tensor");
constexpr Refusal kRefuseResponse("tf-response");

// Has a stream drain what was written piece by piece, to keep its memory bounded.
template <class Write>
void write_each(const Strings& strings, Output& out, Write write) {
  uint64_t flushed = out.position();
  for (const std::string_view text : strings) {
    write(text);
    if (out.position() - flushed < Output::kBatchBytes) continue;
    out.flush();
    flushed = out.position();
  }
}

// Writes each message as TensorFlow does. It lays out a response of numbers by hand, with the
// tensor last and zeros spelled out, and leaves the rest to ordinary protobuf.
class Writer {
 public:
  Writer(const Response& response, Framing framing)
      : response_(response),
        tensor_(response.tensor),
        framing_(framing),
        by_hand_(framing == Framing::response && (!tensor_ || tensor_.kind() != Kind::string)) {
    if (!tensor_ && framing == Framing::tensor) {
      fail(ErrorCode::invalid_argument, "no tensor was given");
    }
    if (!tensor_) tensor_ = Tensor::dense({}, DType::float32, {0});
    const Refusal& refuse = framing == Framing::tensor ? kRefuseTensor : kRefuseResponse;
    check(refuse);
    if (tensor_.kind() == Kind::string) {
      measure_strings();
    } else {
      content_ = Packed(tensor_.arrays()[0]);
    }
    size_ = pb::size_of([&](auto& out) { fields(out); }) + string_values_size_;
    if (size_ > pb::kMaxMessageBytes) {
      fail(ErrorCode::limit_exceeded, "it takes {} bytes, which is past protobuf's cap of 2 GiB",
           size_);
    }
  }

  void write(Output& output) const {
    pb::write_message(output, [&](auto& out) { fields(out); });
    if (string_values_size_ == 0) return;
    pb::Writer out(output);
    write_each(tensor_.as_strings(), output,
               [&](std::string_view text) { out.text(tensor_field::string_val, text); });
  }

  BufferChain chain() const {
    Output out;
    if (size_ <= Output::kSharedBytes) out.reserve(size_);
    write(out);
    return out.take();
  }

  Buffer flat() const {
    Buffer block = Buffer::allocate(size_);
    Output out(std::span(block.mutable_data(), block.size()));
    write(out);
    out.flush();
    return block;
  }

 private:
  void check(const Refusal& refuse) const {
    if (!tensor_.kind().is_plain() && tensor_.kind() != Kind::string) refuse.kind(tensor_);
    if (kDataTypeNumbers[tensor_.dtype().id()] == 0) refuse.dtype(tensor_.dtype());
    refuse.attributes(tensor_);
    require_readable(tensor_);
  }

  // A response has the lengths and then the bytes in `tensor_content`. A bare TensorProto has
  // `string_val`, which is the only form that tf.make_ndarray reads.
  void measure_strings() {
    const Strings strings = tensor_.as_strings();
    for (const std::string_view text : strings) lengths_size_ += pb::varint_size(text.size());
    content_ = Packed(tensor_.arrays()[1]);
    if (framing_ == Framing::tensor) {
      string_values_size_ = strings.size() + lengths_size_ + content_.size();
    }
  }

  template <class Out>
  void fields(Out& out) const {
    if (framing_ == Framing::tensor) return tensor_fields(out);
    const auto tensor = [&](auto& nested) { tensor_fields(nested); };
    if (!by_hand_) out.message(response_field::tensor, tensor);
    if (response_.is_dead) out.varint(response_field::is_dead, true);
    if (response_.send_start_micros != 0) {
      out.varint(response_field::send_start_micros, response_.send_start_micros);
    }
    if (response_.require_ack) out.varint(response_field::require_ack, true);
    if (by_hand_) out.message(response_field::tensor, tensor);
  }

  template <class Out>
  void tensor_fields(Out& out) const {
    out.varint(tensor_field::dtype, kDataTypeNumbers[tensor_.dtype().id()]);
    // TensorFlow leaves out a scalar's shape, and so sends its own scalars down the slow path.
    out.message(tensor_field::shape, [&](auto& shape) {
      for (const int64_t length : tensor_.shape()) {
        shape.message(shape_field::dim, [&](auto& dim) {
          if (length != 0 || by_hand_) dim.varint(dim_field::size, length);
        });
      }
    });
    const uint64_t size = lengths_size_ + content_.size();
    if (string_values_size_ != 0 || (size == 0 && !by_hand_)) return;
    out.bytes(tensor_field::content, size, [&](Output& output) {
      if (lengths_size_ != 0) write_lengths(output);
      output.append(content_);
    });
  }

  void write_lengths(Output& output) const {
    write_each(tensor_.as_strings(), output, [&](std::string_view text) {
      pb::put_varint(output.claim(pb::varint_size(text.size())), text.size());
    });
  }

  const Response& response_;
  Tensor tensor_;
  Framing framing_;
  bool by_hand_;
  Packed content_;
  uint64_t lengths_size_ = 0;
  uint64_t string_values_size_ = 0;
  uint64_t size_ = 0;
};

}  // namespace

BufferChain encode_tensor(const Tensor& tensor) {
  return Writer({tensor}, Framing::tensor).chain();
}

Buffer encode_tensor_flat(const Tensor& tensor) { return Writer({tensor}, Framing::tensor).flat(); }

BufferChain Response::encode() const { return Writer(*this, Framing::response).chain(); }

Buffer Response::encode_flat() const { return Writer(*this, Framing::response).flat(); }

void write_tensor(const Message& message, const EncodeOptions& options, Output& out) {
  kRefuseTensor.options(options);
  kRefuseTensor.payload(message);
  kRefuseTensor.metadata(message);
  kRefuseTensor.all_but_one_tensor(message);
  naming("tensor", message[0].name,
         [&] { Writer({message[0].tensor}, Framing::tensor).write(out); });
}

void write_response(const Message& message, const EncodeOptions& options, Output& out) {
  kRefuseResponse.options(options);
  const Response response = Response::from_message(message);
  naming("tensor", message[0].name, [&] { Writer(response, Framing::response).write(out); });
}

}  // namespace tensorwire::tf
