#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "core/fail.h"

namespace tensorwire::transport {

/// The memory that several receivers may hold for unfinished messages.
struct SharedBudget {
  std::atomic<uint64_t> limit;
  std::atomic<uint64_t> spent = 0;
  /// Resident memory that waits for bytes which peers have only announced. It is counted apart, so
  /// that silent peers cannot have others refused.
  std::atomic<uint64_t> advanced = 0;
};

/// One message's part of a budget. With no budget, everything is granted.
class BudgetShare {
 public:
  explicit BudgetShare(std::shared_ptr<SharedBudget> budget) : budget_(std::move(budget)) {}
  BudgetShare(const BudgetShare&) = delete;
  BudgetShare& operator=(const BudgetShare&) = delete;
  ~BudgetShare() { release(); }

  void charge(uint64_t bytes) {
    if (!budget_) return;
    const uint64_t limit = budget_->limit;
    if (!try_add(budget_->spent, bytes, limit)) {
      fail(ErrorCode::limit_exceeded,
           "the unfinished messages would together pass max_shared_allocation of {}", limit);
    }
    charged_ += bytes;
  }

  /// False if the advances of all shares would pass a quarter of the limit.
  bool try_advance(uint64_t bytes) {
    if (!budget_) return true;
    if (!try_add(budget_->advanced, bytes, budget_->limit / 4)) return false;
    advanced_ += bytes;
    return true;
  }
  void repay_advance() {
    if (advanced_ != 0) budget_->advanced -= std::exchange(advanced_, 0);
  }

  void release() {
    repay_advance();
    if (charged_ != 0) budget_->spent -= std::exchange(charged_, 0);
  }

 private:
  static bool try_add(std::atomic<uint64_t>& total, uint64_t bytes, uint64_t limit) {
    for (uint64_t before = total; bytes <= limit && before <= limit - bytes;) {
      if (total.compare_exchange_weak(before, before + bytes)) return true;
    }
    return false;
  }

  std::shared_ptr<SharedBudget> budget_;
  uint64_t charged_ = 0;
  uint64_t advanced_ = 0;
};

}  // namespace tensorwire::transport
