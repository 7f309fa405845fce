#include <tensorwire/wire.h>

#include "backends/flat.h"
#include "backends/wire/parser.h"
#include "core/recycled.h"

namespace tensorwire::wire {
namespace {

struct Reader {
  Parser parser;
  Decoder decoder;

  bool reset() {
    const bool small_decoder = decoder.reset();
    decoder.forget();
    return parser.reset() && small_decoder;
  }
};

Message decode_input(ChainReader input, const Registry& registry, const DecodeOptions& options) {
  const Recycled<Reader> reader;
  reader->parser.parse(input, options.limits);
  reader->decoder.start(registry.catalog(), reader->parser.contents(), options);
  return reader->parser.decode(input, reader->decoder, options.limits);
}

}  // namespace

Message decode(const Buffer& bytes, const Registry& registry, const DecodeOptions& options) {
  return decode_input(bytes, registry, options);
}

Message decode(const BufferChain& bytes, const Registry& registry, const DecodeOptions& options) {
  return decode_input(bytes, registry, options);
}

Message decode(const void* data, size_t size, const Registry& registry,
               const DecodeOptions& options) {
  return decode(Buffer::borrow(data, size), registry, copying(options));
}

Listing list(const BufferChain& bytes, const Limits& limits) {
  ChainReader input(bytes);
  Parser parser;
  parser.parse(input, limits);
  return parser.list(input, limits);
}

void verify(const BufferChain& bytes, const Limits& limits) {
  ChainReader input(bytes);
  Parser parser;
  parser.parse(input, limits);
  verify_parts(parser.contents(), input);
}

}  // namespace tensorwire::wire
