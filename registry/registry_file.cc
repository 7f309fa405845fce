#include "registry/registry_file.h"

#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <map>

#include "core/fail.h"
#include "core/file.h"
#include "core/names.h"
#include "registry/rule.h"

namespace tensorwire {
namespace {

constexpr size_t kLargestFile = size_t{16} << 20;

// Names as people type them: in any case, and with stray spaces.
std::string normalized(std::string_view text) {
  const size_t begin = std::min(text.find_first_not_of(" \t"), text.size());
  return lower_case(text.substr(begin, text.find_last_not_of(" \t") + 1 - begin));
}

// As in "64 KiB" or "1.5MB".
std::optional<uint64_t> parse_size(std::string_view text) {
  static const std::map<std::string, double> kUnits = {
      {"", 1},         {"b", 1},    {"kb", 1e3},     {"kib", 0x1p10}, {"mb", 1e6},
      {"mib", 0x1p20}, {"gb", 1e9}, {"gib", 0x1p30}, {"tb", 1e12},    {"tib", 0x1p40}};
  std::string size = normalized(text);
  // Text that was pasted from a page has a no-break space before its unit.
  if (const size_t at = size.find("\u00a0"); at != std::string::npos) size.erase(at, 2);
  double number = 0;
  const auto [rest, error] =
      std::from_chars(size.data(), size.data() + size.size(), number, std::chars_format::fixed);
  const auto unit = kUnits.find(normalized(rest));
  if (error != std::errc() || unit == kUnits.end()) return std::nullopt;
  const double bytes = std::round(number * unit->second);
  // "1.000" may be a thousand to whoever typed it.
  const bool whole_bytes = unit->second > 1 || size.find('.') == std::string::npos;
  if (std::isnan(bytes) || bytes < 0 || bytes >= 0x1p63 || !whole_bytes) return std::nullopt;
  return static_cast<uint64_t>(bytes);
}

// `dtype = float32` and `min_bytes = 64KiB` are not TOML, but can mean only one thing. Patterns and
// paths are left alone, since brackets and commas may be part of them.
std::string quote_bare_words(std::string_view line) {
  constexpr std::array<std::string_view, 6> kKeys = {"kind",    "dtype",     "codec",
                                                     "filters", "min_bytes", "max_bytes"};
  const size_t equals = line.find('=');
  const std::string_view code = line.substr(0, line.find_first_of("#\r\n"));
  if (equals >= code.size() || code.find_first_of("\"'{\\") != std::string_view::npos ||
      std::ranges::find(kKeys, normalized(line.substr(0, equals))) == kKeys.end()) {
    return std::string(line);
  }
  std::string quoted(line.substr(0, equals + 1));
  for (size_t begin = equals + 1, end = 0; begin < code.size(); begin = end + 1) {
    end = std::min(code.find_first_of("[],", begin), code.size());
    const std::string word = normalized(code.substr(begin, end - begin));
    const bool is_number = word.find_first_not_of("0123456789_") == std::string::npos;
    quoted += is_number ? word : '"' + word + '"';
    quoted += code.substr(end, 1);
  }
  return quoted += line.substr(code.size());
}

// Where the TOML string that starts at `begin` ends.
size_t end_of_string(std::string_view text, size_t begin) {
  const char mark = text[begin];
  const std::string marks(text.substr(begin, 3) == std::string(3, mark) ? 3 : 1, mark);
  size_t at = begin + marks.size();
  while (at < text.size() && !text.substr(at).starts_with(marks)) {
    at += text[at] == '\\' && mark == '"' ? 2 : 1;
  }
  // A string in triple marks may itself end in one or two.
  return marks.size() == 1 ? at + 1 : text.find_first_not_of(mark, at);
}

// toml++ bounds the nesting of brackets but not that of dotted keys, and would overflow the stack.
toml::table parse_shallow(std::string_view text) {
  constexpr size_t kMostDots = 8;
  for (size_t at = 0, dots = 0; at < text.size();) {
    if (text[at] == '"' || text[at] == '\'') {
      at = end_of_string(text, at);
    } else if (text[at] == '#') {
      at = text.find('\n', at);
    } else if (text[at] == '.' && ++dots > kMostDots) {
      const auto line = 1 + std::ranges::count(text.substr(0, at), '\n');
      throw toml::parse_error("a key has too many dots",
                              toml::source_position{static_cast<toml::source_index>(line), 1});
    } else if (std::string_view("=,\n").find(text[at++]) != std::string_view::npos) {
      dots = 0;
    }
  }
  return toml::parse(text);
}

toml::table parse(std::string_view text) try {
  return parse_shallow(text);
} catch (const toml::parse_error&) {
  std::string quoted;
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    end = std::min(text.find('\n', begin), text.size() - 1) + 1;
    quoted += quote_bare_words(text.substr(begin, end - begin));
  }
  return parse_shallow(quoted);
}

class Reader {
 public:
  Reader(const std::string& path, Registry::Builder& builder, PluginSet& plugins)
      : path_(path), builder_(builder), plugins_(plugins) {}

  void read(const toml::table& file) {
    const auto fields = by_name(file, {"plugins", "rule"});
    if (const auto plugins = fields.find("plugins"); plugins != fields.end()) {
      for (const toml::node* node : one_or_many(*plugins->second)) {
        const std::string library =
            std::filesystem::path(path_).parent_path() / text(*node, "a plugin's path");
        at(*node, [&] { builder_.add_plugin(library); });
      }
    }
    if (const auto rules = fields.find("rule"); rules != fields.end()) {
      for (const toml::node* node : one_or_many(*rules->second)) read_rule(*node);
    }
  }

