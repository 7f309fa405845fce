// For the format table.
#pragma once

#include <tensorwire/formats.h>
#include <tensorwire/torch_rpc.h>

namespace tensorwire::torch_rpc {

void write(const Message& message, const EncodeOptions& options, Output& out);
Listing list(const BufferChain& bytes, const Limits& limits);

}  // namespace tensorwire::torch_rpc
