#pragma once

#include <span>
#include <vector>

#include "core/envelope/contents.h"
#include "core/envelope/filtering.h"
#include "core/packed.h"

namespace tensorwire {

/// Verifies, copies and unfilters stored parts, a block at a time across threads.
class TENSORWIRE_API PartReader {
 public:
  /// What to do with a part beyond verifying its checksums.
  struct Work {
    std::byte* to = nullptr;  ///< Where its raw bytes go, or null for nowhere.
    std::span<const VersionedFilter> filters = {};
    DType dtype = DType::uint8;
    const Array* base = nullptr;
    /// For a filtered part, in place of `to`: undoes the filters only to see that it can.
    bool rehearse = false;
    /// For a filtered part that has been rehearsed, in place of `to`: an array of any layout, to be
    /// given the values that it lacks. It is the base itself, or does not overlap it.
    const Array* target = nullptr;
    bool verified = false;  ///< Its checksums need no second look.

    bool writes() const { return to != nullptr || target != nullptr; }
  };

  /// Queues the work for `run`.
  void add(const Contents& contents, uint32_t part, ChainReader& input, const Work& work);
  void run(const Contents& contents) {
    if (!tasks_.empty()) run_tasks(contents);
  }
  /// Whether so much is queued that it should run before more is added.
  bool full() const { return tasks_.size() >= 4096; }
  void clear() {
    tasks_.clear();
    cost_ = 0;
    copied_ = 0;
  }

 private:
  struct Task {
    uint32_t part;
    ChainReader input;
    StoredBlock block;
    Work work;
  };

  void run_tasks(const Contents& contents);
  static void read_block(const Contents& contents, Task& task, Caching caching);

  std::vector<Task> tasks_;
  uint64_t cost_ = 0;  // In bytes of plain copying.
  uint64_t copied_ = 0;
};

}  // namespace tensorwire
