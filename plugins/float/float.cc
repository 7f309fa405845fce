// Lossless compression of floating-point numbers. A block is its size, a layout and the values: see
// docs/encodings.md.
#include <tensorwire/sdk.h>

#include "plugins/entropy/kernels.h"
#include "plugins/entropy/values.h"

namespace {

namespace sdk = tensorwire::sdk;
namespace entropy = tensorwire::entropy;

struct Float {
  static constexpr const char* name = "float";
  static constexpr uint32_t flags = TW_FILTER_FILLS_OUTPUT;

  static std::optional<size_t> encode(sdk::Block block) {
    const std::optional<entropy::Layout> layout = entropy::Layout::of_floats(*block.dtype());
    if (!layout || block.input().size() % layout->width != 0) return std::nullopt;
    entropy::Writer out(block.output());
    out.put_number(block.input().size());
    layout->encode(out);
    entropy::encode_values(entropy::bytes_of(block.input()), *layout, out);
    return out.size();
  }

  static size_t decode(sdk::Block block) {
    entropy::Reader in(block.input());
    const size_t size = in.get_number(block.output().size());
    const std::span values(reinterpret_cast<uint8_t*>(block.output().data()), size);
    entropy::decode_values(in, entropy::Layout::decode(in), values,
                           entropy::kernels::worth_bypassing(values));
    in.require_end();
    return size;
  }
};

}  // namespace

TENSORWIRE_PLUGIN(Float)
