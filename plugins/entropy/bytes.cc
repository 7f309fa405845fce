#include "plugins/entropy/bytes.h"

#include <algorithm>
#include <numeric>

#include "plugins/entropy/bitmap.h"
#include "plugins/entropy/huffman.h"

namespace tensorwire::entropy {
namespace {

// A table's method is `constant` plus the number of its bitmaps.
enum class Method : uint8_t { stored, split, constant };

constexpr size_t kMaxDepth = 16;
// The deepest run that may start a Huffman tree: below its leaves lie their bitmaps.
constexpr size_t kDeepestCode = kMaxDepth - kMaxCodeBits - 1;
// Below this, no method but `constant` can repay its header.
constexpr size_t kFewBytes = 32;
// Counting every byte would take as long as coding it. A glance shows whether there is anything to
// gain, and a code made from the largest sample is within about 0.03 bits a byte of the best.
constexpr size_t kGlanceBytes = 1024;
constexpr size_t kSampleBytes = 8192;

// Counts about `wanted` bytes, spread evenly. The step is odd, so as not to keep to a few columns
// of a matrix.
Histogram sample(Bytes bytes, size_t wanted) {
  constexpr size_t kWays = 4;  // Equal neighbours would otherwise wait for each other's counter.
  std::array<Histogram, kWays> counts{};
  const size_t step = bytes.size() <= wanted ? kWays : (bytes.size() / (wanted / kWays)) | 1;
  size_t at = 0;
  for (; at + kWays <= bytes.size(); at += step) {
    for (size_t way = 0; way < kWays; ++way) ++counts[way][bytes[at + way]];
  }
  for (; at < bytes.size(); ++at) ++counts[0][bytes[at]];
  for (size_t way = 1; way < kWays; ++way) {
    for (size_t byte = 0; byte < counts[0].size(); ++byte) counts[0][byte] += counts[way][byte];
  }
  return counts[0];
}

// Whether two bytes are equal less than 1 time in 210. Their entropy is then over 7.7 bits.
bool looks_random(const Histogram& counts, uint64_t total) {
  const uint64_t squares = std::inner_product(counts.begin(), counts.end(), counts.begin(), 0U);
  return (squares - total) * 210 < total * (total - 1);
}

// The working memory of a run at one depth.
struct Level {
  std::array<Scratch, kernels::kMostTableBits> bitmaps;
  Scratch parts;
};

Level& level_at(size_t depth) {
  thread_local std::array<Level, kMaxDepth + 1> levels;
  return levels[depth];
}

// Room for the two runs that a bitmap parts a run into.
struct Parts {
  Parts(const Bitmap& bitmap, Scratch& scratch)
      : unmarked(scratch.get(bitmap.size() + (2 * kernels::kPartSlack)),
                 bitmap.size() - bitmap.marks()),
        marked(unmarked.data() + unmarked.size() + kernels::kPartSlack, bitmap.marks()) {}

  std::span<uint8_t> unmarked;
  std::span<uint8_t> marked;
};

Parts part(Bytes bytes, const Bitmap& bitmap, size_t depth, Writer& out) {
  const Parts parts(bitmap, level_at(depth).parts);
  kernels::part(bytes.data(), bytes.size(), bitmap.words(), parts.unmarked.data(),
                parts.marked.data(), out.ahead);
  return parts;
}

void put_stored(Bytes bytes, Writer& out) {
  out.put(Method::stored);
  std::copy_n(bytes.data(), bytes.size(), out.take(bytes.size()));
}

void put_constant(uint8_t byte, Writer& out) {
  out.put(Method::constant);
  out.put(byte);
}

// Writes a run with a Huffman code. Its functions return false rather than pass `end` bytes.
class TreeWriter {
 public:
  TreeWriter(Writer& out, size_t end) : out_(out), end_(end) {}

  // `leaves` are those of the subtree whose root is `height` below the code's.
  bool put(Bytes bytes, std::span<const Leaf> leaves, size_t height, size_t depth) {
    // No subtree repays its header on so few.
    constexpr size_t kFewToCode = 8;
    if (bytes.size() < kFewToCode || (leaves.size() == 1 && leaves[0].is_escape)) {
      return store(bytes);
    }
    if (leaves.size() == 1) return put_table(bytes, leaves[0], depth);

    size_t half = 0;
    for (size_t share = size_t{1} << (kMaxCodeBits - height - 1); share > 0; ++half) {
      share -= size_t{1} << (kMaxCodeBits - leaves[half].depth);
    }
    Bitmap bitmap(bytes.size(), level_at(depth).bitmaps[0]);
    bitmap.mark_members(bytes.data(), second_of(leaves.first(half), leaves.subspan(half)),
                        out_.ahead);
    // Most often the side that is empty is the escape.
    if (bitmap.marks() == 0) return put(bytes, leaves.first(half), height + 1, depth);
    if (bitmap.marks() == bytes.size()) return put(bytes, leaves.subspan(half), height + 1, depth);
    if (!fits(1)) return false;
    out_.put(Method::split);
    if (!store(bitmap.bytes())) return false;
    const Parts parts = part(bytes, bitmap, depth, out_);
    return put(parts.unmarked, leaves.first(half), height + 1, depth + 1) &&
           put(parts.marked, leaves.subspan(half), height + 1, depth + 1);
  }

 private:
  // A set that has the symbols of `second`, and none of `first`.
  static kernels::ByteSet second_of(std::span<const Leaf> first, std::span<const Leaf> second) {
    const bool escapes = std::ranges::any_of(second, &Leaf::is_escape);
    kernels::ByteSet set;
    for (const Leaf& leaf : escapes ? first : second) {
      for (size_t index = 0; index < size_t{1} << leaf.bits; ++index) set.add(leaf.symbols[index]);
    }
    if (escapes) set.invert();
    return set;
  }

