// Containers that grow with the number of tensors.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "core/pool.h"

namespace tensorwire {

/// Asks for huge pages. In small ones, a million tensors spend half their time on page faults.
template <class T>
struct TableAllocator {
  using value_type = T;

  TableAllocator() = default;
  template <class Other>
  TableAllocator(const TableAllocator<Other>& /*other*/) {}

  T* allocate(size_t count) {
    T* data = std::allocator<T>().allocate(count);
    advise_huge_pages(data, count * sizeof(T));
    return data;
  }
  void deallocate(T* data, size_t count) { std::allocator<T>().deallocate(data, count); }

  friend bool operator==(TableAllocator, TableAllocator) { return true; }
};

template <class T>
using Table = std::vector<T, TableAllocator<T>>;

}  // namespace tensorwire
