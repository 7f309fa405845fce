#include "python/native/values.h"

#include <algorithm>

#include "core/copy.h"
#include "core/layout.h"
#include "core/record.h"
#include "core/threads.h"
#include "python/native/bytes.h"

namespace tensorwire::python {
namespace {

constexpr Imported kRestorer("tensorwire._adapters", "Restorer");
constexpr Imported kAdapter("tensorwire._adapters", "adapter");
constexpr Imported kCheckFill("tensorwire._adapters", "check_fill");
constexpr Imported kClaim("tensorwire._adapters", "claim");
constexpr Imported kFill("tensorwire._adapters", "fill");

bool is_hint(const Array& attribute) {
  return std::string_view(attribute.name).starts_with(kHintPrefix);
}

bool is_read_only(const Array& array) { return array.count != 0 && !array.storage.writable(); }

bool runs_backwards(const Array& array) {
  return std::ranges::any_of(array.steps(), [](int64_t stride) { return stride < 0; });
}

// Writable copies of stretches of memory. Those that overlap are copied as one, so they still do.
class Copies {
 public:
  void want(const Array& array) {
    const std::span<const std::byte> memory = span_of(array);
    stretches_.push_back({memory.data(), memory.size(), {}});
  }

  void make(Delivery& budget) {
    merge();
    struct Task {
      std::byte* to;
      const std::byte* from;
      size_t size;
    };
    std::vector<Task> tasks;
    size_t total = 0;
    for (const Stretch& stretch : stretches_) total += stretch.size;
    budget.charge(total);
    const Unlocked unlocked(total);
    for (Stretch& stretch : stretches_) {
      const size_t lead = reinterpret_cast<uintptr_t>(stretch.from) % alignof(std::max_align_t);
      stretch.to = Buffer::allocate(lead + stretch.size).slice(lead);
      for (size_t at = 0; at < stretch.size; at += kTaskBytes) {
        tasks.push_back({stretch.to.mutable_data() + at, stretch.from + at,
                         std::min(kTaskBytes, stretch.size - at)});
      }
    }
    parallel_for(
        tasks.size(),
        [&](size_t at) {
          copy_block(tasks[at].to, tasks[at].from, tasks[at].size, caching_for(total));
        },
        total >= kParallelBytes);
  }

  // The copy of an array that was wanted.
  Draft of(const Array& array) const {
    const Stretch& stretch =
        *std::prev(std::ranges::upper_bound(stretches_, array.first(), {}, &Stretch::from));
    Draft draft{array, &stretch.to};
    draft.data = stretch.to.data() + (array.first() - stretch.from);
    return draft;
  }

 private:
  // A huge page, so that two threads do not wait for the same fresh one.
  static constexpr size_t kTaskBytes = size_t{2} << 20;

  struct Stretch {
    const std::byte* from;
    size_t size;
    Buffer to;
  };

  void merge() {
    std::ranges::sort(stretches_, {}, &Stretch::from);
    std::vector<Stretch> merged;
    for (const Stretch& next : stretches_) {
      if (merged.empty() || next.from >= merged.back().from + merged.back().size) {
        merged.push_back(next);
      } else {
        Stretch& last = merged.back();
        last.size = std::max(last.size, static_cast<size_t>(next.from - last.from) + next.size);
      }
    }
    stretches_ = std::move(merged);
  }

