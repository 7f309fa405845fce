#include "backends/torch_rpc/pickle.h"

#include <algorithm>
#include <bit>
#include <ranges>
#include <string>

#include "core/checked.h"

namespace tensorwire::torch_rpc {
namespace {

[[noreturn, gnu::noinline]] void refuse_at(ptrdiff_t position, const char* reason) {
  fail(ErrorCode::bad_data, "the pickle is not valid at byte {}: {}", position, reason);
}

[[noreturn]] void refuse_global(std::string_view pickled) {
  std::string name(pickled);
  name[name.find('\n')] = '.';
  if (name.starts_with("torch.") && name.ends_with("Storage")) {
    fail(ErrorCode::unsupported, "no dtype matches {}", quote(name));
  }
  fail(ErrorCode::bad_data, "the pickle names {}, which no tensor list needs", quote(name));
}

[[gnu::noinline]] Pickle::Value find_global(std::string_view name) {
  if (const auto* known = std::ranges::find(kGlobals, name); known != kGlobals.end()) {
    return {Pickle::Type::global, 0, known - kGlobals.begin()};
  }
  const auto* known = std::ranges::find(kStorageClasses, name);
  if (known == kStorageClasses.end()) refuse_global(name);
  return {Pickle::Type::storage_class, 0, known - kStorageClasses.begin()};
}

}  // namespace

// The stack grows up from the start of `values_`, and the items of tuples down from its end. They
// never meet: there is room for a value for each byte, and no opcode makes more than one.
class Pickle::Machine {
 public:
  explicit Machine(Pickle& pickle)
      : pickle_(pickle),
        next_(pickle.bytes_.data()),
        end_(next_ + pickle.bytes_.size()),
        floor_(pickle.values_.get()),
        top_(floor_),
        items_(floor_ + pickle.bytes_.size()) {}

  Value run() {
    if (read<Opcode>() != Opcode::protocol || read<uint8_t>() != kProtocol) {
      refuse("it is not of protocol 2");
    }
    for (auto opcode = read<Opcode>(); opcode != Opcode::stop; opcode = read<Opcode>()) {
      step(opcode);
    }
    if (floor_ != bottom() || top_ != floor_ + 1) refuse("it does not end with one value");
    return *floor_;
  }

 private:
  void step(Opcode opcode) {
    switch (opcode) {
      case Opcode::none:
        return push(Type::none, 0);
      case Opcode::true_value:
        return push(Type::boolean, 1);
      case Opcode::false_value:
        return push(Type::boolean, 0);
      case Opcode::uint8:
        return push(Type::integer, read<uint8_t>());
      case Opcode::uint16:
        return push(Type::integer, read<uint16_t>());
      case Opcode::int32:
        return push(Type::integer, read<int32_t>());
      case Opcode::long1:
        if (read<uint8_t>() != sizeof(int64_t)) refuse("a long integer is not of eight bytes");
        return push(Type::integer, read<int64_t>());
      case Opcode::real:
        return push(Type::real, static_cast<int64_t>(__builtin_bswap64(read<uint64_t>())));
      case Opcode::text: {
        const auto size = read<uint32_t>();
        return push(Type::text, take(size) - pickle_.bytes_.data(), size);
      }
      case Opcode::global:
        return push_global();
      case Opcode::mark:
        push(Type::unset, floor_ - bottom());
        floor_ = top_;
        return;
      case Opcode::empty_tuple:
        return fold(Type::tuple, pop(0));
      case Opcode::tuple1:
        return fold(Type::tuple, pop(1));
      case Opcode::tuple2:
        return fold(Type::tuple, pop(2));
      case Opcode::tuple3:
        return fold(Type::tuple, pop(3));
      case Opcode::tuple:
        return fold(Type::tuple, pop_marked());
      case Opcode::reduce:
        return fold(Type::call, pop(2));
      case Opcode::persistent_id:
        fold(Type::persistent_id, pop(1));
        top_[-1].size = pickle_.persistent_ids_++;
        return;
      case Opcode::empty_list:
        return push_container(Type::list, {});
      case Opcode::list:
        return push_container(Type::list, pop_marked());
      case Opcode::empty_dict:
        return push_container(Type::dict, {});
      case Opcode::dict:
        return push_container(Type::dict, pop_marked());
      case Opcode::append:
        return extend(Type::list, pop(1));
      case Opcode::appends:
        return extend(Type::list, pop_marked());
      case Opcode::set_items:
        return extend(Type::dict, pop_marked());
      case Opcode::put:
        return put(read<uint8_t>());
      case Opcode::long_put:
        return put(read<uint32_t>());
      case Opcode::get:
        return get(read<uint8_t>());
      case Opcode::long_get:
        return get(read<uint32_t>());
      default:
        fail(ErrorCode::bad_data, "the pickle has opcode {:#04x}, which no tensor list needs",
             static_cast<int>(opcode));
    }
  }

