#include "core/output.h"

#include <algorithm>

#include "core/blocks.h"
#include "core/checksum.h"
#include "core/threads.h"

namespace tensorwire {
namespace {

// Smaller copies are done at once, while queueing them would cost as much.
constexpr size_t kQueuedBytes = size_t{16} << 10;

}  // namespace

void Output::seal() {
  const auto size = static_cast<size_t>(next_ - begin_);
  if (size == 0) return;
  chain_.append(block_.slice(static_cast<size_t>(begin_ - block_.data()), size));
  sealed_ += size;
  begin_ = next_;
}

void Output::grow(size_t size) {
  if (fixed_) {
    fail(ErrorCode::invalid_argument, "the message does not fit in the {} bytes that were given",
         end_ - begin_);
  }
  seal();
  constexpr size_t kFirstBlock = 896;  // Within malloc's per-thread cache.
  constexpr size_t kLargestBlock = size_t{256} << 10;
  const size_t lead = sealed_ % Buffer::kAlignment;
  block_ = Buffer::allocate(
      std::max(checked_add(size, lead), std::clamp(4 * block_.size(), kFirstBlock, kLargestBlock)));
  begin_ = next_ = block_.mutable_data() + lead;
  end_ = block_.mutable_data() + block_.size();
}

void Output::refer(Buffer bytes) {
  seal();
  sealed_ += bytes.size();
  const size_t lead = bytes.size() % Buffer::kAlignment;
  begin_ = next_ += std::min(lead, static_cast<size_t>(end_ - next_));
  chain_.append(std::move(bytes));
}

void Output::queue(const std::byte* from, std::byte* to, size_t size, size_t width, bool summed) {
  if (to == nullptr && !summed) return;
  if (size < kQueuedBytes) {
    if (to != nullptr) std::memcpy(to, from, size);
    if (summed) sums_.push_back(crc32c(from, size));
    return;
  }
  const size_t step = summed ? block_size(width) : kCopyTaskBytes;
  for (size_t done = 0; done < size; done += step) {
    tasks_.push_back({from + done, to == nullptr ? nullptr : to + done, std::min(step, size - done),
                      summed ? sums_.size() : kNoSum});
    if (summed) sums_.push_back(0);
  }
  task_bytes_ += size;
}

void Output::append_batch(const Packed& source, size_t begin, size_t end, bool summed) {
  const size_t size = end - begin;
  if (source.strided()) {
    std::byte* to = claim(size);
    source.copy(begin, end, to);
    queue(to, nullptr, size, source.width(), summed);
  } else if (fixed_ || size < kSharedBytes) {
    if (size >= kQueuedBytes) sources_.push_back(source.bytes());
    queue(source.bytes().data() + begin, claim(size), size, source.width(), summed);
  } else {
    refer(source.range(begin, end));
    queue(source.bytes().data() + begin, nullptr, size, source.width(), summed);
  }
}

void Output::append_batches(const Packed& source, size_t begin, size_t end, bool summed) {
  if (begin == end) return;
  if (!drain_) {
    append_batch(source, begin, end, summed);
    return;
  }
  const size_t batch = kBatchBytes / kMaxBlockBytes * block_size(source.width());
  for (; begin < end; begin += batch) {
    append_batch(source, begin, std::min(begin + batch, end), summed);
    if (chain_.size() >= kBatchBytes / 2) flush();
  }
}

void Output::append_sums() {
  const size_t count = sums_.size() - appended_sums_;
  if (tasks_.empty()) {
    write(sums_.data() + appended_sums_, count * sizeof(uint32_t));
    sums_.resize(appended_sums_);
  } else if (count != 0) {
    sums_copies_.push_back({claim(count * sizeof(uint32_t)), appended_sums_, count});
    appended_sums_ += count;
  }
}

void Output::run_tasks() {
  if (tasks_.empty()) return;
  const Caching caching = caching_for(task_bytes_);
  parallel_for(
      tasks_.size(),
      [&](size_t index) {
        const auto [from, to, size, sum] = tasks_[index];
        if (sum == kNoSum) {
          copy_block(to, from, size, caching);
        } else {
          sums_[sum] = to == nullptr ? crc32c(from, size) : copy_and_sum(to, from, size, caching);
        }
      },
      task_bytes_ >= kParallelBytes);
  for (const auto& [to, first, count] : sums_copies_) {
    std::memcpy(to, &sums_[first], count * sizeof(uint32_t));
  }
  sums_.erase(sums_.begin(), sums_.begin() + static_cast<ptrdiff_t>(appended_sums_));
  appended_sums_ = 0;
  sums_copies_.clear();
  tasks_.clear();
  sources_.clear();
  task_bytes_ = 0;
}

void Output::flush() {
  run_tasks();
  if (drain_) drain_(take());
}

BufferChain Output::take() {
  run_tasks();
  seal();
  return std::move(chain_);
}

}  // namespace tensorwire
