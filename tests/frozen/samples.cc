#include "tests/frozen/samples.h"

#include <array>
#include <cstring>
#include <functional>

namespace tensorwire::frozen {
namespace {

// Well mixed, and the same everywhere.
uint64_t noise(uint64_t index) {
  uint64_t bits = (index + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 32)) * 0x9e3779b97f4a7c15;
  return bits ^ (bits >> 29);
}

using Bits = std::function<uint64_t(uint64_t index)>;

// `bytes` of `dtype`, made of the low `unit` bytes of one number after another.
Tensor filled(DType dtype, size_t bytes, size_t unit, const Bits& bits) {
  const Buffer values = Buffer::allocate(bytes);
  for (size_t index = 0; index < bytes / unit; ++index) {
    const uint64_t value = bits(index);
    std::memcpy(values.mutable_data() + (index * unit), &value, unit);
  }
  return Tensor::dense(values, dtype, {static_cast<int64_t>(bytes / dtype.width())});
}

Tensor vector_of(DType dtype, size_t count, const Bits& bits) {
  return filled(dtype, count * dtype.width(), dtype.width(), bits);
}

Tensor counting(DType dtype, size_t count, uint64_t first = 0) {
  return vector_of(dtype, count, [&](uint64_t index) { return first + index; });
}

template <class T>
Tensor values(std::vector<T> all, Dims shape) {
  return Tensor::adopt(std::move(all), shape);
}

// Floats with a random sign and mantissa, and exponents that thin out below that of 1.
Bits weights(unsigned exponent_bits, unsigned mantissa_bits) {
  return [=](uint64_t index) {
    const uint64_t random = noise(index);
    const uint64_t bias = (uint64_t{1} << (exponent_bits - 1)) - 1;
    const uint64_t exponent = bias - static_cast<uint64_t>(__builtin_ctzll(noise(random) | 0x100));
    return (random >> 63 << (exponent_bits + mantissa_bits)) | (exponent << mantissa_bits) |
           (random & ((uint64_t{1} << mantissa_bits) - 1));
  };
}

Tensor float32s(size_t count) { return vector_of(DType::float32, count, weights(8, 23)); }

// `tensor` with `change(element, index)` in place of each element.
Tensor changed(const Tensor& tensor, const std::function<uint64_t(uint64_t, uint64_t)>& change) {
  const size_t width = tensor.dtype().width();
  const Buffer bytes = tensor.bytes();
  return vector_of(tensor.dtype(), bytes.size() / width, [&](uint64_t index) {
    uint64_t value = 0;
    std::memcpy(&value, bytes.data() + (index * width), width);
    return change(value, index);
  });
}

Rule filtering(const std::string& pattern, const std::vector<std::string>& filters) {
  Rule rule{.names = {pattern}};
  for (const std::string& name : filters) rule.filters.push_back({name});
  return rule;
}

Sample dtypes() {
  // Spelled out, since a name or a width that changed would break every file that has it.
  const std::vector<std::pair<size_t, std::vector<std::string_view>>> by_width = {
      {1, {"bool", "int8", "uint8", "qint8", "quint8", "int4", "uint4", "float4_e2m1fn_x2"}},
      {1, {"float8_e4m3fn", "float8_e4m3fnuz", "float8_e4m3b11fnuz"}},
      {1, {"float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"}},
      {2, {"int16", "uint16", "float16", "bfloat16", "qint16", "quint16"}},
      {4, {"int32", "uint32", "float32", "complex32", "qint32"}},
      {8, {"int64", "uint64", "float64", "complex64"}},
      {16, {"complex128"}}};
  Message message;
  for (const auto& [width, names] : by_width) {
    for (const std::string_view name : names) {
      uint64_t mask = name.ends_with("int4") ? 7 : 0xff;
      if (name == "bool") mask = 1;
      const Bits bits = [&](uint64_t index) { return noise(index + message.size()) & mask; };
      message.add(name, filled(DType::find(name).value(), 6 * width, 1, bits).reshape({2, 3}));
    }
  }
  // -0, infinity, a signalling NaN, a NaN with a payload, and the least subnormal.
  const std::array<uint32_t, 5> special = {0x80000000, 0x7f800000, 0x7f800001, 0xffc12345, 1};
  message.add("special", vector_of(DType::float32, special.size(),
                                   [&](uint64_t index) { return special.at(index); }));
  return {"dtypes", message};
}

Sample filters() {
  const Bits repeating = [](uint64_t index) { return noise(index % 37) % 1000; };
  Message message;
  for (const char* name : {"zstd", "lz4", "shuffle_zstd", "shuffle_lz4"}) {
    message.add(name, vector_of(DType::int32, 400, repeating));
  }
  message.add("zstd.tied", message.at("zstd").reshape({20, 20}).transpose());
  message.add("zstd.skipped", vector_of(DType::uint8, 200, noise));
  message.add("zstd.strings", Tensor::strings(std::vector<std::string>(50, "token"), {50}));
  message.add("shuffle_zstd.bytes", vector_of(DType::uint8, 400, repeating));

  message.add("float.float16", vector_of(DType::float16, 1500, weights(5, 10)));
  message.add("float.bfloat16", vector_of(DType::bfloat16, 1500, weights(8, 7)));
  message.add("float.float32", float32s(1000));
  message.add("float.float64", vector_of(DType::float64, 600, weights(11, 52)));
  message.add("float.complex64", filled(DType::complex64, 2400, 4, weights(8, 23)));
  message.add("float.float8", vector_of(DType::float8_e5m2, 1500, weights(5, 2)));
  message.add("float.constant", vector_of(DType::float32, 500, [](auto) { return 0x3f800000U; }));
  message.add("float.runs", vector_of(DType::float32, 20000, [](uint64_t index) {
                return index % 611 == 0 ? noise(index) : 0x3f800000;
              }));
  message.add("float.pruned", changed(float32s(1500), [](uint64_t value, uint64_t index) {
                return noise(index + 7) % 4 == 0 ? value : value & 0x80000000;
              }));

  // Values that the narrow type holds exactly, and some that are too large for it.
  const auto masked = [](uint64_t mask) {
    return changed(float32s(40), [&](uint64_t value, uint64_t) { return value & mask; });
  };
  message.add("bfloat16", masked(0xffff0000));
  message.add("float16", masked(0xffffe000));
  message.add("float16.too_large", values<float>({1, 0x1.234568p+20F}, {2}));

  return {"filters",
          message,
          {filtering("zstd*", {"zstd"}),
           filtering("lz4", {"lz4"}),
           filtering("shuffle_zstd*", {"shuffle", "zstd"}),
           filtering("shuffle_lz4", {"shuffle", "lz4"}),
           filtering("float.*", {"float"}),
           {.names = {"bfloat16"}, .codec = Choice{"downcast"}},
           {.names = {"float16*"}, .codec = Choice{"downcast", {{"to", "float16"}}}}}};
}

Sample delta() {
  Message base;
  Message next;
  const auto add = [&](const char* name, const Tensor& old, uint64_t every, bool slightly) {
    base.add(name, old);
    next.add(name, changed(old, [&](uint64_t value, uint64_t index) {
               if (every == 0 || noise(index + 3) % every != 0) return value;
               return slightly ? value + (noise(index + 5) % 7) - 3 : noise(value) % 3;
             }));
  };
  add("unchanged", float32s(300), 0, false);
  add("replaced", float32s(3000), 10, false);
  add("nudged", vector_of(DType::bfloat16, 8000, weights(8, 7)), 3, true);
  add("bytes", vector_of(DType::uint8, 2000, noise), 50, true);
  add("wide", vector_of(DType::int64, 500, noise), 20, true);
  add("then_zstd", float32s(1000), 2, false);
  add("two_blocks", vector_of(DType::int64, 140000, noise), 2000, true);
  const auto rows = [](const Tensor& all) {
    return Tensor::selected_rows(counting(DType::int64, 20), all.reshape({20, 10}), 100);
  };
  base.add("rows", rows(float32s(200)));
  next.add("rows", rows(changed(float32s(200), [](uint64_t value, uint64_t index) {
             return index == 17 ? 0 : value;
           })));
  next.add("new", counting(DType::int16, 100));
  return {"delta", next, {filtering("then_zstd", {"delta", "zstd"})}, true, base};
}

}  // namespace