  std::vector<Stretch> stretches_;
};

}  // namespace

std::string_view attribute_text(const Tensor& tensor, std::string_view name) {
  for (const Array& attribute : tensor.attributes()) {
    if (attribute.name == name) {
      return {static_cast<const char*>(attribute.data), attribute.byte_size()};
    }
  }
  return {};
}

Values::Values(const Message& message, Framework framework, const Targets& targets,
               const DecodeOptions& options)
    : message_(message), framework_(framework), targets_(targets), budget_(options) {
  check_targets(options);
  make_writable();
}

void Values::check_targets(const DecodeOptions& options) const {
  for (const auto& [name, target] : targets_.objects) {
    if (!message_.contains(name) && (!options.only || options.only(name))) {
      fail(ErrorCode::not_found, "there is no tensor {} to fill its target", quote(name));
    }
  }
}

nb::handle Values::target_of(std::string_view name) const {
  if (targets_.objects.empty()) return {};
  const auto found = targets_.objects.find(std::string(name));
  return found != targets_.objects.end() ? nb::handle(found->second) : nb::handle();
}

bool Values::goes_to_torch(std::string_view origin) const {
  return framework_ == Framework::torch ||
         (framework_ == Framework::original && origin.starts_with("torch"));
}

// torch has no read-only tensors, and SciPy sorts indices in place.
bool Values::needs_writable(std::string_view name, const Tensor& tensor) const {
  const std::string_view origin = attribute_text(tensor, kOriginHint);
  return (goes_to_torch(origin) || origin.starts_with("scipy")) && tensor.kind() != Kind::string &&
         !target_of(name).is_valid();
}

void Values::make_writable() {
  Copies copies;
  std::vector<size_t> waiting;
  for (size_t index = 0; index < message_.size(); ++index) {
    const auto& [name, tensor] = message_[index];
    // Elements that share memory, as in a broadcast, cannot be written one by one.
    const bool expands = budget_.options().copy &&
                         std::ranges::any_of(tensor.arrays(), may_overlap_itself) &&
                         !target_of(name).is_valid();
    if (!expands && !needs_writable(name, tensor)) continue;
    copies_.resize(message_.size());
    if (expands || std::ranges::any_of(tensor.arrays(), runs_backwards)) {
      budget_.charge(stored_size(tensor));
      const Unlocked unlocked(tensor.byte_size());
      copies_[index] = tensor.clone();
    } else if (std::ranges::any_of(tensor.arrays(), is_read_only)) {
      waiting.push_back(index);
      for (const Array& array : tensor.arrays()) {
        if (is_read_only(array)) copies.want(array);
      }
    }
  }
  if (waiting.empty()) return;
  copies.make(budget_);
  std::vector<Draft> drafts;
  for (const size_t index : waiting) {
    const Tensor& tensor = message_[index].tensor;
    drafts.clear();
    for (const Array& array : tensor.arrays()) {
      drafts.push_back(is_read_only(array) ? copies.of(array) : Draft::of(array));
    }
    for (const Array& attribute : tensor.attributes()) drafts.push_back(Draft::of(attribute));
    copies_[index] =
        assemble(tensor.kind(), tensor.dtype(), tensor.shape(), drafts, tensor.attributes().size());
  }
}

nb::object Values::make(size_t index) {
  const auto& [name, tensor] = message_[index];
  try {
    const nb::handle target = target_of(name);
    if (!target.is_valid()) {
      return convert(!copies_.empty() && copies_[index] ? copies_[index] : tensor);
    }
    if (!targets_.direct.contains(name)) {
      if (!claims_.is_valid()) claims_ = nb::dict();
      kClaim(target, Tensor(tensor), claims_);
      unfilled_.push_back(index);
      return nb::borrow(target);
    }
    for (const Array& attribute : tensor.attributes()) {
      if (!is_hint(attribute)) {
        fail(ErrorCode::unsupported, "its target cannot hold attribute {}", quote(attribute.name));
      }
    }
    return nb::borrow(target);
  } catch (...) {
    rethrow_within("tensor " + quote(name));
  }
}

void Values::fill_targets() const { for_each_unfilled(kFill); }

void Values::check_fills() const { for_each_unfilled(kCheckFill); }

void Values::for_each_unfilled(const Imported& function) const {
  for (const size_t index : unfilled_) {
    const auto& [name, tensor] = message_[index];
    try {
      function(target_of(name), Tensor(tensor));
    } catch (...) {
      rethrow_within("tensor " + quote(name));
    }
  }
}

nb::object Values::make_bytes(size_t index) {
  const Buffer bytes = message_[index].tensor.bytes();
  budget_.charge(bytes.size());
  return bytes_of(bytes);
}

// The common types, for which the adapters would cost more than all else. Null for the others.
nb::object Values::convert_directly(const Tensor& tensor, std::string_view origin) {
  if (!std::ranges::all_of(tensor.attributes(), is_hint)) return {};
  if (tensor.kind() == Kind::string) {
    const bool has_own_type =
        origin.starts_with("numpy.StringDType") ||
        (framework_ == Framework::original && (origin == "tensorflow" || origin == "tensorwire"));
    return has_own_type ? nb::object() : array_of_strings(tensor, budget_);
  }
  if (!tensor.kind().is_plain() || !numpy_has(tensor.dtype())) return {};
  const Array& array = tensor.arrays()[0];
  if (!goes_to_torch(origin)) {
    if (origin == kScalarOrigin) return scalar_of(arrays_(array));
    return origin.empty() || framework_ == Framework::numpy ? arrays_(array) : nb::object();
  }
  if ((!origin.empty() && origin != "torch") || !attribute_text(tensor, kRequiresGrad).empty()) {
    return {};
  }
  if (!torch_from_numpy_.is_valid()) torch_from_numpy_ = kAdapter("torch").attr("from_numpy");
  return torch_from_numpy_(torch_arrays_(array));
}

nb::object Values::convert(const Tensor& tensor) {
  constexpr size_t kLongestOrigin = 64;
  const std::string_view origin = attribute_text(tensor, kOriginHint).substr(0, kLongestOrigin);
  if (nb::object value = convert_directly(tensor, origin); value.is_valid()) return value;
  if (!restorer_.is_valid()) {
    constexpr std::array kNames = {"", "numpy", "torch"};
    const uint64_t budget = budget_.options().limits.max_allocation;
    restorer_ = kRestorer(kNames.at(static_cast<size_t>(framework_)), budget).attr("restore");
  }
  return restorer_(Tensor(tensor), decode_text(origin, "replace"));
}

}  // namespace tensorwire::python
