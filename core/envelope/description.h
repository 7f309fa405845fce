// What a message holds, apart from its data. Every native backend frames these same tables.
//
// Records hold counts, not offsets: each tensor takes the next names, numbers and arrays in turn.
// So no two can overlap, and a message can be cut into frames between any two tensors.
#pragma once

#include <tensorwire/export.h>

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/table.h"

namespace tensorwire {

inline constexpr size_t kMaxNameBytes = size_t{1} << 20;
inline constexpr uint32_t kNoPart = UINT32_MAX;

/// Kind, dtype and codec are indices of symbols.
struct TypeRecord {
  uint16_t kind;
  uint16_t dtype;
  uint16_t codec;
  uint16_t version;

  friend bool operator==(const TypeRecord&, const TypeRecord&) = default;
};

/// A chain is a run of these, in the order in which they encode, up to one that is `last`.
struct FilterRecord {
  uint16_t name;
  uint16_t version;
  uint16_t last;

  friend bool operator==(const FilterRecord&, const FilterRecord&) = default;
};

struct TensorRecord {
  uint32_t name_size;
  uint16_t type;
  uint16_t parameters;  ///< Numbers after the `rank` of the shape.
  uint8_t rank;
  uint8_t arrays;
  uint8_t attributes;  ///< Array records after the `arrays` of the codec.
  uint8_t reserved;
};

/// A tensor's use of a part. Sharing is two of these that name one part.
struct ArrayRecord {
  uint32_t part;
  uint16_t dtype;
  uint16_t name_size;  ///< Of an attribute, whose name follows its tensor's; otherwise 0.

  friend bool operator==(const ArrayRecord&, const ArrayRecord&) = default;
};

/// A run of bytes.
struct PartRecord {
  uint64_t size;   ///< Before any filter.
  uint16_t width;  ///< Of the elements that blocks are made of.
  uint16_t dtype;  ///< What filters are told; 0 if there is no chain.
  uint16_t chain;  ///< 1 + the index of its first filter, or 0 for none.
  /// 1 + which array of the base tensor it is encoded against, or 0. The base tensor has the name
  /// of the first tensor that uses this part.
  uint16_t base;
};

struct TENSORWIRE_API Description {
  /// The length of each table.
  struct Counts {
    size_t symbols = 0;
    size_t types = 0;
    size_t filters = 0;
    size_t tensors = 0;
    size_t names = 0;
    size_t numbers = 0;
    size_t arrays = 0;
    size_t parts = 0;

    size_t bytes() const {
      return symbols + (types * sizeof(TypeRecord)) + (filters * sizeof(FilterRecord)) +
             (tensors * sizeof(TensorRecord)) + names + (numbers * sizeof(int64_t)) +
             (arrays * sizeof(ArrayRecord)) + (parts * sizeof(PartRecord));
    }
  };

  Counts counts() const {
    return {symbols.size(), types.size(),   filters.size(), tensors.size(),
            names.size(),   numbers.size(), arrays.size(),  parts.size()};
  }

  /// Empties the tables that grow with the number of tensors.
  void clear_tensors() {
    tensors.clear();
    names.clear();
    numbers.clear();
    arrays.clear();
    parts.clear();
  }
  void clear() {
    clear_tensors();
    symbols.clear();
    types.clear();
    filters.clear();
  }

  std::string symbols;  ///< Names of kinds, dtypes, codecs and filters, each followed by a space.
  std::vector<TypeRecord> types;
  std::vector<FilterRecord> filters;
  Table<TensorRecord> tensors;
  std::string names;
  Table<int64_t> numbers;
  Table<ArrayRecord> arrays;
  Table<PartRecord> parts;
};

/// Refuses an index of a symbol, type or filter that the records cannot hold.
TENSORWIRE_API uint16_t table_index(size_t index);

}  // namespace tensorwire
