#pragma once

#include <tensorwire/listing.h>
#include <tensorwire/options.h>

#include <span>
#include <string_view>
#include <vector>

#include "core/blocks.h"
#include "core/chain_reader.h"
#include "core/envelope/description.h"

namespace tensorwire {

/// Where a part's stored form lies in the input.
struct StoredPart {
  static constexpr uint64_t kNoSums = UINT64_MAX;

  uint64_t offset;
  uint64_t size;  ///< For a filtered part, with its block headers and CRCs.
  /// Where a plain part's CRCs lie, one for each block. For a filtered part, any other value than
  /// `kNoSums` says that its blocks have them.
  uint64_t sums;

  bool summed() const { return sums != kNoSums; }
};

/// One block of a part, as stored.
struct StoredBlock {
  uint64_t offset;  ///< Of its bytes.
  BlockHeader header;
  uint64_t raw_offset;
  uint32_t raw_size;
  uint32_t sum;
};

/// A received description, checked and indexed, with the place of each part. A backend fills the
/// two public members and calls `check`.
class TENSORWIRE_API Contents {
 public:
  static constexpr uint32_t kNoTensor = UINT32_MAX;

  struct Entry {
    std::string_view name;
    const TypeRecord* type;
    size_t type_index;
    Dims shape;
    std::span<const int64_t> parameters;
    std::span<const ArrayRecord> arrays;  ///< The codec's, then the attributes.
    size_t attributes;                    ///< Their names follow `name` in memory.
  };

  /// Checks the records added since the last call. They must be whole tensors, and refer only to
  /// records that are there.
  void check(const Limits& limits);

  size_t size() const { return starts_.size(); }
  Entry operator[](size_t index) const {
    const TensorRecord& record = description.tensors[index];
    const Start& start = starts_[index];
    const int64_t* numbers = description.numbers.data() + start.number;
    return {{description.names.data() + start.name, record.name_size},
            &description.types[record.type],
            record.type,
            {numbers, record.rank},
            {numbers + record.rank, record.parameters},
            {description.arrays.data() + start.array, size_t{record.arrays} + record.attributes},
            record.attributes};
  }

  std::string_view symbol(size_t index) const {
    const size_t begin = index == 0 ? 0 : symbol_ends_[index - 1] + 1;
    return std::string_view(description.symbols).substr(begin, symbol_ends_[index] - begin);
  }
  /// Empty for a plain part.
  std::span<const FilterRecord> chain(const PartRecord& part) const;
  /// The first tensor that uses a part, or `kNoTensor`.
  uint32_t owner(uint32_t part) const { return owners_[part]; }
  /// The part as an error message names it.
  std::string describe(uint32_t part) const;
  /// Needs `stored`, as does the next.
  std::vector<TensorInfo> list(const Limits& limits) const;
  /// A part such as the payload. Refused unless it exists, is plain, and no tensor uses it.
  const StoredPart& loose_part(uint32_t part) const;

  /// Calls `visit(const StoredBlock&)` for each block, and checks that they fill the part exactly.
  template <class Visit>
  void for_each_block(uint32_t part, const ChainReader& input, Visit visit) const {
    StoredBlock block{stored[part].offset, {}, 0, 0, 0};
    ChainReader ahead = input;  // A plain part's CRCs lie many slices after its first block.
    for (uint64_t index = 0; next_block(part, index, ahead, block); ++index) visit(block);
  }

  /// Forgets the message. True if what remains is small enough to keep for another.
  bool reset();
  /// The same, but keeps the symbols, types and filters, which the next message may add to.
  bool forget_tensors();

  Description description;
  /// One for each part, lying within the input. A plain part's size is its record's.
  Table<StoredPart> stored;

 private:
  struct Start {
    size_t name = 0;
    size_t number = 0;
    size_t array = 0;
  };

  void check_tables();
  void check_tensor(const TensorRecord& record, const Limits& limits);
  bool next_block(uint32_t part, uint64_t index, ChainReader& input, StoredBlock& block) const;

  std::vector<size_t> symbol_ends_;
  Table<Start> starts_;
  Table<uint32_t> owners_;
  Start next_;
  size_t checked_types_ = 0;
  size_t checked_filters_ = 0;
};

/// Refuses a stored size that no encoder writes for a block of `raw_size`.
TENSORWIRE_API void check_block_header(const BlockHeader& header, uint64_t raw_size,
                                       uint64_t offset);

}  // namespace tensorwire
