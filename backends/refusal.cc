#include "backends/refusal.h"

#include <algorithm>

#include "core/fail.h"
#include "core/record.h"

namespace tensorwire {
namespace {

bool starts_with_any(std::string_view name, Refusal::Prefixes prefixes) {
  return std::ranges::any_of(prefixes,
                             [&](std::string_view prefix) { return name.starts_with(prefix); });
}

}  // namespace

void Refusal::first_of(const EncodeOptions& options) const {
  if (options.base != nullptr) other("a delta against a base");
  other(options.compress ? "compressed tensors" : "checksums");
}

void Refusal::metadata(const Message& message, Prefixes held) const {
  for (const auto& [key, value] : message.metadata()) {
    if (!starts_with_any(key, held)) other("the metadata key " + quote(key));
  }
}

void Refusal::first_of(const Tensor& tensor, Prefixes held) const {
  for (const Array& attribute : tensor.attributes()) {
    const std::string_view name = attribute.name;
    if (name.starts_with(kHintPrefix) || starts_with_any(name, held)) continue;
    std::string_view meaning;
    if (name.starts_with("lod.")) meaning = " (LoD)";
    if (name.starts_with("quant.")) meaning = " (quantization parameters)";
    other(fmt::format("the attribute {}{}", quote(name), meaning));
  }
}

void Refusal::all_but_one_tensor(const Message& message) const {
  if (message.size() != 1) {
    fail(ErrorCode::unsupported, "{} holds exactly one tensor, and there are {}", format_,
         message.size());
  }
}

void Refusal::kind(const Tensor& tensor) const {
  other(fmt::format("the kind {}", tensor.kind().name()));
}

void Refusal::dtype(DType dtype) const { other(fmt::format("the dtype {}", dtype.name())); }

void Refusal::other(std::string_view what) const {
  fail(ErrorCode::unsupported, "{} cannot hold {}", format_, what);
}

void require_readable(const Tensor& tensor) {
  for (const Array& array : tensor.arrays()) require_host(array);
  if (has_constraints(tensor)) validate(tensor, ErrorCode::invalid_argument);
}

}  // namespace tensorwire
