#include <array>
#include <set>

#include "backends/wire/writer.h"
#include "tests/fuzz/formats.h"
#include "tests/support/random_tensors.h"
#include "tests/support/support.h"

namespace tensorwire::fuzz {
namespace {

using test::iota;
using test::message_of;
using test::RandomTensors;
using test::standard_registry;
using test::vector_of;

std::vector<Message> messages() {
  std::vector<Message> all(1);
  for (const Tensor& tensor : seed_tensors()) all.emplace_back().add(tensor);
  const Tensor tied = iota<float>({4});
  Message several = message_of({{"0", tied}, {"1", iota<int64_t>({1, 2})}, {"2", tied}});
  all.push_back(several);
  all.emplace_back(several).set_payload("step");
  all.emplace_back(several).metadata()["key"] = "value";
  for (uint64_t seed = 0; seed < 3; ++seed) all.push_back(RandomTensors(seed).message());
  return all;
}

// A rule for each codec and filter that is loaded. A second filter follows, since one that only
// rearranges is dropped when it is alone.
std::vector<Rule> rules() {
  std::vector<Rule> all;
  for (const PluginInfo& plugin : standard_registry().plugins()) {
    if (plugin.role == PluginInfo::Role::codec) {
      all.push_back({.codec = Choice{plugin.name}});
    } else {
      all.push_back({.filters = {{plugin.name}}});
      all.push_back({.filters = {{plugin.name}, {"lz4"}}});
    }
  }
  return all;
}

std::string several_frames(const Message& message) {
  wire::Writer writer;
  writer.start(standard_registry(), {}, true);
  for (const auto& [name, tensor] : message) {
    writer.add(name, tensor);
    writer.close_frame();
  }
  writer.close_last_frame(Buffer::copy("step"), {{"key", "value"}});
  Output out;
  writer.write(out);
  return out.take().copy_to_string();
}

}  // namespace

// Small, since a fuzzer is slow on long inputs, and plain enough that every format takes some.
std::vector<Tensor> seed_tensors() {
  const Tensor ids = vector_of<int64_t>({0, 2});
  std::vector<Tensor> all = {
      Tensor::scalar(1.5),
      iota<int16_t>({3, 2}).transpose(),
      iota<uint8_t>({2}).broadcast_to({3, 2}),
      iota<float>({0, 3}),
      iota<float>({3, 2}).with_lod({{0, 1, 3}}),
      Tensor::zeros(DType::qint8, {2, 2})
          .with_quantization(Quantization::per_channel({1, 2}, {0, 3}, 1)),
      Tensor::sparse_coo(ids.reshape({1, 2}), iota<float>({2, 2}), {3, 2}, true),
      Tensor::selected_rows(ids, iota<float>({2, 2}), 9),
      Tensor::strings(std::vector<std::string>{"one", "", "three"}, {3}),
      Tensor::from_arrays(Kind::define("sparse_csr"), DType::float32, {2, 3},
                          std::array{vector_of<int64_t>({0, 1, 2}), ids, iota<float>({2})})};
  RandomTensors random(1);
  for (const DType dtype : {DType::boolean, DType::int32, DType::bfloat16, DType::complex64}) {
    all.push_back(random.dense(dtype, {2, 3}));
  }
  return all;
}

Message new_base() {
  Message base = message_of({{"weights", Tensor::zeros(DType::float32, {8, 80})},
                             {"halves", Tensor::zeros(DType::bfloat16, {900})},
                             {"counts", Tensor::zeros(DType::int64, {40})}});
  RandomTensors random(2);
  for (float& value : base.at("weights").mutable_values<float>()) {
    value = static_cast<float>(random.number(-99, 99)) / 16;
  }
  for (uint16_t& bits : base.at("halves").mutable_values<uint16_t>()) {
    bits = static_cast<uint16_t>(0x3c00 + random.number(0, 300));
  }
  return base;
}

std::vector<std::string> format_seeds(const Format& format) {
  std::set<std::string> seeds;
  const auto add = [&](const Message& message, const EncodeOptions& options,
                       const Registry& registry = standard_registry()) {
    try {
      seeds.insert(encode(format, message, registry, options).copy_to_string());
    } catch (const Error& error) {
      if (error.code() != ErrorCode::unsupported) throw;
    }
  };
  for (const Message& message : messages()) add(message, {});

  const Message base = new_base();
  const Message changed = new_base();
  changed.at("weights").mutable_values<float>()[77] = 1;
  changed.at("counts").copy_from(iota<int64_t>({40}));
  add(changed, {.checksum = true});
  add(changed, {.compress = true});
  add(changed, {.checksum = true, .compress = true});
  if (format.family == Format::Family::native) {
    for (const Rule& rule : rules()) {
      add(changed, {}, Registry::Builder().add_standard_plugins().add_rule(rule).build());
    }
    add(changed, {.base = &base});
    add(changed, {.checksum = true, .compress = true, .base = &base});
  }
  if (format.name == "wire") {
    const Tensor tied = iota<float>({4});
    seeds.insert(
        several_frames(message_of({{"a", tied}, {"b", seed_tensors().back()}, {"c", tied}})));
  }
  return {seeds.begin(), seeds.end()};
}

}  // namespace tensorwire::fuzz