Message kinds() {
  const Tensor tied = counting(DType::int16, 6).reshape({2, 3});
  Message message;
  message.add("dense", tied.with_lod({{0, 1, 2}, {0, 1, 2}}));
  message.add("transposed", tied.transpose());
  message.add("reversed", counting(DType::int32, 3, 10).flip(0));
  message.add("broadcast", counting(DType::uint8, 2, 20).broadcast_to({3, 2}));
  message.add("windows",
              Tensor::strided(counting(DType::int8, 4, 30).bytes(), DType::int8, {3, 2}, {1, 1}));
  message.add("scalar", Tensor::scalar(-2.5).with_attribute("hint.own", Tensor::scalar(true)));
  message.add("empty", Tensor::zeros(DType::float32, {0, 3}));
  message.add("coo", Tensor::sparse_coo(values<int64_t>({int64_t{1} << 32, 0, 0}, {1, 3}),
                                        float32s(3), {int64_t{1} << 33}));
  message.add("hybrid",
              Tensor::sparse_coo(values<int32_t>({0, 2}, {1, 2}),
                                 counting(DType::int8, 4, 40).reshape({2, 2}), {3, 2}, true));
  message.add("rows", Tensor::selected_rows(values<int32_t>({7, 3, 7}, {3}),
                                            counting(DType::uint16, 3, 50).reshape({3, 1}), 1000));
  message.add("csr", Tensor::from_arrays(Kind::define("sparse_csr"), DType::int8, {2, 5},
                                         std::array{values<int32_t>({0, 2, 3}, {3}),
                                                    values<int32_t>({4, 0, 1}, {3}),
                                                    counting(DType::int8, 3, 60)}));
  message.add(std::string_view("\xff\0name", 6),
              Tensor::strings(std::vector<std::string>{{"a\0b", 3}, "", "\xff", "é"}, {2, 2}));
  message.add("per_tensor",
              counting(DType::quint8, 2, 70).with_quantization(Quantization::per_tensor(0.5, 3)));
  message.add("per_channel",
              counting(DType::qint8, 2, 80)
                  .with_quantization(Quantization::per_channel({0.25, 2}, {-1, 1}, 0)));
  message.set_payload(std::string_view("step\0 42", 8));
  message.metadata() = {{"", "no key"}, {"model", "tiny"}, {"raw\xff", std::string("\0\xfe", 2)}};
  return message;
}

