#include <fmt/format.h>
#include <fmt/ranges.h>
#include <tensorwire/error.h>
#include <tensorwire/formats.h>

#include "cli/commands.h"
#include "cli/text.h"

namespace tensorwire::cli {
namespace {

std::string list_text(const std::vector<std::string>& items, const char* if_none = "any") {
  return items.empty() ? if_none : fmt::format("{}", fmt::join(items, ","));
}

std::string choice_text(const Choice& choice) {
  std::vector<std::string> options;
  options.reserve(choice.options.size());
  for (const auto& [key, value] : choice.options)
    options.push_back(fmt::format("{}={}", key, value));
  return options.empty() ? choice.name : fmt::format("{}({})", choice.name, list_text(options));
}

void print_plugins(const Registry& registry) {
  Table table({{"NAME"}, {"ROLE"}, {"VERSION"}, {"KINDS"}, {"DTYPES"}, {"OPTIONS"}, {"LIBRARY"}});
  for (const PluginInfo& plugin : registry.plugins()) {
    const char* role = plugin.role == PluginInfo::Role::codec ? "codec" : "filter";
    table.add({plugin.name, fmt::format("{}{}", plugin.lossy ? "lossy " : "", role),
               std::to_string(plugin.version), list_text(plugin.kinds), list_text(plugin.dtypes),
               list_text(plugin.options, ""), plugin.library});
  }
  table.print();
}

void print_rules(const Registry& registry) {
  Table table({{"RULE"}, {"KIND"}, {"DTYPE"}, {"NAME"}, {"BYTES"}, {"CODEC"}, {"FILTERS"}});
  size_t number = 0;
  for (const Rule& rule : registry.rules()) {
    std::vector<std::string> sizes;
    if (rule.min_bytes != 0) sizes.push_back(fmt::format(">={}", rule.min_bytes));
    if (rule.max_bytes != UINT64_MAX) sizes.push_back(fmt::format("<={}", rule.max_bytes));
    std::vector<std::string> filters;
    filters.reserve(rule.filters.size());
    for (const Choice& filter : rule.filters) filters.push_back(choice_text(filter));
    table.add({std::to_string(++number), list_text(rule.kinds), list_text(rule.dtypes),
               list_text(rule.names), list_text(sizes),
               rule.codec ? choice_text(*rule.codec) : "standard", list_text(filters, "none")});
  }
  table.print();
  fmt::print("{} gets the standard codec of its kind.\n",
             number == 0 ? "No rules: each tensor" : "The first match wins. A tensor with none");
}

class Codecs : public Command {
 public:
  void declare(Arguments&) override {}

  Status run(const Registry& registry) override {
    print_plugins(registry);
    fmt::print("\n");
    print_rules(registry);
    fmt::print("\n");
    for (const std::string& place : registry.searched()) {
      fmt::print("Searched: {}\n", printable(place));
    }
    std::vector<std::string> names;
    for (const Format& format : formats()) {
      names.emplace_back(format.name);
      if (!format.extension.empty()) names.back() += fmt::format(" ({})", format.extension);
    }
    fmt::print("Formats: {}\n", fmt::join(names, ", "));
    return Status::success;
  }
};

}  // namespace

std::unique_ptr<Command> codecs_command() { return std::make_unique<Codecs>(); }

}  // namespace tensorwire::cli
