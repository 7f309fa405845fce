// The values of a block that differ from the base's. A block is a checksum of the base, a bitmap,
// and the marked values or their differences: see docs/encodings.md.
#include <isa-l/crc64.h>
#include <tensorwire/sdk.h>

#include <algorithm>
#include <bit>

#include "plugins/entropy/bitmap.h"
#include "plugins/entropy/values.h"

namespace {

namespace sdk = tensorwire::sdk;
using namespace tensorwire::entropy;

enum class Form : uint8_t { unchanged, values, differences };

// The base is summed a piece at a time, while other work has that piece in cache. With pieces this
// small, the fetches for a later one are still under way during that work.
constexpr size_t kPieceBytes = 2048;

// Fetches the piece that comes a few after the one at `offset` of both blocks.
Lookahead later_piece(const uint8_t* first, const uint8_t* second, size_t offset) {
  return {first, second, offset + (5 * kPieceBytes), kPieceBytes};
}

uint64_t extend_sum(uint64_t sum, Bytes bytes) {
  return crc64_ecma_refl(sum, bytes.data(), bytes.size());
}

// A small step in either direction becomes a small number: 0, -1, 1, -2 become 0, 1, 2, 3.
template <class T>
T difference(T value, T base) {
  const auto step = static_cast<T>(value - base);
  return static_cast<T>((step << 1) ^ -(step >> (8 * sizeof(T) - 1)));
}

template <class T>
T add_difference(T base, T difference) {
  return static_cast<T>(base + ((difference >> 1) ^ -(difference & 1)));
}

// Whether differences are shorter than the values, of which exponents usually lose a few bits.
template <class T>
bool are_short(const uint8_t* differences, size_t count) {
  constexpr size_t kGlance = 256;
  constexpr size_t kBits = 8 * sizeof(T);
  size_t seen = 0;
  size_t bits = 0;
  for (size_t index = 0; index < count; index += (count / kGlance) | 1, ++seen) {
    bits += static_cast<size_t>(std::bit_width(load<T>(differences + (index * sizeof(T)))));
  }
  return bits < seen * (kBits - std::min<size_t>(6, kBits * 5 / 16));
}

template <class T>
std::optional<size_t> encode_as(Bytes input, Bytes base, std::optional<Layout> floats, Writer out) {
  thread_local Scratch scratch[3];
  Bitmap changed(input.size() / sizeof(T), scratch[0]);
  uint8_t* values = scratch[1].get(input.size());
  uint8_t* differences = scratch[2].get(input.size());
  constexpr size_t kPiece = kPieceBytes / sizeof(T);
  uint64_t sum = 0;
  for (size_t begin = 0; begin < changed.size(); begin += kPiece) {
    const size_t end = std::min(begin + kPiece, changed.size());
    const size_t done = changed.marks() * sizeof(T);
    Lookahead next = later_piece(input.data(), base.data(), begin * sizeof(T));
    changed.mark_changed(input.data(), base.data(), sizeof(T), begin, end, next);
    changed.for_each(begin, end, next, [=, at = done](size_t index) mutable {
      const T value = load<T>(input.data() + (index * sizeof(T)));
      store(values + at, value);
      store(differences + at, difference(value, load<T>(base.data() + (index * sizeof(T)))));
      at += sizeof(T);
    });
    sum = extend_sum(sum, base.subspan(begin * sizeof(T), (end - begin) * sizeof(T)));
  }

  out.put(sum);
  if (changed.marks() == 0) {
    out.put(Form::unchanged);
    return out.size();
  }
  const bool relative = are_short<T>(differences, changed.marks());
  // The base is no help here, and a general compressor may do better on the bytes as they are.
  if (!relative && !floats && changed.marks() > changed.size() - (changed.size() / 8)) {
    return std::nullopt;
  }
  const Layout layout = floats && !relative ? *floats : Layout{sizeof(T), 0};
  out.put(relative ? Form::differences : Form::values);
  layout.encode(out);
  changed.encode(out);
  const size_t size = changed.marks() * sizeof(T);
  if (out.room() < size + kMostGrowth) return std::nullopt;
  encode_values({relative ? differences : values, size}, layout, out);
  return out.size();
}

// A block, parsed and checked against everything but the base's content.
class Changes {
 public:
  explicit Changes(sdk::Block block) : base_(bytes_of(block.base())) {
    if (base_.empty()) sdk::fail(TW_WRONG_BASE, "it is a delta, and there is no base");
    Reader in(block.input());
    base_sum_ = in.get<uint64_t>();
    form_ = in.get<Form>();
    sdk::require(form_ <= Form::differences, "the changes have an unknown form");
    if (form_ != Form::unchanged) {
      const Layout layout = Layout::decode(in);
      width_ = layout.width;
      sdk::require(base_.size() % width_ == 0, "the base is no whole number of values");
      thread_local Scratch scratch[2];
      changed_.emplace(base_.size() / width_, scratch[0]).decode(in);
      const size_t size = changed_->marks() * width_;
      uint8_t* values = scratch[1].get(size);
      decode_values(in, layout, {values, size});
      values_ = values;
    }
    in.require_end();
  }

