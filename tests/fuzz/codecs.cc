// Each codec's decode, with no format before it. An input is a kind, a dtype, a shape, parameters,
// and then arrays: each a dtype, a size and bytes.
#include <cmath>

#include "core/copy.h"
#include "core/envelope/codec_call.h"
#include "tests/fuzz/fields.h"
#include "tests/fuzz/findings.h"
#include "tests/fuzz/formats.h"
#include "tests/fuzz/targets.h"
#include "tests/support/random_tensors.h"
#include "tests/support/support.h"

namespace tensorwire::fuzz {
namespace {

constexpr size_t kMostNumbers = TW_MAX_RANK;
constexpr size_t kMostArrays = 4;

const std::vector<DType>& all_dtypes() {
  static const std::vector<DType> dtypes = DType::standard();
  return dtypes;
}

const std::vector<DType>& dtypes_of(const Codec& codec) {
  return codec.dtypes.empty() ? all_dtypes() : codec.dtypes;
}

std::string encode(const Codec& codec, const Tensor& tensor) {
  CodecCall call;
  call.encode(codec, tensor);
  std::string bytes;
  put_choice(bytes, codec.kinds, tensor.kind());
  put_choice(bytes, dtypes_of(codec), tensor.dtype());
  for (const Dims numbers : {tensor.shape(), Dims(call.parameters())}) {
    put_number(bytes, std::ssize(numbers));
    for (const int64_t number : numbers) put_number(bytes, number);
  }
  for (const Draft& array : call.arrays()) {
    std::string values(static_cast<size_t>(array.count) * array.dtype->width, '\0');
    pack(array, values.data());
    put_choice(bytes, all_dtypes(), DType(array.dtype));
    put_number(bytes, std::ssize(values));
    bytes += values;
  }
  return bytes;
}

std::vector<int64_t> take_numbers(Fields& fields) {
  std::vector<int64_t> numbers(fields.below(kMostNumbers + 1));
  for (int64_t& number : numbers) number = fields.number();
  return numbers;
}

// Refuses what the envelope would not show a codec, and validates the result as it does.
Tensor decode(const Codec& codec, std::string_view input, const Limits& limits) {
  Fields fields(input);
  const Kind kind = fields.choice(codec.kinds);
  const DType dtype = fields.choice(dtypes_of(codec));
  const std::vector<int64_t> shape = take_numbers(fields);
  const std::vector<int64_t> parameters = take_numbers(fields);
  if (!codec.claims(dtype) || std::ranges::any_of(shape, [](int64_t each) { return each < 0; })) {
    fail(ErrorCode::bad_data, "no header holds this tensor");
  }
  std::vector<Tensor> vectors;
  std::vector<Draft> arrays;
  while (!fields.empty() && arrays.size() < kMostArrays) {
    const DType type = fields.choice(all_dtypes());
    const std::string_view bytes = fields.bytes(static_cast<size_t>(fields.number()));
    if (type.width() == 0 || bytes.size() % type.width() != 0) {
      fail(ErrorCode::bad_data, "no part holds this array");
    }
    const auto count = static_cast<int64_t>(bytes.size() / type.width());
    vectors.push_back(Tensor::dense(exact_copy(bytes), type, {count}));
    arrays.push_back(Draft::of(vectors.back().arrays()[0]));
  }
  const tw_tensor shown{.struct_size = sizeof(tw_tensor),
                        .rank = static_cast<uint32_t>(shape.size()),
                        .kind = kind.abi(),
                        .dtype = dtype.abi(),
                        .shape = shape.data(),
                        .arrays = arrays.data(),
                        .array_stride = sizeof(Draft),
                        .array_count = static_cast<uint32_t>(arrays.size()),
                        .attribute_count = 0};
  const DecodeOptions options{.limits = limits, .allocator = exact_allocator};
  Delivery delivery(options);
  CodecCall call;
  call.decode(codec,
              {sizeof(tw_encoded), codec.abi.version, &shown, parameters.data(),
               static_cast<uint32_t>(parameters.size())},
              delivery, "input");
  const std::vector<Draft>& result = call.arrays();
  require(!kind.is_plain() || (result.size() == 1 && result[0].dtype == dtype.abi() &&
                               Dims(result[0].shape, result[0].rank) == Dims(shape)),
          "it gave another dtype or shape");
  Message message;
  delivery.add(message, "input", assemble(kind, dtype, shape, result));
  return message[0].tensor;
}

void require_within_bound(const Codec& codec, const Tensor& original, const Tensor& decoded) {
  tw_error_bound bound{sizeof bound, 0, 0};
  codec.abi.error_bound(codec.self.get(), &bound);
  const std::vector<float> values = decoded.to_vector<float>();
  for (size_t index = 0; const double before : original.to_vector<float>()) {
    const double after = values.at(index++);
    require(std::isfinite(before)
                ? std::abs(after - before) <= bound.absolute + (bound.relative * std::abs(before))
                : after == before || (std::isnan(after) && std::isnan(before)),
            "a value is past the error bound");
  }
}

// The codec with no options, and with each option that makes it write other bytes.
std::vector<const Codec*> encoders_of(const Codec& codec) {
  static const Registry to_float16 =
      Registry::Builder()
          .add_standard_plugins()
          .add_rule({.codec = Choice{"downcast", {{"to", "float16"}}}})
          .build();
  static const Codec* const downcast = to_float16.catalog().route("", Tensor::scalar(0.0F)).codec;
  if (codec.name == downcast->name) return {&codec, downcast};
  return {&codec};
}

bool read_encoded(const Codec& codec, std::string_view input) {
  const auto tensor = unless_refused([&] { return decode(codec, input, kLimits); });
  if (!tensor) return false;
  preview(*tensor);
  if (tensor->kind().is_standard()) {
    try {
      tensor->to_dense(kLimits);
    } catch (const Error& error) {
      require_plain_text(error);
    }
  }
  for (const Codec* encoder : encoders_of(codec)) {
    const Tensor again = decode(codec, encode(*encoder, *tensor), {});
    if (codec.has(TW_CODEC_LOSSY)) {
      require_within_bound(*encoder, *tensor, again);
    } else {
      require_same(*tensor, again, "encoded again");
    }
  }
  return true;
}

std::vector<std::string> codec_seeds(const Codec& codec) {
  constexpr size_t kMostSeeds = 32;
  constexpr size_t kLongestSeed = 256;
  std::vector<Tensor> tensors = seed_tensors();
  test::RandomTensors random(3);
  for (uint64_t seed = 0; seed < 100; ++seed) {
    tensors.push_back(codec.abi.sample != nullptr ? CodecCall().sample(codec, seed)
                                                  : random.tensor());
    if (seed % 4 == 0) tensors.push_back(random.view(DType::float32, random.shape(3)));
  }
  std::vector<std::string> seeds;
  for (const Tensor& tensor : tensors) {
    if (!codec.claims(tensor.kind()) || !codec.claims(tensor.dtype())) continue;
    for (const Codec* encoder : encoders_of(codec)) {
      std::string seed = encode(*encoder, tensor);
      if (seed.size() <= kLongestSeed && seeds.size() < kMostSeeds) {
        seeds.push_back(std::move(seed));
      }
    }
  }
  return seeds;
}

}  // namespace

std::vector<Target> codec_targets() {
  std::vector<Target> all;
  for (const PluginInfo& plugin : test::standard_registry().plugins()) {
    if (plugin.role != PluginInfo::Role::codec) continue;
    const Codec& codec = test::standard_registry().catalog().codec(plugin.name);
    all.push_back({"codec-" + plugin.name,
                   [&codec](std::string_view input) { return read_encoded(codec, input); },
                   [&codec] { return codec_seeds(codec); }});
  }
  return all;
}

}  // namespace tensorwire::fuzz
