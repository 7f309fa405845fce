// libtorch's RPC serializer, and its copies to row-major order.
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/sparse_coo_tensor.h>

#include "../cases.h"
#include "libtorch_rpc.h"

namespace {

namespace rpc = torch::distributed::rpc;
using Tensors = std::vector<at::Tensor>;

void add_message(const std::string& name, Tensors (*make)()) {
  const std::vector<char> payload = {'m', 'o', 'r', 'e'};
  bench::add_case(name + "/encode", [=] {
    return [=, tensors = make()] { return rpc::wireSerialize(payload, tensors); };
  });
  bench::add_case(name + "/decode", [=] {
    return [bytes = rpc::wireSerialize(payload, make())] {
      return rpc::wireDeserialize(bytes.data(), bytes.size());
    };
  });
}

void add_layout(const std::string& name, at::Tensor (*make)()) {
  bench::add_case(name + "/contiguous",
                  [=] { return [view = make()] { return view.contiguous(); }; });
}

}  // namespace

int main(int argc, char** argv) {
  add_message("small", [] { return Tensors{at::rand({5, 5}), at::rand({10, 10})}; });
  add_message("many", [] {
    Tensors tensors(1000);
    for (at::Tensor& tensor : tensors) tensor = at::rand({256});
    return tensors;
  });
  add_message("64 MiB", [] { return Tensors{at::rand({4096, 4096})}; });
  add_message("row", [] { return Tensors{at::rand({1024, 1024}).select(0, 2)}; });
  add_message("column", [] { return Tensors{at::rand({1024, 1024}).select(1, 2)}; });
  add_message("coo", [] {
    return Tensors{at::sparse_coo_tensor(at::randint(100000, {2, 1000000}, at::kLong),
                                         at::rand({1000000}), {100000, 100000})};
  });
  add_layout("transposed", [] { return at::rand({4096, 4096}).t(); });
  add_layout("images",
             [] { return at::randint(256, {64, 224, 224, 3}, at::kByte).permute({0, 3, 1, 2}); });
  return bench::run(argc, argv);
}
