// A block is in the LZ4 block format, with no frame and no dictionary.
#include <lz4.h>
#include <lz4hc.h>
#include <tensorwire/sdk.h>

namespace {

namespace sdk = tensorwire::sdk;

class Lz4 {
 public:
  static constexpr const char* name = "lz4";
  static constexpr uint32_t flags = TW_FILTER_FILLS_OUTPUT;
  static constexpr std::array options{"level"};

  explicit Lz4(const sdk::Setup& setup)
      : level_(static_cast<int>(setup.integer("level", 1, 1, LZ4HC_CLEVEL_MAX))) {}

  size_t encode(sdk::Block block) const {
    const int size = run(block, [&](auto... buffers) {
      return level_ < kFirstThoroughLevel ? LZ4_compress_default(buffers...)
                                          : LZ4_compress_HC(buffers..., level_);
    });
    if (size <= 0) sdk::fail(TW_FAILED, "LZ4 could not compress the block");
    return static_cast<size_t>(size);
  }

  static size_t decode(sdk::Block block) {
    const int size = run(block, LZ4_decompress_safe);
    sdk::require(size >= 0, "the block is not valid LZ4, or is too long");
    return static_cast<size_t>(size);
  }

 private:
  static constexpr int kFirstThoroughLevel = 3;  // As in the lz4 command.

  template <class Function>
  static int run(sdk::Block block, Function function) {
    return function(reinterpret_cast<const char*>(block.input().data()),
                    reinterpret_cast<char*>(block.output().data()),
                    static_cast<int>(block.input().size()),
                    static_cast<int>(block.output().size()));
  }

  int level_;
};

}  // namespace

TENSORWIRE_PLUGIN(Lz4)
