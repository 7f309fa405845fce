#pragma once

#include <tensorwire/buffer.h>
#include <tensorwire/export.h>
#include <tensorwire/tensor.h>

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tensorwire {

/// Keys that start with "tensorwire." are reserved.
using Metadata = std::map<std::string, std::string, std::less<>>;

/// An opaque payload, string metadata, and an ordered list of tensors with distinct names. Copying
/// it shares the payload and the tensors.
class TENSORWIRE_API Message {
 public:
  /// Valid until the next `add`.
  struct Entry {
    std::string_view name;
    const Tensor& tensor;
  };

  class Iterator {
   public:
    Iterator(const Message* message, size_t index) : message_(message), index_(index) {}
    Entry operator*() const { return (*message_)[index_]; }
    Iterator& operator++() {
      ++index_;
      return *this;
    }
    bool operator==(const Iterator&) const = default;

   private:
    const Message* message_;
    size_t index_;
  };

  const Buffer& payload() const { return payload_; }
  void set_payload(Buffer payload) { payload_ = std::move(payload); }
  /// Copies the text.
  void set_payload(std::string_view text) { payload_ = Buffer::copy(text); }

  const Metadata& metadata() const { return metadata_; }
  Metadata& metadata() { return metadata_; }

  /// A name is any bytes. A duplicate is refused.
  void add(std::string_view name, Tensor tensor);
  /// Names the tensor by its position: "0", "1", ...
  void add(Tensor tensor);
  void reserve(size_t tensors, size_t name_bytes = 0);
  /// Empties the message and keeps its capacity.
  void clear();

  size_t size() const { return slots_.size(); }
  bool empty() const { return slots_.empty(); }
  /// Of the payload and each tensor, even where tensors share memory.
  size_t byte_size() const;
  Entry operator[](size_t index) const {
    const size_t begin = index == 0 ? 0 : slots_[index - 1].name_end;
    return {{names_.data() + begin, slots_[index].name_end - begin}, slots_[index].tensor};
  }
  Iterator begin() const { return {this, 0}; }
  Iterator end() const { return {this, size()}; }

  /// Null if there is no such tensor.
  const Tensor* find(std::string_view name) const;
  bool contains(std::string_view name) const { return find(name) != nullptr; }
  const Tensor& at(std::string_view name) const;

 private:
  struct Slot {
    Tensor tensor;
    size_t name_end;
  };

  size_t bucket_of(std::string_view name) const;
  void rehash(size_t tensors);

  Buffer payload_;
  Metadata metadata_;
  std::vector<Slot> slots_;
  std::string names_;
  std::vector<uint32_t> buckets_;  // 1 + a slot's index, or 0. Empty while a scan is quicker.
};

/// The first thing that tells two messages apart, or nothing. The order of tensors does not count.
TENSORWIRE_API std::optional<std::string> difference(const Message& a, const Message& b);

}  // namespace tensorwire
