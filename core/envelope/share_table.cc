#include "core/envelope/share_table.h"

#include <algorithm>
#include <boost/unordered/unordered_flat_map.hpp>

#include "core/envelope/description.h"
#include "core/hash.h"
#include "core/table.h"

namespace tensorwire {
namespace {

struct Key {
  const void* data;
  size_t size;
  uint32_t variant;
  uint32_t layout;  // A hash of the strides; 0 for row-major.

  friend bool operator==(const Key&, const Key&) = default;
  friend size_t hash_value(const Key& key) {
    return reinterpret_cast<uintptr_t>(key.data) + (key.size << 40) + key.variant + key.layout;
  }
};

struct Entry {
  uint32_t part;
  Tensor strided;     // To compare layouts exactly.
  uint64_t identity;  // Of the owner once settled, and 0 until then.
  uint64_t content;
};

Key key_of(const Packed& source, uint32_t variant) {
  if (!source.strided()) return {source.bytes().data(), source.size(), variant, 0};
  const Array& array = source.strided().arrays()[0];
  const uint64_t layout = keyed_hash(array.strides, array.steps().size_bytes()) +
                          (3 * keyed_hash(array.shape, array.dims().size_bytes()));
  return {array.data, source.size(), variant, static_cast<uint32_t>(layout) | 1U};
}

uint64_t content_of(const Packed& source) {
  return keyed_hash(source.bytes().data(), source.size());
}

bool still_holds(const Entry& entry, const Packed& source) {
  if (entry.part == kNoPart) return false;
  if (entry.strided) return same_view(entry.strided.arrays()[0], source.strided().arrays()[0]);
  return entry.identity == 0 ||
         (entry.identity == source.bytes().identity() && entry.content == content_of(source));
}

}  // namespace

// An address beyond all earlier ones is new, and tensors often come in order of address. So entries
// wait in a list, and are hashed only when a long one would have to be searched.
struct ShareTable::Map {
  Entry* find(const Key& key) {
    constexpr size_t kMostScanned = 8;
    if (std::less()(key.data, lowest) || std::less()(highest, key.data)) return nullptr;
    if (hashed.empty() && waiting.size() <= kMostScanned) {
      const auto found = std::ranges::find(waiting, key, &std::pair<Key, Entry>::first);
      return found != waiting.end() ? &found->second : nullptr;
    }
    hashed.insert(std::move_iterator(waiting.begin()), std::move_iterator(waiting.end()));
    waiting.clear();
    const auto found = hashed.find(key);
    return found != hashed.end() ? &found->second : nullptr;
  }

  void add(const Key& key, Entry entry) {
    lowest = lowest == nullptr ? key.data : std::min(lowest, key.data, std::less());
    highest = std::max(highest, key.data, std::less());
    waiting.emplace_back(key, std::move(entry));
  }

  Table<std::pair<Key, Entry>> waiting;
  boost::unordered_flat_map<Key, Entry, boost::hash<Key>, std::equal_to<>,
                            TableAllocator<std::pair<const Key, Entry>>>
      hashed;
  const void* lowest = nullptr;
  const void* highest = nullptr;
};

ShareTable::ShareTable() : map_(std::make_unique<Map>()) {}

ShareTable::~ShareTable() = default;

uint32_t ShareTable::find_or_add(const Packed& source, uint32_t variant, uint32_t part) {
  const Key key = key_of(source, variant);
  Entry* entry = map_->find(key);
  if (entry == nullptr) {
    map_->add(key, {part, source.strided(), 0, 0});
    return part;
  }
  if (!still_holds(*entry, source)) *entry = {part, source.strided(), 0, 0};
  return entry->part;
}

void ShareTable::settle(const Packed& source, uint32_t variant) {
  Entry* entry = map_->find(key_of(source, variant));
  if (entry == nullptr) return;
  // Borrowed memory has no owner to tell it from whatever takes its address next.
  const uint64_t identity = source.bytes().identity();
  *entry = identity == 0 ? Entry{kNoPart, {}, 0, 0}
                         : Entry{entry->part, {}, identity, content_of(source)};
}

void ShareTable::clear() {
  map_->waiting.clear();
  if (!map_->hashed.empty()) map_->hashed.clear();
  map_->lowest = map_->highest = nullptr;
}

}  // namespace tensorwire
