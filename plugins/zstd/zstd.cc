// A block is one Zstandard frame (RFC 8878) with no dictionary.
#include <tensorwire/sdk.h>
#include <zstd.h>
#include <zstd_errors.h>

#include <cstring>
#include <memory>

namespace {

namespace sdk = tensorwire::sdk;

// Making a context costs more than compressing a small block, so each thread keeps one.
template <auto kCreate, auto kFree>
auto* thread_context() {
  using Context = std::remove_pointer_t<decltype(kCreate())>;
  thread_local std::unique_ptr<Context, decltype(kFree)> context(nullptr, kFree);
  if (!context) context.reset(kCreate());
  if (!context) throw std::bad_alloc();
  return context.get();
}

size_t checked(size_t result, tw_status status) {
  if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation) throw std::bad_alloc();
  if (ZSTD_isError(result)) sdk::fail(status, ZSTD_getErrorName(result));
  return result;
}

class Zstd {
 public:
  static constexpr const char* name = "zstd";
  static constexpr uint32_t flags = TW_FILTER_FILLS_OUTPUT;
  static constexpr std::array options{"level"};

  explicit Zstd(const sdk::Setup& setup)
      : level_(static_cast<int>(setup.integer("level", 1, -100, ZSTD_maxCLevel()))) {}

  size_t encode(sdk::Block block) const {
    return checked(ZSTD_compressCCtx(thread_context<ZSTD_createCCtx, ZSTD_freeCCtx>(),
                                     block.output().data(), block.output().size(),
                                     block.input().data(), block.input().size(), level_),
                   TW_FAILED);
  }

  static size_t decode(sdk::Block block) {
    // The library would also take its legacy formats, and several frames in a row.
    constexpr uint32_t kMagic = ZSTD_MAGICNUMBER;
    const std::span<const std::byte> frame = block.input();
    sdk::require(frame.size() > sizeof kMagic &&
                     std::memcmp(frame.data(), &kMagic, sizeof kMagic) == 0 &&
                     ZSTD_findFrameCompressedSize(frame.data(), frame.size()) == frame.size(),
                 "the block is not one Zstandard frame");
    return checked(
        ZSTD_decompressDCtx(thread_context<ZSTD_createDCtx, ZSTD_freeDCtx>(), block.output().data(),
                            block.output().size(), frame.data(), frame.size()),
        TW_BAD_DATA);
  }

 private:
  int level_;
};

}  // namespace

TENSORWIRE_PLUGIN(Zstd)
