// portable_bytes write FOLDER   saves one message with each filter, in each native format
// portable_bytes check FOLDER   on any machine: reads each file, and must encode the same bytes
#include <fmt/format.h>

#include <filesystem>
#include <iostream>

#include "tests/plugins/weights.h"

namespace tensorwire::test {
namespace {

// More than one block of float32, and no whole number of vectors.
constexpr int64_t kLength = 300'007;

struct Variant {
  std::string name;
  Registry registry = standard_registry();
  bool compress = false;
  bool delta = false;
  bool lossy = false;
};

Registry with_rule(const Rule& rule) {
  return Registry::Builder().add_standard_plugins().add_rule(rule).build();
}

// Alone, a filter that rearranges or uses a base leaves no trace, so it needs a variant of its own.
std::vector<Variant> variants() {
  std::vector<Variant> all = {{.name = "plain"},
                              {.name = "compress", .compress = true},
                              {.name = "compress+delta", .compress = true, .delta = true},
                              {"shuffle+zstd", with_rule({.filters = {{"shuffle"}, {"zstd"}}})}};
  for (const PluginInfo& plugin : standard_registry().plugins()) {
    if (plugin.name == "delta") {
      all.push_back({.name = plugin.name, .delta = true});
    } else if (plugin.role == PluginInfo::Role::filter) {
      all.push_back({plugin.name, with_rule({.filters = {{plugin.name}}})});
    }
  }
  for (const char* to : {"bfloat16", "float16"}) {
    const Rule rule{.names = {"float32"}, .codec = Choice{"downcast", {{"to", to}}}};
    all.push_back({.name = to, .registry = with_rule(rule), .lossy = true});
  }
  return all;
}

Message new_base() {
  return message_of({{"float64", weights(DType::float64, {kLength / 4})},
                     {"float32", weights(DType::float32, {kLength})},
                     {"bfloat16", weights(DType::bfloat16, {kLength})},
                     {"int32", iota<int32_t>({kLength / 4})}});
}

Message new_message(const Message& base) {
  Message message = message_of({{"float64", replaced(base.at("float64"), 0.5)},
                                {"float32", nudged(base.at("float32"), 0.01)},
                                {"bfloat16", nudged(base.at("bfloat16"), 0.1)},
                                {"int32", replaced(base.at("int32"), 0.01)}});
  RandomTensors random(1);
  for (int count = 0; count < 100; ++count) message.add(random.tensor());
  return message;
}

template <class Visit>
void for_each_file(const std::string& folder, const Message& base, Visit visit) {
  for (const Variant& variant : variants()) {
    const EncodeOptions options{
        .checksum = true, .compress = variant.compress, .base = variant.delta ? &base : nullptr};
    for (const Format& format : formats()) {
      if (format.family != Format::Family::native) continue;
      visit(fmt::format("{}/{}.{}", folder, variant.name, format.name), format, variant, options);
    }
  }
}

void write_all(const std::string& folder) {
  std::filesystem::create_directories(folder);
  save(folder + "/base.tw", new_base(), standard_registry());
  const Message base = load(folder + "/base.tw", standard_registry());
  save(folder + "/message.tw", new_message(base), standard_registry());
  const Message message = load(folder + "/message.tw", standard_registry());
  for_each_file(folder, base,
                [&](const std::string& path, const Format& format, const Variant& variant,
                    const EncodeOptions& options) {
                  const BufferChain bytes = encode(format, message, variant.registry, options);
                  write_file(path, bytes.copy_to_string());
                  if (variant.lossy) {
                    save(path + ".tw", decode(format, bytes, standard_registry()),
                         standard_registry());
                  }
                });
}

bool check_all(const std::string& folder) {
  const Message base = load(folder + "/base.tw", standard_registry());
  const Message message = load(folder + "/message.tw", standard_registry());
  bool passed = true;
  for_each_file(
      folder, base,
      [&](const std::string& path, const Format& format, const Variant& variant,
          const EncodeOptions& options) {
        const Message expected = variant.lossy ? load(path + ".tw", standard_registry()) : message;
        const auto differs =
            difference(load(format, path, standard_registry(), {.base = options.base}), expected);
        const std::string bytes =
            encode(format, message, variant.registry, options).copy_to_string();
        const bool same_bytes = bytes == read_file(path);
        std::cout << fmt::format("{}: {}; {} {} bytes\n", path, differs.value_or("same values"),
                                 same_bytes ? "same" : "DIFFERENT", bytes.size());
        passed = passed && !differs && same_bytes;
      });
  return passed;
}

}  // namespace
}  // namespace tensorwire::test

int main(int argc, char** argv) {
  const std::string_view command = argc == 3 ? argv[1] : "";
  if (command == "check") return tensorwire::test::check_all(argv[2]) ? 0 : 1;
  if (command != "write") return 2;
  tensorwire::test::write_all(argv[2]);
}
