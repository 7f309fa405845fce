#include <tensorwire/protobuf.h>

#include "backends/flat.h"
#include "backends/protobuf/parser.h"
#include "backends/protobuf/writer.h"
#include "core/recycled.h"

namespace tensorwire::protobuf {

void write(const Message& message, const Registry& registry, const EncodeOptions& options,
           Output& out) {
  const Output::Drain pass_on = [&](const BufferChain& bytes) {
    for (const Buffer& slice : bytes.slices()) out.append(slice);
  };
  const Recycled<Writer> writer;
  writer->start(message, registry, options);
  Output chain;
  writer->write(chain, pass_on);
  pass_on(chain.take());
}

BufferChain encode(const Message& message, const Registry& registry, const EncodeOptions& options) {
  const Recycled<Writer> writer;
  writer->start(message, registry, options);
  Output out;
  writer->write(out);
  return out.take();
}

Buffer encode_flat(const Message& message, const Registry& registry, const EncodeOptions& options) {
  const Recycled<Writer> writer;
  writer->start(message, registry, options);
  const Buffer block = Buffer::allocate(writer->bound());
  Output out{std::span(block.mutable_data(), block.size())};
  writer->write(out);
  out.flush();
  return first_bytes(block, out.position());
}

Message decode(const Buffer& bytes, const Registry& registry, const DecodeOptions& options) {
  Input input{bytes};
  return Parser::decode(input, registry, options);
}

Message decode(const BufferChain& bytes, const Registry& registry, const DecodeOptions& options) {
  Input input{bytes};
  return Parser::decode(input, registry, options);
}

Message decode(const void* data, size_t size, const Registry& registry,
               const DecodeOptions& options) {
  return decode(Buffer::borrow(data, size), registry, copying(options));
}

Listing list(const BufferChain& bytes, const Limits& limits) {
  Input input{bytes};
  return Parser::list(input, limits);
}

void verify(const BufferChain& bytes, const Limits& limits) {
  Input input{bytes};
  Parser::verify(input, limits);
}

}  // namespace tensorwire::protobuf