  void require_base(uint64_t sum) const {
    if (sum == base_sum_) return;
    sdk::fail(TW_WRONG_BASE,
              "the base is not the one that this delta was made from, or already has it applied");
  }

  /// Whether most cache lines of the base have no change.
  bool is_sparse() const { return !changed_ || changed_->marks() < changed_->size() / 256; }

  /// Changes `piece`, which holds the base's bytes from `begin` on. Pieces must come in order.
  void apply(std::span<uint8_t> piece, size_t begin, const Lookahead& ahead) {
    if (!changed_) return;
    with_width(width_, [&]<class T>(T) {
      const uint8_t* next = values_;
      const bool relative = form_ == Form::differences;
      changed_->for_each(
          begin / sizeof(T), (begin + piece.size()) / sizeof(T), ahead, [=, &next](size_t index) {
            uint8_t* to = piece.data() + ((index * sizeof(T)) - begin);
            store(to, relative ? add_difference(load<T>(to), load<T>(next)) : load<T>(next));
            next += sizeof(T);
          });
      values_ = next;
    });
  }

 private:
  Bytes base_;
  uint64_t base_sum_ = 0;
  Form form_ = Form::unchanged;
  size_t width_ = 1;
  std::optional<Bitmap> changed_;
  const uint8_t* values_ = nullptr;
};

struct Delta {
  static constexpr const char* name = "delta";
  static constexpr uint32_t flags = TW_FILTER_USES_BASE | TW_FILTER_FILLS_OUTPUT;

  static std::optional<size_t> encode(sdk::Block block) {
    const Bytes input = bytes_of(block.input());
    if (input.empty() || block.base().size() != input.size()) return std::nullopt;
    const std::optional<Layout> floats = Layout::of_floats(*block.dtype());
    const size_t width =
        floats ? floats->width : size_t{1} << std::countr_zero(block.dtype()->width | 8U);
    if (input.size() % width != 0) return std::nullopt;
    return with_width(width, [&]<class T>(T) {
      return encode_as<T>(input, bytes_of(block.base()), floats, Writer(block.output()));
    });
  }

  static size_t decode(sdk::Block block) {
    Changes changes(block);
    const Bytes base = bytes_of(block.base());
    sdk::require(base.size() <= block.output().size(), "the output is smaller than the base");
    auto* output = reinterpret_cast<uint8_t*>(block.output().data());
    const bool bypass = kernels::worth_bypassing({output, base.size()});
    alignas(64) std::array<uint8_t, kPieceBytes> staged;
    uint64_t sum = 0;
    for (size_t begin = 0; begin < base.size(); begin += kPieceBytes) {
      const Bytes piece = base.subspan(begin, std::min(kPieceBytes, base.size() - begin));
      const std::span copy(bypass ? staged.data() : output + begin, piece.size());
      sum = extend_sum(sum, piece);
      std::memmove(copy.data(), piece.data(), piece.size());  // GCC's inline memcpy is slower.
      changes.apply(copy, begin, later_piece(base.data(), bypass ? base.data() : output, begin));
      if (bypass) kernels::copy_bypassing(copy, output + begin);
    }
    if (bypass) kernels::end_bypassing();
    changes.require_base(sum);
    return base.size();
  }

  static void check(sdk::Block block) {
    Changes(block).require_base(extend_sum(0, bytes_of(block.base())));
  }

  static void patch(sdk::Block block) {
    Changes changes(block);
    auto* output = reinterpret_cast<uint8_t*>(block.output().data());
    const size_t size = block.base().size();
    if (changes.is_sparse()) return changes.apply({output, size}, 0, {});
    for (size_t begin = 0; begin < size; begin += kPieceBytes) {
      const std::span piece(output + begin, std::min(kPieceBytes, size - begin));
      changes.apply(piece, begin, later_piece(output, output, begin));
    }
  }
};

}  // namespace

TENSORWIRE_PLUGIN(Delta)
