#pragma once

#include <ATen/core/Tensor.h>

// libtorch exports these, but installs no header that compiles without its RPC dependencies.
namespace torch::distributed::rpc {
std::string wireSerialize(const std::vector<char>&, const std::vector<at::Tensor>&);
std::pair<std::vector<char>, std::vector<at::Tensor>> wireDeserialize(const void*, size_t);
}  // namespace torch::distributed::rpc