  bool put_table(Bytes bytes, const Leaf& leaf, size_t depth) {
    const size_t count = size_t{1} << leaf.bits;
    if (!fits(1 + count)) return false;
    out_.put(static_cast<uint8_t>(static_cast<size_t>(Method::constant) + leaf.bits));
    std::copy_n(leaf.symbols.begin(), count, out_.take(count));
    for (size_t bit = 0; bit < leaf.bits; ++bit) {
      kernels::ByteSet set;
      for (size_t index = 0; index < count; ++index) {
        if ((index >> bit & 1) != 0) set.add(leaf.symbols[index]);
      }
      Bitmap bitmap(bytes.size(), level_at(depth).bitmaps[0]);
      bitmap.mark_members(bytes.data(), set, out_.ahead);
      if (!store(bitmap.bytes())) return false;
    }
    return true;
  }

  bool store(Bytes bytes) {
    if (!fits(1 + bytes.size())) return false;
    put_stored(bytes, out_);
    return true;
  }

  bool fits(size_t size) const { return out_.size() + size <= end_; }

  Writer& out_;
  size_t end_;
};

// A Huffman code spends a bit even on a byte that is nearly certain, so here that bit is coded too.
void put_uncommon(Bytes bytes, uint8_t common, const Bitmap& uncommon, size_t depth, Writer& out) {
  out.put(Method::split);
  uncommon.encode(out, depth + 1);
  put_constant(common, out);
  encode_bytes(part(bytes, uncommon, depth, out).marked, out, depth + 1);
}

// False if they are best stored.
bool shrink(Bytes bytes, size_t depth, Writer& out) {
  if (bytes.size() < 2) return false;
  Histogram counts = sample(bytes, kGlanceBytes);
  const uint64_t total = std::accumulate(counts.begin(), counts.end(), 0U);
  const uint32_t most = std::ranges::max(counts);
  if (5 * uint64_t{most} >= 4 * total) {
    const auto common = static_cast<uint8_t>(std::ranges::find(counts, most) - counts.begin());
    Bitmap uncommon(bytes.size(), level_at(depth).bitmaps[0]);
    uncommon.mark_other_than(bytes.data(), 1, common);
    if (uncommon.marks() == 0) {
      put_constant(common, out);
      return true;
    }
    if (depth < kDeepestCode && bytes.size() >= kFewBytes && uncommon.marks() <= bytes.size() / 4) {
      put_uncommon(bytes, common, uncommon, depth, out);
      return true;
    }
  }
  if (bytes.size() < kFewBytes || looks_random(counts, total)) return false;
  if (bytes.size() > kGlanceBytes) {
    counts = sample(bytes, std::clamp(bytes.size() / 8, 2 * kGlanceBytes, kSampleBytes));
  }
  const Code code = make_code(counts);
  const uint64_t counted = std::accumulate(counts.begin(), counts.end(), 0U);
  const size_t start = out.size();
  const size_t room = bytes.size() - (bytes.size() / 32);
  if (code.cost * bytes.size() / counted / 8 < room &&
      TreeWriter(out, start + room).put(bytes, code.leaves, 0, depth)) {
    return true;
  }
  out.rewind(start);
  return false;
}

void decode_split(Reader& in, std::span<uint8_t> room, size_t depth) {
  Level& level = level_at(depth);
  Bitmap bitmap(room.size(), level.bitmaps[0]);
  bitmap.decode(in, depth + 1);
  const Parts parts(bitmap, level.parts);
  decode_bytes_into(in, parts.unmarked, depth + 1);
  decode_bytes_into(in, parts.marked, depth + 1);
  kernels::weave(parts.unmarked.data(), parts.marked.data(), bitmap.words(), room.size(),
                 room.data(), in.ahead);
}

void decode_table(Reader& in, size_t bits, std::span<uint8_t> room, size_t depth) {
  sdk::require(bits <= kernels::kMostTableBits, "bytes are coded by an unknown method");
  kernels::Table table{{}, {}, bits};
  std::ranges::copy(in.take(size_t{1} << bits), table.symbols.begin());
  for (size_t bit = 0; bit < bits; ++bit) {
    Bitmap bitmap(room.size(), level_at(depth).bitmaps[bit]);
    bitmap.decode(in, depth + 1);
    table.bitmaps[bit] = bitmap.words();
  }
  kernels::look_up(table, room.size(), room.data(), in.ahead);
}

}  // namespace

void encode_bytes(Bytes bytes, Writer& out, size_t depth) {
  if (!shrink(bytes, depth, out)) put_stored(bytes, out);
}

const uint8_t* decode_bytes(Reader& in, std::span<uint8_t> room, size_t depth) {
  sdk::require(depth <= kMaxDepth, "bytes are nested too deeply");
  const auto method = in.get<Method>();
  if (method == Method::stored) return in.take(room.size()).data();
  if (method == Method::split) {
    decode_split(in, room, depth);
  } else {
    decode_table(in, static_cast<size_t>(method) - static_cast<size_t>(Method::constant), room,
                 depth);
  }
  return room.data();
}

void decode_bytes_into(Reader& in, std::span<uint8_t> room, size_t depth) {
  const uint8_t* bytes = decode_bytes(in, room, depth);
  if (bytes != room.data()) std::copy_n(bytes, room.size(), room.data());
}

}  // namespace tensorwire::entropy
