// The table of formats. A new format is one row.
#include <tensorwire/formats.h>
#include <tensorwire/protobuf.h>
#include <tensorwire/wire.h>

#include "backends/iobuf/joined.h"
#include "backends/npy/format.h"
#include "backends/paddle/format.h"
#include "backends/protobuf/writer.h"
#include "backends/safetensors/format.h"
#include "backends/tensorflow/format.h"
#include "backends/torch_rpc/format.h"
#include "backends/wire/writer.h"

namespace tensorwire {
namespace {

// For the formats that have no use for a registry.

template <Message (*kDecode)(const BufferChain&, const DecodeOptions&)>
Message reader(const BufferChain& bytes, const Registry&, const DecodeOptions& options) {
  return kDecode(bytes, options);
}

template <void (*kWrite)(const Message&, const EncodeOptions&, Output&)>
void writer(const Message& message, const Registry&, const EncodeOptions& options, Output& out) {
  kWrite(message, options, out);
}

}  // namespace

std::span<const Format> formats() {
  using enum Format::Family;
  static constexpr Format kFormats[] = {
      {"wire", ".tw", native, wire::decode, wire::write, wire::list, wire::verify},
      {"protobuf", ".twpb", native, protobuf::decode, protobuf::write, protobuf::list,
       protobuf::verify},
      {"iobuf", "", native, iobuf::decode_joined, iobuf::write_joined, iobuf::list_joined,
       iobuf::verify_joined},
      {"safetensors", ".safetensors", named, reader<safetensors::decode>,
       writer<safetensors::write>, safetensors::list},
      {"npy", ".npy", unnamed, reader<npy::decode>, writer<npy::write>, npy::list},
      {"npz", ".npz", named, reader<npz::decode>, writer<npz::write>, npz::list},
      {"torch-rpc", "", unnamed, reader<torch_rpc::decode>, writer<torch_rpc::write>,
       torch_rpc::list},
      {"tf-tensor", "", unnamed, reader<tf::read_tensor>, writer<tf::write_tensor>},
      {"tf-response", "", unnamed, reader<tf::read_response>, writer<tf::write_response>},
      {"paddle", "", named, reader<paddle::read_frame>, writer<paddle::write_frame>,
       paddle::list_frame},
  };
  return kFormats;
}

}  // namespace tensorwire
