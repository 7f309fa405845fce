// What the envelope needs to know of a registry.
#pragma once

#include <tensorwire/plugin.h>
#include <tensorwire/tensor.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace tensorwire {

/// A codec or filter with its options applied. Fields that an older plugin lacks are zero.
template <class Abi>
struct Instance {
  Abi abi;
  std::string name;
  std::shared_ptr<void> self;

  bool has(uint32_t flag) const { return (abi.flags & flag) != 0; }
  bool reads(uint32_t version) const {
    return version <= abi.version &&
           version >= (abi.oldest_version != 0 ? abi.oldest_version : abi.version);
  }
};

struct Codec : Instance<tw_codec> {
  std::vector<Kind> kinds;
  std::vector<DType> dtypes;  ///< Empty for every dtype of fixed width.

  bool claims(Kind kind) const { return std::ranges::find(kinds, kind) != kinds.end(); }
  /// Whether the host may take the values for their encoding, in place of calling the codec.
  bool is_verbatim_for(Kind kind) const { return has(TW_CODEC_VERBATIM) && kind.is_plain(); }
  bool claims(DType dtype) const {
    return dtypes.empty() ? dtype.width() != 0 : std::ranges::find(dtypes, dtype) != dtypes.end();
  }
};

using Filter = Instance<tw_filter>;
using FilterChain = std::vector<const Filter*>;

inline constexpr size_t kMaxChainLength = 8;

/// Immutable, and used from many threads. What it returns lives as long as it does.
class TENSORWIRE_API Catalog {
 public:
  struct Route {
    const Codec* codec;
    const FilterChain* filters;  ///< Null for none.
  };

  Catalog();
  Catalog(const Catalog&) = delete;
  Catalog& operator=(const Catalog&) = delete;
  virtual ~Catalog();

  /// Refuses a tensor that no codec claims.
  virtual Route route(std::string_view name, const Tensor& tensor) const = 0;
  /// The filters behind `EncodeOptions::compress`.
  virtual const FilterChain& compression(DType dtype) const = 0;
  /// The filter behind `EncodeOptions::base`.
  virtual const Filter& delta() const = 0;

  /// The instances with no options. A name that is not loaded is refused with `missing_codec`.
  virtual const Codec& codec(std::string_view name) const = 0;
  virtual const Filter& filter(std::string_view name) const = 0;
  /// Raises that error for any `what`, with the places that were searched.
  [[noreturn]] virtual void missing(const char* what, std::string_view name) const = 0;

  /// Differs between all catalogs of a process, as addresses do not.
  uint64_t serial() const { return serial_; }

 private:
  uint64_t serial_;
};

}  // namespace tensorwire