  [[noreturn]] void refuse(const toml::source_region& where, std::string_view problem) const {
    fail(ErrorCode::registry_file, "{}:{}: {}", printable(path_), where.begin.line, problem);
  }

 private:
  template <class Work>
  void at(const toml::node& node, Work work) const {
    try {
      work();
    } catch (const Error& error) {
      refuse(node.source(), error.what());
    }
  }

  // An empty `valid` allows any key.
  std::map<std::string, const toml::node*> by_name(const toml::table& table,
                                                   const std::vector<std::string>& valid) const {
    std::map<std::string, const toml::node*> fields;
    for (const auto& [key, node] : table) {
      const std::string name = normalized(key.str());
      if (!valid.empty() && std::ranges::find(valid, name) == valid.end()) {
        refuse(key.source(),
               name == "plugins"
                   ? "'plugins' belongs above the first [[rule]]"
                   : fmt::format("there is no key {}{}", quote(key.str()), suggest(name, valid)));
      }
      if (!fields.emplace(name, &node).second)
        refuse(key.source(), quote(name) + " is given twice");
    }
    return fields;
  }

  static std::vector<const toml::node*> one_or_many(const toml::node& node) {
    if (!node.is_array()) return {&node};
    std::vector<const toml::node*> nodes;
    for (const toml::node& element : *node.as_array()) nodes.push_back(&element);
    return nodes;
  }

  std::string text(const toml::node& node, std::string_view what) const {
    if (!node.is_string() || node.as_string()->get().find('\0') != std::string::npos) {
      refuse(node.source(), fmt::format("{} must be text in quotes", what));
    }
    return node.as_string()->get();
  }

  uint64_t size(const toml::node& node) const {
    if (node.is_integer() && node.as_integer()->get() >= 0)
      return static_cast<uint64_t>(node.as_integer()->get());
    const std::optional<uint64_t> bytes = parse_size(node.value_or(std::string_view("?")));
    if (!bytes) {
      refuse(node.source(),
             "a size is a whole number of bytes, or text such as \"64 KiB\" with B, kB, KiB, MB, "
             "MiB, GB, GiB, TB or TiB");
    }
    return *bytes;
  }

  Choice choice(const toml::node& node) const {
    if (!node.is_table()) return {normalized(text(node, "a codec or filter"))};
    Choice chosen;
    for (const auto& [key, value] : by_name(*node.as_table(), {})) {
      if (key == "name") {
        chosen.name = normalized(text(*value, "name"));
      } else if (value->is_string()) {
        chosen.options.emplace_back(key, text(*value, key));
      } else if (value->is_integer()) {
        chosen.options.emplace_back(key, std::to_string(value->as_integer()->get()));
      } else if (value->is_floating_point()) {
        chosen.options.emplace_back(key, fmt::format("{}", value->as_floating_point()->get()));
      } else if (value->is_boolean()) {
        chosen.options.emplace_back(key, value->as_boolean()->get() ? "true" : "false");
      } else {
        refuse(value->source(),
               fmt::format("option {} must be text, a number or a boolean", quote(key)));
      }
    }
    if (chosen.name.empty()) refuse(node.source(), "a codec or filter needs a name");
    return chosen;
  }

  void read_field(const std::string& key, const toml::node& node, Rule& rule) const {
    if (key == "kind") {
      rule.kinds.push_back(normalized(text(node, key)));
    } else if (key == "dtype") {
      rule.dtypes.push_back(normalized(text(node, key)));
    } else if (key == "name") {
      rule.names.push_back(text(node, key));
    } else if (key == "filters") {
      rule.filters.push_back(choice(node));
    } else if (key == "codec") {
      rule.codec = choice(node);
    } else {
      (key == "min_bytes" ? rule.min_bytes : rule.max_bytes) = size(node);
    }
  }

  void read_rule(const toml::node& table) {
    if (!table.is_table()) refuse(table.source(), "a rule is a table that starts with [[rule]]");
    Rule rule;
    for (const auto& [key, field] :
         by_name(*table.as_table(),
                 {"kind", "dtype", "name", "min_bytes", "max_bytes", "codec", "filters"})) {
      const std::vector<const toml::node*> nodes = one_or_many(*field);
      const bool single = key == "codec" || key.ends_with("_bytes");
      if (single ? nodes.size() != 1 : nodes.empty() && key != "filters") {
        refuse(field->source(),
               fmt::format("{} takes {} value", quote(key), single ? "one" : "at least one"));
      }
      for (const toml::node* node : nodes) {
        // Each value is tried alone first, so that an error names its own line.
        Rule alone;
        read_field(key, *node, alone);
        at(*node, [&] { BoundRule(alone, plugins_); });
        read_field(key, *node, rule);
      }
    }
    at(table, [&] { builder_.add_rule(rule); });
  }

  const std::string& path_;
  Registry::Builder& builder_;
  PluginSet& plugins_;
};

}  // namespace

void read_registry_file(const std::string& path, Registry::Builder& builder, PluginSet& plugins) {
  const Buffer bytes = MappedFile(path, 2 * kLargestFile).bytes();
  if (bytes.size() > kLargestFile) {
    fail(ErrorCode::limit_exceeded, "registry file {} is larger than {} bytes", quote(path),
         kLargestFile);
  }
  Reader reader(path, builder, plugins);
  try {
    reader.read(parse(bytes.text()));
  } catch (const toml::parse_error& error) {
    reader.refuse(error.source(), "not valid TOML in UTF-8: " + printable(error.description()));
  }
}

}  // namespace tensorwire
