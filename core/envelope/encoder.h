#pragma once

#include <tensorwire/message.h>
#include <tensorwire/options.h>

#include <deque>
#include <map>
#include <span>
#include <vector>

#include "core/envelope/catalog.h"
#include "core/envelope/codec_call.h"
#include "core/envelope/description.h"
#include "core/envelope/share_table.h"
#include "core/packed.h"

namespace tensorwire {

/// The data of a `PartRecord`, not yet packed or filtered.
struct PendingPart {
  Packed source;
  DType dtype;
  const FilterChain* filters;  ///< Null for none.
  Tensor base;                 ///< One array, or no tensor.
};

/// The envelope's writing half: turns tensors into a description and parts. It chooses codecs and
/// filters and finds shared memory; a backend frames the result, with a `PartWriter`.
class TENSORWIRE_API Encoder {
 public:
  /// The catalog and the base must outlive the message.
  void start(const Catalog& catalog, const EncodeOptions& options) {
    catalog_ = &catalog;
    options_ = options;
  }

  /// After an error the message must be abandoned.
  void add(std::string_view name, const Tensor& tensor);
  /// Adds a plain part that no tensor uses, such as the payload, and returns its id.
  uint32_t add_bytes(Buffer bytes);

  const EncodeOptions& options() const { return options_; }
  const Description& description() const { return description_; }
  /// One for each of `description().parts`.
  std::span<const PendingPart> parts() const { return parts_; }
  /// How much memory of its own it has taken for parts since the start.
  uint64_t held_bytes() const { return held_bytes_; }

  /// Lets the caller change or free the tensors added so far, and their bases: at once if `copy`,
  /// and otherwise when their parts have been written.
  void settle(bool copy);
  /// Forgets the tensors and parts, once written. Later ones may still share those parts.
  void release();
  /// Forgets the message. True if what remains is small enough to keep for another.
  bool reset();
  /// The same, but keeps the symbols, types and filters, for another message of the same catalog in
  /// a format that does not send those tables.
  bool forget_tensors();

 private:
  struct KnownType {
    Kind kind;
    DType dtype;
    const Codec* codec;
    uint16_t index;
  };
  struct KnownChain {
    const FilterChain* given;
    bool with_delta;
    FilterChain filters;
    uint16_t id;
    bool uses_base;
  };
  // What a codec computed, for a tied tensor that comes later.
  struct Computed {
    Tensor input;
    Catalog::Route route;
    std::vector<int64_t> parameters;
    std::vector<ArrayRecord> arrays;
  };

  void add_tensor(std::string_view name, const Tensor& tensor, const Tensor* base);
  void run_codec(const Tensor& tensor, Catalog::Route route, const Tensor* base);
  bool reuse_computed(const Tensor& tensor, Catalog::Route route);
  void add_encoded_array(const Draft& array, const Tensor& tensor, const FilterChain* filters,
                         const Tensor* base);
  ArrayRecord add_array(const Draft& array, const FilterChain* filters, const Tensor* base,
                        size_t base_array);
  const Tensor* find_base(std::string_view name, const Tensor& tensor) const;
  uint16_t intern(const Tensor& tensor, const Codec& codec);
  uint16_t intern(const char* symbol);
  const KnownChain& intern(const FilterChain* given, bool with_delta);
  uint32_t next_part() const;

  const Catalog* catalog_ = nullptr;
  EncodeOptions options_;
  Description description_;
  Table<PendingPart> parts_;
  size_t released_parts_ = 0;
  size_t settled_parts_ = 0;
  uint64_t held_bytes_ = 0;

  CodecCall call_;
  ShareTable shared_;
  std::map<const void*, Computed> computed_;
  std::vector<KnownType> types_;
  std::vector<const char*> symbols_;  // Known by address, which spares comparing text.
  std::deque<KnownChain> chains_;
};

}  // namespace tensorwire