  const char* take(size_t size) {
    if (size > static_cast<size_t>(end_ - next_)) refuse("it ends early");
    return std::exchange(next_, next_ + size);
  }
  template <class T>
  T read() {
    return load_unaligned<T>(take(sizeof(T)));
  }

  Value* bottom() const { return pickle_.values_.get(); }
  void push(Type type, int64_t bits, uint32_t size = 0) { *top_++ = {type, size, bits}; }
  Value top() const {
    if (top_ == floor_) refuse("a value is missing");
    return top_[-1];
  }

  // What these two return is valid until the next push.

  Values pop(size_t count) {
    if (count > static_cast<size_t>(top_ - floor_)) refuse("a value is missing");
    top_ -= count;
    return {top_, count};
  }
  // A mark lies under the floor, and holds the floor before it.
  Values pop_marked() {
    if (floor_ == bottom()) refuse("a mark is missing");
    const Values above(floor_, top_);
    top_ = floor_ - 1;
    floor_ = bottom() + top_->bits;
    return above;
  }

  void push_global() {
    const std::string_view rest(next_, end_);
    const size_t size = rest.find('\n', rest.find('\n') + 1);
    if (size == std::string_view::npos) refuse("it ends early");
    *top_++ = find_global({take(size + 1), size});
  }

  // Pushes a value that holds `items`. There are too few for a call to memmove to pay.
  void fold(Type type, Values items) {
    for (const Value& item : std::views::reverse(items)) *--items_ = item;
    push(type, items_ - bottom(), static_cast<uint32_t>(items.size()));
  }

  void fill(Value container, Type type, Values items) {
    if (type == Type::dict && items.size() % 2 != 0) refuse("a key has no value");
    pickle_.append(index(container, type), items);
  }

  void push_container(Type type, Values items) {
    const Value container{type, 0, static_cast<int64_t>(pickle_.used_containers_++)};
    fill(container, type, items);
    *top_++ = container;
  }

  void extend(Type type, Values items) { fill(top(), type, items); }

  void put(size_t slot) {
    std::vector<Value>& memo = pickle_.memo_;
    if (slot == memo.size()) return memo.push_back(top());
    if (slot >= std::max<size_t>(pickle_.bytes_.size(), 256)) refuse("a memo slot is out of range");
    if (slot > memo.size()) memo.resize(slot + 1);
    memo[slot] = top();
  }

  void get(size_t slot) {
    const std::vector<Value>& memo = pickle_.memo_;
    if (slot >= memo.size() || memo[slot].type == Type::unset) refuse("a memo slot is empty");
    *top_++ = memo[slot];
  }

  [[noreturn]] void refuse(const char* reason) const {
    refuse_at(next_ - pickle_.bytes_.data(), reason);
  }

  Pickle& pickle_;
  const char* next_;
  const char* end_;
  Value* floor_;  // Just above the last mark.
  Value* top_;
  Value* items_;
};

[[gnu::noinline]] void Pickle::append(size_t container, Values items) {
  if (container == containers_.size()) containers_.emplace_back();
  containers_[container].insert(containers_[container].end(), items.begin(), items.end());
}

// With every step inlined, the machine lives in registers.
[[gnu::flatten]] Pickle::Value Pickle::parse(std::string_view bytes) {
  if (bytes.size() > UINT32_MAX) fail(ErrorCode::limit_exceeded, "the pickle is past 4 GiB");
  if (bytes.size() > capacity_) {
    values_ = std::make_unique_for_overwrite<Value[]>(bytes.size());
    capacity_ = bytes.size();
  }
  bytes_ = bytes;
  return Machine(*this).run();
}

bool Pickle::reset() {
  constexpr size_t kMostKept = size_t{256} << 10;  // Bytes of pickle: about 4,000 tensors.
  memo_.clear();
  if (!containers_.empty()) {
    containers_.resize(1);
    containers_[0].clear();
  }
  used_containers_ = 0;
  persistent_ids_ = 0;
  bytes_ = {};
  return capacity_ <= kMostKept;
}

double Pickle::real(Value value) { return std::bit_cast<double>(expect(value, Type::real)); }

void Pickle::refuse(Type found, Type wanted) {
  constexpr std::array kNames = {
      "nothing",         "None",    "a bool", "an integer", "a float", "a string", "a function",
      "a storage class", "a tuple", "a list", "a dict",     "a call",  "a storage"};
  fail(ErrorCode::bad_data, "the pickle has {} where {} belongs",
       kNames[static_cast<size_t>(found)], kNames[static_cast<size_t>(wanted)]);
}

}  // namespace tensorwire::torch_rpc
