// The functions of this format's row in the format table, where a message and its attachment are
// one brpc frame.
#pragma once

#include <tensorwire/formats.h>

namespace tensorwire::paddle {

Message read_frame(const BufferChain& bytes, const DecodeOptions& options);
Listing list_frame(const BufferChain& bytes, const Limits& limits);
void write_frame(const Message& message, const EncodeOptions& options, Output& out);

}  // namespace tensorwire::paddle
