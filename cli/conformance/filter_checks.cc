#include <algorithm>

#include "cli/conformance/checks.h"
#include "core/blocks.h"
#include "core/envelope/plugin_error.h"
#include "registry/plugin_set.h"

namespace tensorwire::conformance::on_filter {
namespace {

struct Block {
  DType dtype;
  uint32_t version;
  Buffer raw;
  Buffer base;  // Empty for none.
  Buffer stored;
};

tw_block show(const Block& block, const Buffer& from, const Buffer& to, const Buffer& base) {
  return {sizeof(tw_block),  block.version, block.dtype.abi(), from.data(), from.size(),
          to.mutable_data(), to.size(),     base.data(),       base.size()};
}

// Calls `encode` or `decode` with all memory from `placement`. Nothing if the block is skipped.
std::optional<Buffer> call(const Filter& filter, decltype(tw_filter::encode) function,
                           const Block& block, const Buffer& input, size_t capacity,
                           const Placement& placement) {
  const Buffer from = place(input.bytes(), placement);
  const Buffer base = block.base.empty() ? Buffer() : place(block.base.bytes(), placement);
  const Buffer to = placement(capacity, 1);
  const tw_block shown = show(block, from, to, base);
  uint64_t written = 0;
  PluginError error;
  const tw_status status = function(filter.self.get(), &shown, &written, &error);
  if (status == TW_SKIP) return std::nullopt;
  if (status != TW_OK) error.raise(status, "filter", filter.name);
  expect(written <= capacity, "it reports more bytes than there was room for");
  return to.slice(0, written);
}

// Nothing if the host would not keep the result.
std::optional<Buffer> encode(const Trial& trial, const Block& block,
                             const Placement& placement = amid(0)) {
  const Filter& filter = *trial.registry.catalog().route("", Tensor::scalar(0)).filters->front();
  const size_t size = block.raw.size();
  const size_t least_room = size + (size / 64) + 1024;
  std::optional<Buffer> stored =
      call(filter, filter.abi.encode, block, block.raw, least_room, placement);
  if (!stored) return std::nullopt;
  if (!filter.has(TW_FILTER_REARRANGES)) return stored->size() < size ? stored : std::nullopt;
  expect(stored->size() == size, "it claims TW_FILTER_REARRANGES, and changed the size");
  return stored;
}

Buffer decode(const Trial& trial, const Block& block, size_t capacity,
              const Placement& placement = amid(0)) {
  const std::optional<Buffer> raw =
      call(*trial.filter, trial.filter->abi.decode, block, block.stored, capacity, placement);
  if (!raw) fail(ErrorCode::plugin, "decode returned TW_SKIP");
  return *raw;
}

void expect_restored(const Trial& trial, const Block& block, size_t capacity,
                     const Placement& placement = amid(0)) {
  expect(decode(trial, block, capacity, placement).text() == block.raw.text(),
         "it came back changed");
}

// Nothing if the filter refuses it, or the host would for its size.
std::optional<Buffer> decode_damaged(const Trial& trial, const Block& block,
                                     const Placement& placement = before_guard) {
  const auto raw =
      unless_refused([&] { return decode(trial, block, block.raw.size(), placement); });
  return raw && raw->size() == block.raw.size() ? raw : std::nullopt;
}

// The base after `check` and `patch`; nothing if `check` refuses the block.
std::optional<Buffer> patched(const Trial& trial, const Block& block) {
  const Filter& filter = *trial.filter;
  const Buffer from = place(block.stored.bytes(), before_guard);
  Buffer base = place(block.base.bytes(), before_guard);
  PluginError error;
  const tw_block without_output = show(block, from, {}, base);
  const tw_status status = filter.abi.check(filter.self.get(), &without_output, &error);
  expect(base.text() == block.base.text(), "check changed the base");
  if (status != TW_OK) return std::nullopt;
  const tw_block in_place = show(block, from, base, base);
  expect(filter.abi.patch(filter.self.get(), &in_place, &error) == TW_OK,
         "patch failed after check had passed");
  return base;
}

enum class Position : uint8_t { first, later };

// Runs `body` on up to `count` blocks that the filter changes, and returns how many there were.
size_t try_each(Trial& trial, Position position, size_t count, const Placement& placement,
                const std::function<void(const Block&)>& body) {
  std::vector<DType> dtypes = DType::all();
  std::erase(dtypes, DType::string);
  if (position == Position::later) dtypes = {DType::uint8};
  size_t kept = 0;
  const size_t first = trial.below(dtypes.size());
  // A filter may take one dtype with one pattern of values.
  for (size_t round = 0; kept < count && round < std::max(8 * count, 64 * dtypes.size()); ++round) {
    const DType dtype = dtypes[(first + round) % dtypes.size()];
    const size_t most = block_size(dtype.width()) / dtype.width();
    const size_t length = round % 61 == 60 && round < 8 * count
                              ? most
                              : std::min(1 + trial.below(trial.below(4) == 0 ? 40 : 4000), most);
    const Tensor values = trial.samples.values(dtype, static_cast<int64_t>(length));
    const bool with_base = trial.uses_base() && position == Position::first && trial.below(8) != 0;
    Block block{dtype,
                trial.filter->abi.version,
                values.bytes(),
                with_base ? trial.samples.neighbour(values).bytes() : Buffer(),
                {}};
    trial.note(describe(values) + (with_base ? " with a base" : ""));
    const std::optional<Buffer> stored = encode(trial, block, placement);
    if (!stored) continue;
    block.stored = *stored;
    body(block);
    ++kept;
  }
  trial.note("");
  return kept;
}

void each(Trial& trial, const Placement& placement, const std::function<void(const Block&)>& body) {
  if (try_each(trial, Position::first, trial.rounds, placement, body) == 0) {
    throw NotApplicable("it changes no block");
  }
}

Block alter(Trial& trial, Block block) {
  const tw_filter& abi = trial.filter->abi;
  switch (trial.below(10)) {
    case 0:
      block.dtype = trial.random.dtype();
      block.raw = block.raw.slice(block.raw.size() % block.dtype.width());
      if (!block.base.empty()) block.base = block.base.slice(0, block.raw.size());
      break;
    case 1:
      block.base = {};
      if (abi.oldest_version != 0) {
        block.version = static_cast<uint32_t>(trial.random.number(abi.oldest_version, abi.version));
      }
      break;
    case 2:
      block.stored = trial.random.dense(DType::uint8, {trial.random.number(0, 99)}).bytes();
      break;
    default:
      block.stored = Buffer::copy(block.stored.bytes());
      trial.damage(block.stored);
  }
  return block;
}

}  // namespace

void claims(Trial& trial) {
  constexpr uint32_t kDefined = TW_FILTER_REARRANGES | TW_FILTER_USES_BASE | TW_FILTER_FILLS_OUTPUT;
  expect((trial.filter->abi.flags & ~kDefined) == 0, "it sets a flag that the ABI does not define");
  expect(try_each(trial, Position::first, trial.rounds, amid(0), [](const Block&) {}) > 0,
         "it shrank no block, so the host would never use it; a filter that keeps the size needs "
         "TW_FILTER_REARRANGES");
}

void round_trip(Trial& trial) {
  each(trial, amid(0),
       [&](const Block& block) { expect_restored(trial, block, block.raw.size()); });
}

void chained(Trial& trial) {
  const size_t kept =
      try_each(trial, Position::later, trial.rounds, amid(0), [&](const Block& block) {
        // The room is that of the unfiltered block, which the earlier filters have shrunk.
        expect_restored(trial, block,
                        std::min(block.raw.size() + trial.below(999), kMaxBlockBytes));
      });
  if (kept == 0) throw NotApplicable("it leaves the output of other filters as it is");
}

void misaligned(Trial& trial) {
  each(trial, amid(0, 1), [&](const Block& block) {
    expect_restored(trial, block, block.raw.size(), amid(0, 1 + trial.below(63)));
  });
}

void only_view(Trial& trial) {
  each(trial, amid(0), [&](const Block& block) {
    const std::optional<Buffer> again = encode(trial, block, amid(0xa5));
    expect(again && again->text() == block.stored.text(),
           "its output depends on bytes outside the block, or on what the output held before");
    expect_restored(trial, block, block.raw.size(), amid(0xa5));
  });
}

void bounds(Trial& trial) {
  each(trial, before_guard, [&](const Block& block) {
    encode(trial, block, after_guard);
    expect_restored(trial, block, block.raw.size(), before_guard);
    expect_restored(trial, block, block.raw.size(), after_guard);
    // A message may say that the block is shorter than it is.
    const size_t width = block.dtype.width();
    Block shorter = block;
    shorter.raw = block.raw.slice(0, trial.below(block.raw.size() / width) * width);
    if (!block.base.empty()) shorter.base = block.base.slice(0, shorter.raw.size());
    if (!shorter.raw.empty()) decode_damaged(trial, shorter);
  });
}

void truncated(Trial& trial) {
  each(trial, amid(0), [&](const Block& whole) {
    const size_t size = whole.stored.size();
    if (size == 0) return;
    for (const size_t kept :
         {size - 1, trial.below(size), trial.below(std::min<size_t>(size, 24)), size_t{0}}) {
      Block cut = whole;
      cut.stored = whole.stored.slice(0, kept);
      const std::optional<Buffer> raw = decode_damaged(trial, cut);
      if (!raw || raw->text() == whole.raw.text()) continue;
      // Cutting may by chance give the very encoding of another block.
      cut.raw = *raw;
      const std::optional<Buffer> again = encode(trial, cut);
      expect(again && again->text() == cut.stored.text(),
             "a truncated block was accepted, and gave other bytes");
    }
  });
}

void altered(Trial& trial) {
  each(trial, amid(0), [&](const Block& whole) {
    for (int change = 0; change < 12; ++change) {
      const Block other = alter(trial, whole);
      if (other.raw.empty()) continue;
      const std::optional<Buffer> raw = decode_damaged(trial, other);
      if (!raw) continue;
      // The host's memory is recycled, so bytes that are left unwritten would leak.
      const std::optional<Buffer> again = decode_damaged(trial, other, amid(0xa5));
      expect(again && again->text() == raw->text(),
             "it accepted an altered block, and left some of its output unwritten");
    }
  });
}

void leaks(Trial& trial) {
  std::vector<Block> blocks;
  try_each(trial, Position::first, 1 + (trial.rounds / 8), amid(0), [&](const Block& block) {
    if (block.raw.size() < kMaxBlockBytes / 8) blocks.push_back(block);
  });
  std::vector<Block> received = blocks;
  for (size_t index = 0; index < 4 * blocks.size(); ++index) {
    const Block other = alter(trial, blocks[index / 4]);
    if (!other.raw.empty()) received.push_back(other);
  }
  expect_no_leak(trial, [&] {
    configured(*trial.filter, trial.subject.choice);
    for (const Block& block : blocks) encode(trial, block);
    for (const Block& block : received) decode_damaged(trial, block, amid(0));
  });
}

void patch(Trial& trial) {
  const tw_filter& abi = trial.filter->abi;
  if (abi.check == nullptr && abi.patch == nullptr) throw NotApplicable("it has no patch");
  expect(abi.check != nullptr && abi.patch != nullptr && trial.uses_base(),
         "check and patch come as a pair, with TW_FILTER_USES_BASE");
  each(trial, amid(0), [&](const Block& whole) {
    for (int change = 0; change < 8 && !whole.base.empty(); ++change) {
      Block block = change < 2 ? whole : alter(trial, whole);
      if (change == 1) block.base = whole.raw;
      if (block.base.empty()) continue;
      const std::optional<Buffer> decoded = decode_damaged(trial, block);
      const std::optional<Buffer> result = patched(trial, block);
      expect(decoded.has_value() == result.has_value(), "check and decode accept other blocks");
      expect(!result || result->text() == decoded->text(), "patch and decode give other bytes");
    }
  });
}

}  // namespace tensorwire::conformance::on_filter
