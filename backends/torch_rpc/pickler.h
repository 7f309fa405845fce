#pragma once

#include <tensorwire/array.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>
#include <utility>
#include <vector>

#include "backends/torch_rpc/vocabulary.h"
#include "core/checked.h"

namespace tensorwire::torch_rpc {

/// Writes opcodes, with the same choices as libtorch's pickler.
class Pickler {
 public:
  /// Where the memo holds a value, once it has been written.
  using Slot = uint32_t;
  static constexpr Slot kUnwritten = UINT32_MAX;

  Pickler() { clear(); }
  Pickler(const Pickler&) = delete;
  Pickler& operator=(const Pickler&) = delete;

  std::string_view bytes() const { return {bytes_.data(), next_}; }
  size_t capacity() const { return bytes_.size(); }
  void clear() {
    next_ = bytes_.data();
    slots_ = 0;
    globals_.fill(kUnwritten);
    storage_classes_.fill(kUnwritten);
  }

  template <class... Opcodes>
  void write(Opcodes... opcodes) {
    char* to = claim(sizeof...(opcodes));
    ((*to++ = static_cast<char>(opcodes)), ...);
  }
  void boolean(bool value) { write(value ? Opcode::true_value : Opcode::false_value); }
  void integer(int64_t value) {
    if (std::in_range<uint8_t>(value)) return with(Opcode::uint8, static_cast<uint8_t>(value));
    if (std::in_range<uint16_t>(value)) return with(Opcode::uint16, static_cast<uint16_t>(value));
    if (std::in_range<int32_t>(value)) return with(Opcode::int32, static_cast<int32_t>(value));
    write(Opcode::long1, sizeof value);
    store_unaligned(claim(sizeof value), value);
  }
  void integers(Dims values) {
    write(Opcode::mark);
    for (const int64_t value : values) integer(value);
    write(Opcode::tuple);
  }
  void real(double value) { with(Opcode::real, __builtin_bswap64(std::bit_cast<uint64_t>(value))); }

  void text(std::string_view value, Slot& slot) {
    if (recall(slot)) return;
    with(Opcode::text, static_cast<uint32_t>(value.size()));
    append(value);
    remember(slot);
  }
  void global(Global name) {
    global(kGlobals[static_cast<size_t>(name)], globals_[static_cast<size_t>(name)]);
  }
  void storage_class(DType dtype) {
    global(kStorageClasses[dtype.id()], storage_classes_[dtype.id()]);
  }

  /// Fetches the value from the memo, if it is there.
  bool recall(Slot slot) {
    if (slot == kUnwritten) return false;
    with_slot(Opcode::get, Opcode::long_get, slot);
    return true;
  }
  /// Puts the value that was just written in the memo.
  void remember(Slot& slot) {
    slot = slots_++;
    with_slot(Opcode::put, Opcode::long_put, slot);
  }

 private:
  char* claim(size_t size) {
    if (size > static_cast<size_t>(bytes_.data() + bytes_.size() - next_)) grow(size);
    return std::exchange(next_, next_ + size);
  }
  [[gnu::noinline]] void grow(size_t size) {
    const size_t used = bytes().size();
    bytes_.resize((2 * bytes_.size()) + size + 512);
    next_ = bytes_.data() + used;
  }
  void append(std::string_view text) { std::memcpy(claim(text.size()), text.data(), text.size()); }

  template <class Argument>
  void with(Opcode opcode, Argument argument) {
    char* to = claim(1 + sizeof argument);
    *to = static_cast<char>(opcode);
    store_unaligned(to + 1, argument);
  }
  void with_slot(Opcode narrow, Opcode wide, Slot slot) {
    if (slot > UINT8_MAX) return with(wide, slot);
    with(narrow, static_cast<uint8_t>(slot));
  }
  void global(std::string_view name, Slot& slot) {
    if (recall(slot)) return;
    write(Opcode::global);
    append(name);
    write('\n');
    remember(slot);
  }

  std::vector<char> bytes_;
  char* next_ = nullptr;
  Slot slots_ = 0;
  std::array<Slot, kGlobals.size()> globals_;
  std::array<Slot, kStorageClasses.size()> storage_classes_;
};

}  // namespace tensorwire::torch_rpc
