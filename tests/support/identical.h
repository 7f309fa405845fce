#pragma once

#include <algorithm>

#include "tests/support/support.h"

namespace tensorwire::test {

/// As `same`, but strides and the other hints count too.
inline testing::AssertionResult identical(const Tensor& a, const Tensor& b) {
  if (testing::AssertionResult values = same(a, b); !values) return values;
  if (a.kind() != b.kind() || (a.kind() == Kind::strided && a.strides() != b.strides())) {
    return testing::AssertionFailure() << "the strides differ";
  }
  const auto is_in_both = [&](const Array& attribute) {
    const Tensor other = b.attribute(attribute.name);
    return other && same(a.attribute(attribute.name), other);
  };
  if (a.attributes().size() != b.attributes().size() ||
      !std::ranges::all_of(a.attributes(), is_in_both)) {
    return testing::AssertionFailure() << "the hints differ";
  }
  return testing::AssertionSuccess();
}

/// Also the order of the tensors, and which of them share memory.
inline testing::AssertionResult identical(const Message& a, const Message& b) {
  if (testing::AssertionResult values = same(a, b); !values) return values;
  const auto tied = [](const Message& message, size_t first, size_t second) {
    const Array& array = message[first].tensor.arrays()[0];
    return array.count != 0 && array.data == message[second].tensor.arrays()[0].data;
  };
  for (size_t index = 0; index < a.size(); ++index) {
    const std::string_view name = a[index].name;
    if (name != b[index].name) return testing::AssertionFailure() << "the order differs";
    if (testing::AssertionResult each = identical(a[index].tensor, b[index].tensor); !each) {
      return each << " in " << name;
    }
    for (size_t earlier = 0; earlier < index; ++earlier) {
      if (tied(a, earlier, index) != tied(b, earlier, index)) {
        return testing::AssertionFailure() << "the sharing of " << name << " differs";
      }
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace tensorwire::test
