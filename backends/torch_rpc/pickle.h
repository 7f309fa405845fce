#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "backends/torch_rpc/vocabulary.h"

namespace tensorwire::torch_rpc {

/// A pickle read as data. Nothing is looked up or called: a call becomes a node that records its
/// function and arguments. Opcodes and globals outside the vocabulary are refused.
class Pickle {
 public:
  enum class Type : uint8_t {
    unset,
    none,
    boolean,
    integer,
    real,
    text,
    global,
    storage_class,
    tuple,
    list,
    dict,
    call,
    persistent_id,
  };

  struct Value {
    Type type;
    uint32_t size;  ///< Of a text or a tuple. Persistent ids are numbered here, from 0.
    int64_t bits;   ///< A scalar's value, or where the content of anything else is.
  };
  using Values = std::span<const Value>;

  struct Call {
    Global function;
    Values arguments;
  };

  /// Returns the root. `bytes` must outlive the values.
  Value parse(std::string_view bytes);
  size_t persistent_ids() const { return persistent_ids_; }
  /// Forgets the values, and says whether this object is small enough to keep.
  bool reset();

  // Each refuses a value of another type.

  static bool boolean(Value value) { return expect(value, Type::boolean) != 0; }
  static int64_t integer(Value value) { return expect(value, Type::integer); }
  static double real(Value value);
  static Global global(Value value) { return static_cast<Global>(expect(value, Type::global)); }
  static DType storage_class(Value value) {
    return static_cast<DType::Id>(expect(value, Type::storage_class));
  }
  std::string_view text(Value value) const {
    return {bytes_.data() + expect(value, Type::text), value.size};
  }
  Values tuple(Value value) const {
    return {values_.get() + expect(value, Type::tuple), value.size};
  }
  Values list(Value value) const { return containers_[index(value, Type::list)]; }
  /// Keys and values in turn.
  Values dict(Value value) const { return containers_[index(value, Type::dict)]; }
  Call call(Value value) const {
    const size_t first = index(value, Type::call);
    return {global(values_[first]), tuple(values_[first + 1])};
  }
  Values persistent_id(Value value) const {
    return tuple(values_[index(value, Type::persistent_id)]);
  }

 private:
  class Machine;

  static int64_t expect(Value value, Type type) {
    if (value.type != type) refuse(value.type, type);
    return value.bits;
  }
  static size_t index(Value value, Type type) { return static_cast<size_t>(expect(value, type)); }
  [[noreturn]] static void refuse(Type found, Type wanted);
  void append(size_t container, Values items);

  std::string_view bytes_;
  std::unique_ptr<Value[]>
      values_;  // The stack, and the items of tuples, calls and persistent ids.
  size_t capacity_ = 0;
  std::vector<Value> memo_;
  std::vector<std::vector<Value>> containers_;  // Lists and dicts, which grow after they are made.
  size_t used_containers_ = 0;
  uint32_t persistent_ids_ = 0;
};

}  // namespace tensorwire::torch_rpc
