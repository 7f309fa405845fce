#include "registry/rule.h"

#include <algorithm>

#include "core/fail.h"
#include "core/names.h"

namespace tensorwire {
namespace {

Kind find_kind(const std::string& name, const PluginSet& plugins) {
  std::vector<std::string> valid;
  for (const PluginInfo& info : plugins.infos()) {
    valid.insert(valid.end(), info.kinds.begin(), info.kinds.end());
  }
  if (std::ranges::find(valid, name) == valid.end()) {
    fail(ErrorCode::invalid_argument, "there is no kind {}{}", quote(name), suggest(name, valid));
  }
  return Kind::define(name);
}

DType find_dtype(const std::string& name) {
  if (const std::optional<DType> dtype = DType::find(name)) return *dtype;
  std::vector<std::string> valid;
  for (const DType dtype : DType::all()) valid.emplace_back(dtype.name());
  fail(ErrorCode::invalid_argument, "there is no dtype {}{}", quote(name), suggest(name, valid));
}

template <class T>
void require_claims(const Codec& codec, const char* what, const std::vector<T>& all) {
  for (const T each : all) {
    if (!codec.claims(each)) {
      fail(ErrorCode::invalid_argument, "codec {} does not claim {} {}", quote(codec.name), what,
           quote(each.name()));
    }
  }
}

template <class T>
bool allows(const std::vector<T>& list, T value) {
  return list.empty() || std::ranges::find(list, value) != list.end();
}

}  // namespace

BoundRule::BoundRule(const Rule& rule, PluginSet& plugins)
    : names_(rule.names), min_bytes_(rule.min_bytes), max_bytes_(rule.max_bytes) {
  for (const std::string& name : rule.kinds) kinds_.push_back(find_kind(name, plugins));
  for (const std::string& name : rule.dtypes) dtypes_.push_back(find_dtype(name));
  if (min_bytes_ > max_bytes_) {
    fail(ErrorCode::invalid_argument, "min_bytes of {} is above max_bytes of {}", min_bytes_,
         max_bytes_);
  }
  if (rule.filters.size() > kMaxChainLength) {
    fail(ErrorCode::limit_exceeded, "a rule has at most {} filters", kMaxChainLength);
  }
  for (const Choice& filter : rule.filters) filters_.push_back(&plugins.make_filter(filter));
  if (!rule.codec) return;
  codec_ = &plugins.make_codec(*rule.codec);
  require_claims(*codec_, "kind", kinds_);
  require_claims(*codec_, "dtype", dtypes_);
}

bool BoundRule::matches(std::string_view name, const Tensor& tensor) const {
  if (!allows(kinds_, tensor.kind()) || !allows(dtypes_, tensor.dtype()) ||
      (codec_ != nullptr && !(codec_->claims(tensor.kind()) && codec_->claims(tensor.dtype())))) {
    return false;
  }
  if (const size_t size = tensor.byte_size(); size < min_bytes_ || size > max_bytes_) return false;
  return names_.empty() || std::ranges::any_of(names_, [&](const std::string& pattern) {
           return matches_glob(pattern, name);
         });
}

}  // namespace tensorwire
