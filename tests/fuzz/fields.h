// The input of a plugin's target: numbers, then bytes. Any input reads as something.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>

namespace tensorwire::fuzz {

/// A small number is one byte. Any other is this one, and then eight.
inline constexpr int8_t kWideNumber = INT8_MIN;

inline void put_number(std::string& to, int64_t number) {
  const bool wide = number <= kWideNumber || number > INT8_MAX;
  to += static_cast<char>(wide ? kWideNumber : number);
  if (wide) to.append(reinterpret_cast<const char*>(&number), sizeof number);
}

template <class Choices, class Choice>
void put_choice(std::string& to, const Choices& choices, const Choice& choice) {
  put_number(to, std::ranges::find(choices, choice) - choices.begin());
}

class Fields {
 public:
  explicit Fields(std::string_view input) : rest_(input) {}

  bool empty() const { return rest_.empty(); }

  /// Fewer at the end of the input.
  std::string_view bytes(size_t size = SIZE_MAX) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }
  int64_t number() {
    const auto narrow = raw<int8_t>();
    return narrow == kWideNumber ? raw<int64_t>() : narrow;
  }
  size_t below(size_t end) { return static_cast<size_t>(number()) % end; }
  template <class Choices>
  auto choice(const Choices& choices) {
    return choices[below(choices.size())];
  }

 private:
  template <class T>
  T raw() {
    T value = 0;
    bytes(sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  std::string_view rest_;
};

}  // namespace tensorwire::fuzz
