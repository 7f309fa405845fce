#pragma once

#include <tensorwire/message.h>

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/delivery.h"
#include "core/envelope/codec_call.h"
#include "core/envelope/contents.h"
#include "core/envelope/part_reader.h"
#include "core/envelope/patcher.h"
#include "core/envelope/resolver.h"

namespace tensorwire {

/// The envelope's reading half: turns contents and stored bytes into tensors. It verifies
/// checksums, undoes filters, calls codecs and restores sharing; a backend only finds the parts.
class TENSORWIRE_API Decoder {
 public:
  /// Begins one read. All three must live until `reset`; `contents` may still grow.
  void start(const Catalog& catalog, const Contents& contents, const DecodeOptions& options);

  /// Where a transport should put a plain part so that it need not be copied again: its tensor's
  /// target, or the allocator's memory. The input given to `read` must then hold this very buffer.
  /// Empty if the options name no place.
  Buffer destination(uint32_t part);
  /// Counts memory that a transport allocates for the input against the budget.
  void charge(uint64_t bytes) { delivery_->charge(bytes); }

  /// Adds the tensors that the options want to `message`.
  void read(ChainReader& input, Message& message);
  /// Adds just these.
  void read(ChainReader& input, std::span<const uint32_t> tensors, Message& message);
  /// A part that no tensor uses, such as the payload. Call it before `read`, so that no target is
  /// filled from a message that is then refused.
  Buffer read_bytes(ChainReader& input, uint32_t part);

  /// Ends the read. True if what remains is small enough to keep for another. Parts that were
  /// handed out as views stay verified until `forget`, since their holders may write to them.
  bool reset();
  void forget() { parts_.clear(); }
  /// `verify_parts`, for all but those parts.
  void verify(const Contents& contents, ChainReader& input) const;

 private:
  struct Part {
    const std::byte* data = nullptr;  // Its raw bytes, once `storage` is set.
    const Buffer* storage = nullptr;
    bool queued = false;
    bool viewed = false;
    bool verified = false;  // And then handed out as a view.
  };

  bool is_verified(uint32_t part) const { return part < parts_.size() && parts_[part].verified; }
  void sync();
  void queue_tensor(ChainReader& input, uint32_t index);
  void queue_part(ChainReader& input, uint32_t id, std::string_view name, size_t alignment);
  Buffer direct_target(uint32_t part);
  bool is_verbatim(const Contents::Entry& entry);
  PartReader::Work work_for(uint32_t part);
  const Array* find_base(uint32_t part, DType dtype) const;
  void plan_patches(ChainReader& input, std::span<const uint32_t> tensors);
  void place(uint32_t id, Buffer memory);
  Tensor decode_tensor(uint32_t index, const Contents::Entry& entry);
  Tensor run_codec(uint32_t index, const Contents::Entry& entry);
  void present_arrays(const Contents::Entry& entry, size_t first);
  Draft present(const ArrayRecord& array, std::string_view name, int64_t& count);
  const Tensor* find_computed(const Contents::Entry& entry) const;

  const Catalog* catalog_ = nullptr;
  const Contents* contents_ = nullptr;
  std::optional<Delivery> delivery_;
  Resolver resolver_;
  PartReader reader_;
  Patcher patcher_;
  CodecCall call_;

  Table<Part> parts_;
  Table<uint32_t> touched_;  // The parts that `reset` must clear.
  std::deque<Buffer> memory_;
  Table<uint32_t> wanted_;
  // By first part: a tensor whose codec computed its arrays, for a tied one that comes later.
  std::map<uint32_t, std::pair<uint32_t, Tensor>> computed_;

  // What the current codec is shown.
  std::vector<Draft> arrays_;
  std::vector<int64_t> counts_;
  std::vector<std::string> attribute_names_;
};

/// Checks every checksum that is present, which needs no plugin.
TENSORWIRE_API void verify_part(const Contents& contents, ChainReader& input, uint32_t part);
TENSORWIRE_API void verify_parts(const Contents& contents, ChainReader& input);

}  // namespace tensorwire
