#include "core/envelope/part_writer.h"

#include <tensorwire/settings.h>

#include <algorithm>

#include "core/threads.h"

namespace tensorwire {

bool PartWriter::write_blocks(std::span<const PendingPart> parts, bool summed, Output& out,
                              uint64_t pause) {
  const Packed& source = parts[0].source;
  while (written_ < source.size()) {
    if (out.position() >= pause) return false;
    if (parts[0].filters != nullptr) {
      write_filtered_block(parts, summed, out);
      continue;
    }
    size_t size = source.size() - written_;
    if (const uint64_t room = pause - out.position(); size > room) {
      const size_t block = block_size(source.width());
      size = std::min(size, divide_up(room, block) * block);
    }
    out.append(source, written_, written_ + size, summed);
    written_ += size;
  }
  written_ = 0;
  return true;
}

void PartWriter::write_filtered_block(std::span<const PendingPart> parts, bool summed,
                                      Output& out) {
  if (next_ready_ == ready_.size()) {
    out.flush();  // So that the last batch's memory is free for this one.
    filter_batch(parts, summed);
  }
  Ready& ready = ready_[next_ready_++];
  out.store(ready.block.header);
  out.append(std::move(ready.block.bytes));
  if (summed) out.store(ready.sum);
  written_ = ready.end;
}

void PartWriter::filter_batch(std::span<const PendingPart> parts, bool summed) {
  // Enough blocks that threads seldom wait for the last one.
  const size_t batch = std::min<size_t>(thread_count(), 8) * Output::kBatchBytes;
  constexpr size_t kMostBlocks = 4096;
  ready_.clear();
  next_ready_ = 0;
  size_t bytes = 0;
  size_t begin = written_;
  while (!parts.empty() && bytes < batch && ready_.size() < kMostBlocks) {
    const Packed& source = parts[0].source;
    if (parts[0].filters == nullptr || begin == source.size()) {
      parts = parts.subspan(1);
      begin = 0;
      continue;
    }
    const size_t end = std::min(begin + block_size(source.width()), source.size());
    ready_.push_back({parts.data(), begin, end, {}, 0});
    bytes += end - begin;
    begin = end;
  }
  parallel_for(
      ready_.size(),
      [&](size_t index) {
        auto& [part, first, end, block, sum] = ready_[index];
        const Buffer base =
            part->base ? Packed(part->base.arrays()[0]).range(first, end) : Buffer();
        block =
            apply_filters(*part->filters, part->dtype, part->source.range(first, end), base.data());
        if (summed) sum = block_sum(block.header, block.bytes.bytes());
      },
      bytes >= kParallelBytes / 8);
}

}  // namespace tensorwire
