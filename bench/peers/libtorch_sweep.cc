// libtorch on the cells of the C++ sweep that it can do. Prints each one's index and time.
#include <ATen/ops/from_blob.h>
#include <ATen/ops/sparse_coo_tensor.h>

#include <iostream>
#include <optional>

#include "../sweep_cells.h"
#include "libtorch_rpc.h"

namespace bench::sweep {
namespace {

namespace rpc = torch::distributed::rpc;

// The same view of a storage of libtorch's own.
at::Tensor copy_of(const tw::Array& array) {
  static const std::map<std::string_view, at::ScalarType> kTypes = {
      {"uint8", at::kByte},
      {"bfloat16", at::kBFloat16},
      {"float32", at::kFloat},
      {"int64", at::kLong},
      {"complex128", at::kComplexDouble}};
  const int64_t width = array.dtype->width;
  const auto count = static_cast<int64_t>(array.storage.size()) / width;
  return at::from_blob(array.storage.mutable_data(), {count}, kTypes.at(array.dtype->name))
      .clone()
      .as_strided({array.shape, array.rank}, {array.strides, array.rank},
                  (array.first() - array.storage.data()) / width);
}

// libtorch has no strings, selected rows or negative strides.
std::optional<at::Tensor> convert(const tw::Tensor& tensor) {
  if (tensor.kind() == tw::Kind::sparse_coo) {
    return at::sparse_coo_tensor(copy_of(tensor.arrays()[0]), copy_of(tensor.arrays()[1]),
                                 tensor.shape().to_vector());
  }
  if (!tensor.kind().is_plain() || std::ranges::min(tensor.strides()) < 0) return std::nullopt;
  return copy_of(tensor.arrays()[0]);
}

void run_cell(int64_t index, Cell& cell) {
  if (cell.filter != Filter::none) return;
  std::vector<at::Tensor> tensors;
  const tw::Message message = cell.make_message();
  for (const auto& [name, tensor] : message) {
    const std::optional<at::Tensor> converted = convert(tensor);
    if (!converted) return;
    tensors.push_back(*converted);
  }
  const double time = seconds([&] {
    if (cell.work != Work::clone) {
      const std::string bytes = rpc::wireSerialize({}, tensors);
      rpc::wireDeserialize(bytes.data(), bytes.size());
      return;
    }
    for (const at::Tensor& tensor : tensors) {
      tensor.clone(tensor.is_sparse() ? std::nullopt : std::optional(at::MemoryFormat::Contiguous));
    }
  });
  std::cout << index << '\t' << time << '\n';
}

}  // namespace
}  // namespace bench::sweep

int main(int argc, char** argv) { bench::sweep::for_each_cell(argc, argv, bench::sweep::run_cell); }
