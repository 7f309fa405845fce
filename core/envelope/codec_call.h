#pragma once

#include <array>
#include <deque>
#include <exception>
#include <memory>
#include <span>
#include <vector>

#include "core/delivery.h"
#include "core/envelope/catalog.h"
#include "core/record.h"

namespace tensorwire {

/// The host's side of a call to a codec: collects what it returns, and checks it. The result is
/// valid until the next call, and while the input is.
class TENSORWIRE_API CodecCall : private tw_output {
 public:
  CodecCall();

  void encode(const Codec& codec, const Tensor& tensor);
  /// The arrays of `encoded` are `Draft`s. Memory comes from `delivery`, for the tensor `name`.
  void decode(const Codec& codec, const tw_encoded& encoded, Delivery& delivery,
              std::string_view name);
  /// One of the codec's sample tensors.
  Tensor sample(const Codec& codec, uint64_t seed);

  std::vector<Draft>& arrays() { return arrays_; }
  std::span<const int64_t> parameters() const { return parameters_; }
  /// What the codec had the host allocate.
  size_t allocated_bytes() const { return allocated_bytes_; }
  bool is_allocated(const Draft& array) const;

  void clear() {
    arrays_.clear();
    parameters_.clear();
    if (!memory_.empty()) memory_.clear();
    allocated_bytes_ = 0;
  }

 private:
  using Layout = std::array<int64_t, size_t{2} * TW_MAX_RANK>;

  template <class Work>
  static auto guard(tw_output* output, Work work) noexcept;
  template <class Call>
  void run(const Codec& codec, Call call);

  void add(const tw_array& given);
  const Buffer* storage_of(const tw_array& input) const;
  const Buffer* find_storage(const tw_array& array) const;
  Buffer& new_memory(size_t size, bool zeroed);
  const void* packed(const tw_array& array);

  const Codec* codec_ = nullptr;
  const tw_tensor* input_ = nullptr;
  Delivery* delivery_ = nullptr;  // Null unless decoding.
  std::string_view name_;

  std::vector<Draft> arrays_;
  std::vector<std::unique_ptr<Layout>> layouts_;  // One for each array, kept between calls.
  std::vector<int64_t> parameters_;
  std::deque<Buffer> memory_;
  size_t allocated_bytes_ = 0;
  std::exception_ptr failure_;  // Of a callback, which must not throw through the plugin.
};

}  // namespace tensorwire
