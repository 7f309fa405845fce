// Each filter, called through its C table. An input is a dtype, a misalignment, the number of
// elements in the raw block, and the stored bytes.
#include <array>

#include "core/envelope/catalog.h"
#include "core/envelope/plugin_error.h"
#include "tests/fuzz/fields.h"
#include "tests/fuzz/findings.h"
#include "tests/fuzz/targets.h"
#include "tests/plugins/weights.h"

namespace tensorwire::fuzz {
namespace {

constexpr size_t kLargestBlock = size_t{1} << 20;
constexpr std::array<DType, 10> kDTypes = {
    DType::bfloat16, DType::float32,   DType::float64,    DType::float16,       DType::uint8,
    DType::int64,    DType::complex64, DType::complex128, DType::float8_e4m3fn, DType::int16};

// Bytes that look like trained weights of about this width.
std::string weights_of(DType dtype, size_t size) {
  static const std::array patterns = {test::weights(DType::bfloat16, {20'011}),
                                      test::weights(DType::float32, {10'007}),
                                      test::weights(DType::float64, {5'003})};
  const Buffer pattern = patterns[std::min<size_t>(dtype.width() / 4, 2)].bytes();
  std::string bytes;
  while (bytes.size() < size) bytes += pattern.text().substr(0, size - bytes.size());
  return bytes;
}

// Calls on blocks of one dtype and raw size. The base is `weights_of` those.
class Calls {
 public:
  Calls(const Filter& filter, DType dtype, size_t size, size_t misalignment)
      : filter_(filter), dtype_(dtype), size_(size), misalignment_(misalignment) {
    if (filter.has(TW_FILTER_USES_BASE)) base_ = copy(weights_of(dtype, size));
  }

  // Nothing if the filter skips it.
  std::optional<Buffer> encode(std::string_view raw) const {
    return run(filter_.abi.encode, copy(raw), size_ + (size_ / 64) + 1024, 0);
  }

  // Nothing if it is refused.
  std::optional<Buffer> decode(std::string_view stored) const {
    const Buffer input = copy(stored);
    const auto attempt = [&](char filler) {
      return unless_refused([&] { return run(filter_.abi.decode, input, size_, filler).value(); });
    };
    std::optional<Buffer> raw = attempt(0);
    if (filter_.abi.check != nullptr) require_same_in_place(input, raw);
    if (raw) require(attempt(-1).value().text() == raw->text(), "some output was left unwritten");
    return raw;
  }

  void require_round_trip(std::string_view raw) const {
    const std::optional<Buffer> stored = encode(raw);
    if (!stored) return;
    const std::optional<Buffer> again = decode(stored->text());
    require(again && again->text() == raw, "a block did not come back from encode and decode");
  }

 private:
  Buffer copy(std::string_view bytes) const { return exact_copy(bytes, misalignment_); }

  template <class Entry, class... Results>
  tw_status call(Entry entry, const Buffer& input, const Buffer& output, const Buffer& base,
                 Results... results) const {
    const tw_block block{sizeof(tw_block), filter_.abi.version, dtype_.abi(),
                         input.data(),     input.size(),        output.mutable_data(),
                         output.size(),    base.data(),         base.size()};
    PluginError error;
    const tw_status status = entry(filter_.self.get(), &block, results..., &error);
    if (status != TW_OK && status != TW_SKIP) error.raise(status, "filter", filter_.name);
    return status;
  }

  std::optional<Buffer> run(decltype(tw_filter::encode) entry, const Buffer& input, size_t capacity,
                            char filler) const {
    const Buffer output = copy(std::string(capacity, filler));
    uint64_t written = 0;
    if (call(entry, input, output, base_, &written) == TW_SKIP) return std::nullopt;
    require(written <= capacity, "it claims more output than there is room for");
    return output.slice(0, written);
  }

  void require_same_in_place(const Buffer& input, const std::optional<Buffer>& raw) const {
    const auto passed = unless_refused([&] { return call(filter_.abi.check, input, {}, base_); });
    require(passed.has_value() == (raw && raw->size() == size_), "check and decode disagree");
    if (!passed) return;
    const Buffer live = copy(base_.text());
    call(filter_.abi.patch, input, live, live);
    require(live.text() == raw->text(), "patch and decode disagree");
  }

  const Filter& filter_;
  DType dtype_;
  size_t size_;
  size_t misalignment_;
  Buffer base_;
};

// The fuzzer's bytes as a raw block: as they are, or as the bits that differ from the base.
std::string as_raw(const Filter& filter, DType dtype, std::string_view bytes) {
  std::string raw(bytes.substr(0, bytes.size() - (bytes.size() % dtype.width())));
  if (filter.has(TW_FILTER_USES_BASE)) {
    std::ranges::transform(raw, weights_of(dtype, raw.size()), raw.begin(), std::bit_xor<>());
  }
  return raw;
}

bool read_block(const Filter& filter, std::string_view input) {
  Fields fields(input);
  const DType dtype = fields.choice(kDTypes);
  const size_t misalignment = fields.below(8);
  const auto count = static_cast<size_t>(fields.number());
  const std::string_view stored = fields.bytes(kLargestBlock);
  if (count == 0 || count > kLargestBlock / dtype.width()) return false;

  if (const std::string raw = as_raw(filter, dtype, stored); !raw.empty()) {
    Calls(filter, dtype, raw.size(), misalignment).require_round_trip(raw);
  }
  const size_t size = count * dtype.width();
  const Calls calls(filter, dtype, size, misalignment);
  const std::optional<Buffer> raw = calls.decode(stored);
  if (!raw || raw->size() != size) return false;
  calls.require_round_trip(raw->text());
  return true;
}

// Blocks of every size, but only those whose stored form is short enough to mutate quickly.
std::vector<std::string> filter_seeds(const Filter& filter) {
  constexpr size_t kLongestSeed = 8 << 10;
  std::vector<std::string> seeds;
  for (const DType dtype : kDTypes) {
    for (const int64_t count : {5, 130, 1'100, 20'000}) {
      const size_t size = static_cast<size_t>(count) * dtype.width();
      const Tensor base = Tensor::dense(Buffer::copy(weights_of(dtype, size)), dtype, {count});
      for (const Tensor& raw : {base, test::replaced(base, 0.01), test::nudged(base, 0.3),
                                test::replaced(Tensor::zeros(dtype, {count}), 0.02)}) {
        const std::optional<Buffer> stored =
            Calls(filter, dtype, size, 0).encode(raw.bytes().text());
        if (!stored || stored->size() > kLongestSeed) continue;
        std::string& seed = seeds.emplace_back();
        put_choice(seed, kDTypes, dtype);
        put_number(seed, std::ssize(seeds) % 8);
        put_number(seed, count);
        seed += stored->text();
      }
    }
  }
  return seeds;
}

}  // namespace

std::vector<Target> filter_targets() {
  std::vector<Target> all;
  for (const PluginInfo& plugin : test::standard_registry().plugins()) {
    if (plugin.role != PluginInfo::Role::filter) continue;
    const Filter& filter = test::standard_registry().catalog().filter(plugin.name);
    all.push_back({"filter-" + plugin.name,
                   [&filter](std::string_view input) { return read_block(filter, input); },
                   [&filter] { return filter_seeds(filter); }});
  }
  return all;
}

}  // namespace tensorwire::fuzz
