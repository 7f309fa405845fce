#pragma once

#include <vector>

#include "core/delivery.h"
#include "core/envelope/part_reader.h"

namespace tensorwire {

/// Decodes tensors straight into their targets when those must survive an error: one pass checks
/// every block, and a second writes. Tensors that it does not take are decoded into new memory
/// before either pass, and copied to their targets after both.
class Patcher {
 public:
  /// `part` holds the values of `tensor`, which fit `target`. Both it and the base must live until
  /// `clear`.
  void offer(uint32_t tensor, uint32_t part, const Tensor& target, const PartReader::Work& work) {
    offers_.push_back({tensor, part, &target, work});
  }
  /// Takes the offers that can be written in any order, without disturbing another target or base.
  void choose(const Contents& contents, const ChainReader& input, const Delivery& delivery);

  /// Where a tensor's values will be after `apply`, or null if it was not taken.
  const Tensor* values(uint32_t tensor) const {
    return tensor < values_.size() && values_[tensor] ? &values_[tensor] : nullptr;
  }

  void check(const Contents& contents, ChainReader& input, PartReader& reader) const;
  void apply(const Contents& contents, ChainReader& input, PartReader& reader) const;

  void clear() {
    if (!offers_.empty()) *this = {};
  }

 private:
  struct Offer {
    uint32_t tensor;
    uint32_t part;
    const Tensor* target;
    PartReader::Work work;
  };

  static bool agree(const Offer& a, const Offer& b, const Contents& contents,
                    const ChainReader& input);

  std::vector<Offer> offers_;
  std::vector<const Offer*> writers_;
  std::vector<Tensor> values_;
};

}  // namespace tensorwire
