#pragma once

#include <tensorwire/listing.h>
#include <tensorwire/message.h>

#include <cstdint>
#include <vector>

#include "backends/wire/frame.h"
#include "core/chain_reader.h"
#include "core/envelope/contents.h"
#include "core/envelope/decoder.h"

namespace tensorwire::wire {

/// Finds the headers and parts of one message, for memory, files and sockets alike. It does no I/O
/// and reads no data: it is given the bytes so far, and says how many more it needs.
class TENSORWIRE_API Parser {
 public:
  /// Goes as far as `input`, which starts with the message, allows. True once the message is whole.
  bool advance(ChainReader& input, const Limits& limits);
  /// Parses input that must be exactly one message.
  void parse(ChainReader& input, const Limits& limits);

  /// Where the next thing to parse starts, or the message ends.
  uint64_t position() const { return position_; }
  /// After `advance` returned false: the size that the input must reach. It is within the message.
  uint64_t needed() const { return needed_; }
  /// The plain part that is exactly the bytes from `position` to `needed`, or else `kNoPart`.
  uint32_t awaited_part() const {
    return stage_ == Stage::data && position_ == part_offset_ ? part() : kNoPart;
  }

  const Contents& contents() const { return contents_; }

  // For a whole message.

  /// `decoder` has been started on `contents`.
  Message decode(ChainReader& input, Decoder& decoder, const Limits& limits) const;
  Listing list(ChainReader& input, const Limits& limits) const;

  /// Forgets the message. True if what remains is small enough to keep for another.
  bool reset();

 private:
  enum class Stage : uint8_t { prefix, header, part, data, block, done };

  uint32_t part() const { return static_cast<uint32_t>(contents_.stored.size()); }
  const PartRecord& record() const { return contents_.description.parts[part()]; }
  bool summed() const { return (prefix_.flags & Prefix::kSums) != 0; }
  bool has(const ChainReader& input, uint64_t size);
  std::string awaited() const;

  bool read_prefix(ChainReader& input, const Limits& limits);
  bool repeats_last_header(ChainReader& input, const Limits& limits) const;
  void check_header(ChainReader& input, const Limits& limits);
  bool read_header(ChainReader& input, const Limits& limits);
  bool forget_contents();
  bool begin_part(ChainReader& input);
  [[noreturn]] void refuse_padding() const;
  bool skip_data(const ChainReader& input);
  bool skip_block(ChainReader& input);

  Contents contents_;
  Stage stage_ = Stage::prefix;
  uint64_t position_ = 0;
  uint64_t needed_ = 0;
  Prefix prefix_{};
  FrameInfo frames_;  // The number of the next frame, and the parts that any frame has named.
  uint64_t part_offset_ = 0;
  uint64_t raw_left_ = 0;         // Of a filtered part.
  std::vector<uint64_t> header_;  // The last prefix and header that were checked.

  // Set while `contents_` and `frames_` are those of the last message, which had one frame.
  bool remembers_ = false;
  size_t checked_rank_ = 0;
};

}  // namespace tensorwire::wire
