#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/envelope/encoder.h"
#include "core/envelope/filtering.h"
#include "core/output.h"

namespace tensorwire {

/// Writes the stored form of an encoder's parts, each in turn. Filtered blocks are computed a batch
/// ahead, across parts and threads.
class TENSORWIRE_API PartWriter {
 public:
  /// Writes `parts[0]`, or the rest of it; the other parts are those that will follow. Returns
  /// false if it paused because `out` reached position `pause`. With `summed`, a filtered part
  /// includes its CRCs, and a plain part's are left for `Output::append_sums`.
  bool write(std::span<const PendingPart> parts, bool summed, Output& out,
             uint64_t pause = UINT64_MAX) {
    const PendingPart& part = parts[0];
    if (part.filters != nullptr || pause != UINT64_MAX || written_ != 0) {
      return write_blocks(parts, summed, out, pause);
    }
    out.append(part.source, 0, part.source.size(), summed);
    return true;
  }

  /// The most that `write` and `append_sums` add for a part.
  static uint64_t bound(const PendingPart& part, bool summed) {
    const uint64_t framing =
        (summed ? sizeof(uint32_t) : 0) + (part.filters != nullptr ? sizeof(BlockHeader) : 0);
    return checked_add(part.source.size(),
                       framing * block_count(part.source.size(), part.source.width()));
  }

  void reset() {
    written_ = 0;
    ready_.clear();
    next_ready_ = 0;
  }

 private:
  struct Ready {
    const PendingPart* part;
    size_t begin;
    size_t end;
    FilteredBlock block;
    uint32_t sum;
  };

  bool write_blocks(std::span<const PendingPart> parts, bool summed, Output& out, uint64_t pause);
  void write_filtered_block(std::span<const PendingPart> parts, bool summed, Output& out);
  void filter_batch(std::span<const PendingPart> parts, bool summed);

  size_t written_ = 0;  // Raw bytes of the current part.
  std::vector<Ready> ready_;
  size_t next_ready_ = 0;
};

}  // namespace tensorwire