std::vector<Sample> samples() {
  return {{"kinds", kinds()}, {"unsummed", kinds(), {}, false},
          {"empty", {}},      dtypes(),
          filters(),          delta()};
}

Sample large() {
  const Bits periodic = [](uint64_t index) { return noise(index % 101); };
  const Bits rare = [](uint64_t index) { return index % 997 == 0 ? weights(8, 23)(index) : 0; };
  Message message;
  message.add("small", counting(DType::int32, 3));
  message.add("plain", vector_of(DType::int64, 135000, periodic));
  // Its blocks are a byte short of 1 MiB.
  message.add("odd_width", vector_of(DType::define("frozen.rgb", 3, 1), 350000, periodic));
  message.add("zstd", vector_of(DType::int64, 135000, periodic));
  message.add("float", vector_of(DType::float32, 280000, rare));
  message.add("tied", message.at("plain").reshape({1000, 135}));
  message.set_payload("last");
  message.metadata()["frames"] = "several";
  return {
      "large", message, {filtering("zstd", {"shuffle", "zstd"}), filtering("float", {"float"})}};
}

Registry registry_for(const Sample& sample) {
  Registry::Builder builder;
  builder.add_standard_plugins();
  for (const Rule& rule : sample.rules) builder.add_rule(rule);
  return builder.build();
}

std::vector<Format> native_formats() {
  std::vector<Format> native;
  for (const Format& format : formats()) {
    if (format.family == Format::Family::native) native.push_back(format);
  }
  return native;
}

std::string file_name(const Sample& sample, const Format& format) {
  return sample.name + (format.extension.empty() ? "." + std::string(format.name)
                                                 : std::string(format.extension));
}

}  // namespace tensorwire::frozen
