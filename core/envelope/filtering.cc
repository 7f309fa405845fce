#include "core/envelope/filtering.h"

#include "core/checksum.h"
#include "core/envelope/plugin_error.h"

namespace tensorwire {
namespace {

// Only the first filter that is applied sees elements, and the base.
tw_block describe(const Filter& filter, uint32_t version, bool first, DType dtype,
                  std::span<const std::byte> input, std::span<std::byte> output,
                  std::span<const std::byte> base) {
  if (!first || !filter.has(TW_FILTER_USES_BASE) || base.data() == nullptr) base = {};
  return {sizeof(tw_block), version,      (first ? dtype : DType::uint8).abi(),
          input.data(),     input.size(), output.data(),
          output.size(),    base.data(),  base.size()};
}

constexpr uint64_t kNotReported = UINT64_MAX;

// The output may be recycled memory, which a filter that overstates its work would pass on.
void prepare_output(const Filter& filter, const tw_block& block) {
  if (!filter.has(TW_FILTER_FILLS_OUTPUT)) std::memset(block.output, 0, block.output_capacity);
}

void check_written(const Filter& filter, const tw_block& block, uint64_t written) {
  if (written == kNotReported) {
    fail(ErrorCode::plugin, "filter {} did not say how many bytes it wrote", quote(filter.name));
  }
  if (written > block.output_capacity ||
      (filter.has(TW_FILTER_REARRANGES) && written != block.input_size)) {
    fail(ErrorCode::plugin, "filter {} claims to have turned {} bytes into {}, with room for {}",
         quote(filter.name), block.input_size, written, block.output_capacity);
  }
}

std::span<const std::byte> base_span(const std::byte* base, size_t size) {
  return {base, base == nullptr ? 0 : size};
}

template <class Entry, class... Results>
void call(const Filter& filter, Entry entry, const tw_block& block, Results... results) {
  PluginError error;
  const tw_status status = entry(filter.self.get(), &block, results..., &error);
  if (status != TW_OK) error.raise(status, "filter", filter.name);
}

size_t undo(const Filter& filter, const tw_block& block) {
  uint64_t written = kNotReported;
  prepare_output(filter, block);
  call(filter, filter.abi.decode, block, &written);
  check_written(filter, block, written);
  return written;
}

void require_size(size_t size, size_t raw_size) {
  if (size != raw_size) fail(ErrorCode::bad_data, "it decodes to {} bytes, not {}", size, raw_size);
}

}  // namespace

FilteredBlock apply_filters(const FilterChain& chain, DType dtype, const Buffer& raw,
                            const std::byte* base) {
  const uint32_t all = (1U << chain.size()) - 1;
  const size_t capacity = raw.size() + (raw.size() / 64) + 1024;
  uint32_t skipped = all;
  Buffer current = raw;
  for (size_t index = 0; index < chain.size(); ++index) {
    const Filter& filter = *chain[index];
    const Buffer room = Buffer::allocate(capacity);
    const tw_block block =
        describe(filter, filter.abi.version, skipped == all, dtype, current.bytes(),
                 {room.mutable_data(), capacity}, base_span(base, raw.size()));
    uint64_t written = kNotReported;
    prepare_output(filter, block);
    PluginError error;
    const tw_status status = filter.abi.encode(filter.self.get(), &block, &written, &error);
    if (status == TW_SKIP) continue;
    if (status != TW_OK) error.raise(status, "filter", filter.name);
    check_written(filter, block, written);
    if (written >= current.size() && !filter.has(TW_FILTER_REARRANGES)) continue;
    current = room.slice(0, written);
    skipped &= ~(1U << index);
  }
  if (current.size() == raw.size()) return {{static_cast<uint32_t>(raw.size()), all}, raw};
  // A chain of output may be kept for long, and should not hold much more than its size.
  if (current.size() < capacity / 2) current = Buffer::copy(current.bytes());
  return {{static_cast<uint32_t>(current.size()), skipped}, std::move(current)};
}

BlockDecoder::BlockDecoder(std::span<const VersionedFilter> chain, DType dtype, uint32_t skipped,
                           std::span<const std::byte> stored, size_t raw_size)
    : dtype_(dtype), raw_size_(raw_size), input_(stored) {
  const uint32_t all = (1U << chain.size()) - 1;
  if (skipped > all) fail(ErrorCode::bad_data, "it skips a filter that its chain does not have");
  if (skipped == all) {
    require_size(stored.size(), raw_size);
    return;
  }
  const auto first = static_cast<size_t>(std::countr_one(skipped));
  first_ = &chain[first];
  for (size_t index = chain.size(); --index > first;) {
    if ((skipped >> index & 1U) != 0) continue;
    const auto& [filter, version] = chain[index];
    const Buffer room = Buffer::allocate(raw_size);
    held_ = room.slice(0, undo(*filter, describe(*filter, version, false, dtype, input_,
                                                 {room.mutable_data(), raw_size}, {})));
    input_ = held_.bytes();
  }
}

void BlockDecoder::decode(std::byte* raw, const std::byte* base) const {
  if (first_ == nullptr) {
    std::memcpy(raw, input_.data(), raw_size_);
    return;
  }
  const auto& [filter, version] = *first_;
  const size_t size = undo(*filter, describe(*filter, version, true, dtype_, input_,
                                             {raw, raw_size_}, base_span(base, raw_size_)));
  naming("filter", filter->name, [&] { require_size(size, raw_size_); });
}

bool BlockDecoder::patches(const std::byte* base) const {
  return base != nullptr && uses_base() && first_->filter->abi.check != nullptr &&
         first_->filter->abi.patch != nullptr;
}

void BlockDecoder::check(const std::byte* base) const {
  if (patches(base)) {
    const auto& [filter, version] = *first_;
    call(*filter, filter->abi.check,
         describe(*filter, version, true, dtype_, input_, {}, {base, raw_size_}));
  } else if (first_ != nullptr) {
    decode(Buffer::allocate(raw_size_).mutable_data(), base);
  }
}

bool BlockDecoder::patch(std::byte* base) const {
  if (!patches(base)) return false;
  const auto& [filter, version] = *first_;
  call(*filter, filter->abi.patch,
       describe(*filter, version, true, dtype_, input_, {base, raw_size_}, {base, raw_size_}));
  return true;
}

uint32_t block_sum(const BlockHeader& header, std::span<const std::byte> stored) {
  return crc32c(stored.data(), stored.size(), crc32c(&header, sizeof header));
}

}  // namespace tensorwire
