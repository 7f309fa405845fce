#include "core/envelope/part_reader.h"

#include "core/checksum.h"
#include "core/overwrite.h"
#include "core/threads.h"

namespace tensorwire {
namespace {

constexpr size_t kTurnBytes = size_t{64} << 10;
constexpr uint64_t kFilterCost = 8;

void require_sum(uint32_t computed, const StoredBlock& block) {
  if (computed != block.sum) fail(ErrorCode::checksum_mismatch, "its checksum does not match");
}

Buffer range_of(const Array& array, const StoredBlock& block) {
  return Packed(array).range(block.raw_offset, block.raw_offset + block.raw_size);
}

void update(const Array& target, const StoredBlock& block, const BlockDecoder& decoder,
            const Buffer& base) {
  if (target.is_row_major()) {
    std::byte* to = static_cast<std::byte*>(const_cast<void*>(target.data)) + block.raw_offset;
    if (to != base.data()) return decoder.decode(to, base.data());
    if (decoder.patch(to)) return;
  }
  const Buffer values = Buffer::allocate(block.raw_size);
  decoder.decode(values.mutable_data(), base.data());
  write_changes(target, block.raw_offset, range_of(target, block).data(), values.bytes());
}

}  // namespace

void PartReader::read_block(const Contents& contents, Task& task, Caching caching) {
  const uint32_t part = task.part;
  ChainReader& input = task.input;
  const StoredBlock& block = task.block;
  const Work& work = task.work;
  const bool summed = contents.stored[part].summed() && !work.verified;
  std::byte* to = work.to == nullptr ? nullptr : work.to + block.raw_offset;
  if (contents.description.parts[part].chain == 0) {
    uint32_t sum = 0;
    input.for_each_piece(block.offset, block.raw_size, [&](std::span<const std::byte> piece) {
      if (to == nullptr) {
        sum = crc32c(piece.data(), piece.size(), sum);
        return;
      }
      if (summed) {
        sum = copy_and_sum(to, piece.data(), piece.size(), caching, sum);
      } else {
        copy_block(to, piece.data(), piece.size(), caching);
      }
      to += piece.size();
    });
    if (summed) require_sum(sum, block);
    return;
  }
  const Buffer stored = input.view(block.offset, block.header.stored_size);
  if (summed && work.target == nullptr) require_sum(block_sum(block.header, stored.bytes()), block);
  if (!work.writes() && !work.rehearse) return;
  const BlockDecoder decoder(work.filters, work.dtype, block.header.skipped, stored.bytes(),
                             block.raw_size);
  const Buffer base =
      work.base != nullptr && decoder.uses_base() ? range_of(*work.base, block) : Buffer();
  if (work.rehearse) {
    decoder.check(base.data());
  } else if (work.target != nullptr) {
    update(*work.target, block, decoder, base);
  } else {
    decoder.decode(to, base.data());
  }
}

void PartReader::add(const Contents& contents, uint32_t part, ChainReader& input,
                     const Work& work) {
  if (!work.writes() && !work.rehearse && !contents.stored[part].summed()) return;
  const PartRecord& record = contents.description.parts[part];
  const uint64_t cost = record.chain != 0 ? record.size * kFilterCost : record.size;
  if (contents.stored[part].size != 0) input.piece(contents.stored[part].offset);
  contents.for_each_block(part, input, [&](const StoredBlock& block) {
    if (block.header.stored_size != 0) input.piece(block.offset);
    tasks_.push_back({part, input, block, work});
  });
  cost_ += cost;
  if (work.to != nullptr) copied_ += record.size;
}

void PartReader::run_tasks(const Contents& contents) {
  const Caching caching = caching_for(copied_);
  // Tiny blocks go several to a thread's turn, so that claiming one does not cost more than it.
  const size_t group = std::max<size_t>(kTurnBytes * tasks_.size() / (cost_ + 1), 1);
  parallel_for(
      divide_up(tasks_.size(), group),
      [&](size_t turn) {
        const std::span<Task> rest = std::span(tasks_).subspan(turn * group);
        for (Task& task : rest.first(std::min(group, rest.size()))) {
          try {
            read_block(contents, task, caching);
          } catch (const Error& error) {
            throw error.within(fmt::format("{}: the block of {} bytes at byte {}",
                                           contents.describe(task.part),
                                           task.block.header.stored_size, task.block.offset));
          }
        }
      },
      cost_ >= kParallelBytes);
  clear();
}

}  // namespace tensorwire
