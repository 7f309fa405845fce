// Attributes, and the two standard uses of them: LoD and quantization.
#include <tensorwire/tensor.h>

#include <algorithm>

#include "core/names.h"
#include "core/record.h"

namespace tensorwire {
namespace {

constexpr std::string_view kLod = "lod.";
constexpr std::string_view kScale = "quant.scale";
constexpr std::string_view kZeroPoint = "quant.zero_point";
constexpr std::string_view kAxis = "quant.axis";

std::string lod_name(size_t level) { return fmt::format("{}{}", kLod, level); }

[[noreturn]] void refuse_lod(size_t level, int64_t end) {
  fail(ErrorCode::invalid_argument, "LoD level {} must run from 0 to {} and never decrease", level,
       end);
}

// Views of the levels, with their first and last offsets checked.
std::vector<std::span<const int64_t>> lod_levels(const Tensor& tensor) {
  std::vector<std::span<const int64_t>> levels;
  while (const Tensor level = tensor.attribute(lod_name(levels.size()))) {
    levels.push_back(level.values<int64_t>());
  }
  if (levels.empty() || tensor.rank() == 0) {
    fail(ErrorCode::invalid_argument, "the tensor has no LoD");
  }
  for (size_t level = 0; level < levels.size(); ++level) {
    const std::span<const int64_t> offsets = levels[level];
    const int64_t end =
        level + 1 < levels.size() ? std::ssize(levels[level + 1]) - 1 : tensor.shape()[0];
    if (offsets.empty() || offsets.front() != 0 || offsets.back() != end) refuse_lod(level, end);
  }
  return levels;
}

void check_quantization(const Quantization& quantization, Dims shape, ErrorCode code) {
  const auto& [scales, zero_points, axis] = quantization;
  if (!scales || !zero_points) fail(code, "quantization needs both scales and zero points");
  if (scales.dtype().category() != DType::Category::floating) {
    fail(code, "quantization scales cannot be {}", scales.dtype().name());
  }
  if (axis && (*axis < 0 || *axis >= std::ssize(shape))) {
    fail(code, "shape {} has no quantization axis {}", to_string(shape), *axis);
  }
  const int64_t wanted = axis ? shape[static_cast<size_t>(*axis)] : 1;
  if (scales.count() != wanted || zero_points.count() != wanted) {
    fail(code, "quantization needs {} scales and zero points, not {} and {}", wanted,
         scales.count(), zero_points.count());
  }
}

// `tensor` without the attributes that `drop` picks, and with `added` if there is one.
template <class Predicate>
Tensor edit_attributes(const Tensor& tensor, Predicate drop, const Draft* added) {
  std::vector<Draft> drafts;
  drafts.reserve(tensor.arrays().size() + tensor.attributes().size() + 1);
  for (const Array& array : tensor.arrays()) drafts.push_back(Draft::of(array));
  for (const Array& attribute : tensor.attributes()) {
    if (!drop(std::string_view(attribute.name))) drafts.push_back(Draft::of(attribute));
  }
  if (added != nullptr) drafts.push_back(*added);
  const size_t attributes = drafts.size() - tensor.arrays().size();
  if (attributes > kMaxArrays) {
    fail(ErrorCode::limit_exceeded, "a tensor has at most {} attributes", kMaxArrays);
  }
  return assemble(tensor.kind(), tensor.dtype(), tensor.shape(), drafts, attributes);
}

}  // namespace

Tensor Tensor::attribute(std::string_view name) const {
  for (const Array& each : attributes()) {
    if (each.name == name) return assemble(Draft::of(each));
  }
  return {};
}

Tensor Tensor::with_attribute(std::string_view name, const Tensor& value) const {
  require_symbol("tensor attribute", name);
  if (!value || value.plain().rank > 1) {
    fail(ErrorCode::invalid_argument, "attribute {} must be a scalar or a vector", quote(name));
  }
  const bool is_vector = value.kind() == Kind::dense && value.rank() == 1;
  const Tensor vector = is_vector ? value : value.array(0).contiguous().reshape({value.count()});
  const std::string terminated(name);
  Draft added = Draft::of(vector.arrays()[0]);
  added.name = terminated.c_str();
  return edit_attributes(*this, [&](std::string_view other) { return other == name; }, &added);
}

Tensor Tensor::without_attributes(std::string_view prefix) const {
  if (attributes().empty()) return *this;
  return edit_attributes(
      *this, [&](std::string_view name) { return name.starts_with(prefix); }, nullptr);
}

Lod Tensor::lod() const {
  Lod levels;
  while (const Tensor level = attribute(lod_name(levels.size()))) {
    levels.push_back(level.to_vector<int64_t>());
  }
  return levels;
}

Tensor Tensor::with_lod(const Lod& lod) const {
  Tensor result = without_attributes(kLod);
  for (size_t level = 0; level < lod.size(); ++level) {
    result = result.with_attribute(lod_name(level), copy(lod[level], {std::ssize(lod[level])}));
  }
  return result;
}

Tensor Tensor::sequence(int64_t index) const {
  const std::vector<std::span<const int64_t>> levels = lod_levels(*this);
  if (index < 0 || index >= std::ssize(levels[0]) - 1) {
    fail(ErrorCode::invalid_argument, "there is no sequence {} among {}", index,
         levels[0].size() - 1);
  }
  int64_t begin = index;
  int64_t end = index + 1;
  Lod inner;
  for (const std::span<const int64_t> offsets : levels) {
    std::vector<int64_t>& kept =
        inner.emplace_back(offsets.begin() + begin, offsets.begin() + end + 1);
    begin = kept.front();
    end = kept.back();
    if (begin < 0 || end > offsets.back() || !std::ranges::is_sorted(kept)) {
      refuse_lod(inner.size() - 1, offsets.back());
    }
    for (int64_t& offset : kept) offset -= begin;
  }
  inner.erase(inner.begin());
  return without_attributes(kLod).slice(0, begin, end).with_lod(inner);
}

std::optional<Quantization> Tensor::quantization() const {
  Quantization found{attribute(kScale), attribute(kZeroPoint), std::nullopt};
  if (const Tensor axis = attribute(kAxis)) found.axis = axis.at<int64_t>({0});
  if (!found.scales && !found.zero_points && !found.axis) return std::nullopt;
  check_quantization(found, shape(), ErrorCode::bad_data);
  return found;
}

Tensor Tensor::with_quantization(const Quantization& quantization) const {
  check_quantization(quantization, shape(), ErrorCode::invalid_argument);
  const Tensor result = without_attributes("quant.")
                            .with_attribute(kScale, quantization.scales)
                            .with_attribute(kZeroPoint, quantization.zero_points);
  return quantization.axis ? result.with_attribute(kAxis, scalar(*quantization.axis)) : result;
}

}  // namespace tensorwire
