#pragma once

#include <tensorwire/message.h>
#include <tensorwire/options.h>

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "core/chain_reader.h"
#include "core/record.h"
#include "core/regions.h"

namespace tensorwire {

/// Honours `DecodeOptions` for one message, for any format: the budget, the allocator, `copy`,
/// `into` and `only`. Errors do not name the tensor; wrap the calls in `naming`.
class TENSORWIRE_API Delivery {
 public:
  /// `options` must outlive it.
  explicit Delivery(const DecodeOptions& options) : options_(options) {
    if (options.into != nullptr) regions_ = find_regions(options);
  }

  const DecodeOptions& options() const { return options_; }
  bool wants(std::string_view name) const { return !options_.only || options_.only(name); }
  const std::vector<Region>& regions() const { return regions_; }

  /// Checks the number of tensors against the limit, and prepares for them.
  void expect(size_t tensors);
  Arena& arena() { return arena_; }

  /// Counts memory or expansion against the budget.
  void charge(uint64_t bytes) {
    if (bytes > options_.limits.max_allocation - spent_) refuse(bytes);
    spent_ += bytes;
  }
  /// Uninitialised memory for an array of the named tensor, charged for.
  Buffer allocate(std::string_view name, size_t size, size_t alignment = 1);
  /// The same, unless the tensor's dense values can go straight into its target: then that.
  Buffer destination(std::string_view name, DType dtype, Dims shape);
  /// The target's memory if it can take dense values straight away; otherwise empty.
  Buffer direct_target(std::string_view name, DType dtype, Dims shape);

  /// Whether bytes of the input at `data` can be handed out as they are; null if they are split.
  bool can_view(const std::byte* data, size_t alignment) const {
    return data != nullptr && !options_.copy && is_aligned(data, alignment);
  }
  /// A range of the input: a view if there can be one, or else a copy.
  Buffer bytes(std::string_view name, ChainReader& input, uint64_t offset, uint64_t size,
               size_t alignment);
  /// A dense tensor whose values start at `offset`. The caller has checked that they are all there.
  Tensor dense(std::string_view name, ChainReader& input, uint64_t offset, DType dtype, Dims shape);

  /// Validates a decoded tensor and adds it to `message`, or its target in its place.
  void add(Message& message, std::string_view name, Tensor tensor);
  /// Refuses a message that leaves a target without a tensor, or whose tensors disagree on memory
  /// that their targets share.
  void check_targets(const Message& message) const;
  /// Fills the targets that are not filled yet.
  void fill_targets() const;
  /// Does both, in turn.
  void finish(const Message& message) const {
    if (options_.into == nullptr) return;
    check_targets(message);
    fill_targets();
  }

 private:
  struct Fill {
    std::string name;
    const Tensor* target;
    Tensor source;
  };

  [[noreturn]] void refuse(uint64_t bytes) const;
  bool is_entangled(const Array& target) const;
  Tensor apart_from_targets(std::string_view name, Tensor tensor);
  Tensor redirect(std::string_view name, const Tensor& target, Tensor tensor);
  void rehearse_entangled_fills() const;

  const DecodeOptions& options_;
  uint64_t spent_ = 0;
  Arena arena_;
  std::vector<Region> regions_;
  std::vector<Fill> fills_;
  // By a target's first element: 1 + the index of its fill, or 0 while it is only claimed.
  std::map<const void*, size_t> targets_;
  // By extent and alignment: copies for the tensors that have no target, which so stay tied.
  std::map<std::array<uintptr_t, 3>, Buffer> set_apart_;
};

}  // namespace tensorwire
