#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/spill.h"
#include "cli/text.h"
#include "core/fail.h"
#include "core/utf8.h"

namespace tensorwire::cli {
namespace {

using Json = nlohmann::ordered_json;

// A tensor is checked whole before any of it is shown, and inspecting should not read a huge file.
constexpr uint64_t kPeekedBytes = uint64_t{256} << 20;
constexpr size_t kPeekedValues = 3;

struct Report {
  Listing listing;
  std::vector<std::string> values = {};  // Empty for a tensor that was not read.
  std::vector<std::string> notes = {};
  uint64_t raw_size = 0;
  uint64_t stored_size = 0;
  bool needs_base = false;
};

// The tensors that fit in `budget`, smallest first.
std::vector<bool> smallest(const std::vector<TensorInfo>& tensors, uint64_t budget) {
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return tensors[index].raw_size; });
  std::vector<bool> chosen(tensors.size());
  for (const size_t index : order) {
    if (tensors[index].raw_size > budget) break;
    budget -= tensors[index].raw_size;
    chosen[index] = true;
  }
  return chosen;
}

std::string ratio_text(uint64_t stored, uint64_t raw) {
  if (raw == 0) return "";
  return fmt::format("{:.1f}%", 100 * static_cast<double>(stored) / static_cast<double>(raw));
}

void print_table(const Report& report) {
  constexpr Table::Align kRight = Table::Align::right;
  Table table({{"NAME"},
               {"KIND"},
               {"DTYPE"},
               {"SHAPE"},
               {"CODEC"},
               {"RAW", kRight},
               {"STORED", kRight},
               {"RATIO", kRight},
               {"VALUES"}});
  const std::vector<TensorInfo>& tensors = report.listing.tensors;
  const bool filtered = std::ranges::any_of(tensors, [](auto& t) { return !t.filters.empty(); });
  const auto ratio = [&](uint64_t stored, uint64_t raw) {
    return filtered ? ratio_text(stored, raw) : "";
  };
  for (size_t index = 0; index < tensors.size(); ++index) {
    const TensorInfo& info = tensors[index];
    std::string codec = info.codec;
    for (const std::string& filter : info.filters) codec += (codec.empty() ? "" : "+") + filter;
    table.add({info.name.empty() ? "''" : info.name, info.kind, info.dtype, to_string(info.shape),
               codec, size_text(info.raw_size), size_text(info.stored_size),
               ratio(info.stored_size, info.raw_size),
               info.shares_with ? "shares " + quote(*info.shares_with) : report.values[index]});
  }
  table.add({count_text(tensors.size(), "tensor"), "", "", "", "", size_text(report.raw_size),
             size_text(report.stored_size), ratio(report.stored_size, report.raw_size), ""});
  table.print(terminal_width(STDOUT_FILENO));
}

void print_text(const Input& input, const Report& report) {
  const Listing& listing = report.listing;
  fmt::print("{}: {}, {}, {}{}\n", printable(input.path()), input.format().name,
             size_text(input.size()), listing.has_checksums ? "with checksums" : "no checksums",
             report.needs_base ? ", a delta that needs its base" : "");
  if (listing.payload_size != 0) fmt::print("payload: {}\n", size_text(listing.payload_size));
  for (const auto& [key, value] : listing.metadata) {
    fmt::print("metadata: {} = {}\n", quote(key), quote(value));
  }
  fmt::print("\n");
  print_table(report);
  for (const std::string& note : report.notes) fmt::print("{}\n", printable(note));
}

// JSON has no way to hold other bytes.
std::string as_unicode(const std::string& text) { return is_utf8(text) ? text : printable(text); }

// A tensor at a time, so that memory does not grow with their number.
void print_json(const Input& input, const Report& report) {
  const auto dump = [](const Json& value) { return value.dump(-1, ' ', /*ensure_ascii=*/true); };
  const Listing& listing = report.listing;
  fmt::print("{{\n");
  const Json summary = {{"format", input.format().name},        {"size", input.size()},
                        {"checksums", listing.has_checksums},   {"needs_base", report.needs_base},
                        {"payload_size", listing.payload_size}, {"raw_size", report.raw_size},
                        {"stored_size", report.stored_size},    {"notes", report.notes}};
  for (const auto& item : summary.items()) {
    fmt::print("  {}: {},\n", dump(item.key()), dump(item.value()));
  }
  const char* separator = "";
  fmt::print("  \"metadata\": {{");
  for (const auto& [key, value] : listing.metadata) {
    fmt::print("{}{}:{}", std::exchange(separator, ","), dump(as_unicode(key)),
               dump(as_unicode(value)));
  }
  fmt::print("}},\n  \"tensors\": [");
  for (size_t index = 0; index < listing.tensors.size(); ++index) {
    const TensorInfo& info = listing.tensors[index];
    Json row = Json::object();
    row["name"] = as_unicode(info.name);
    row["kind"] = info.kind;
    row["dtype"] = as_unicode(info.dtype);
    row["shape"] = info.shape;
    row["codec"] = info.codec.empty() ? Json() : Json(info.codec);
    row["filters"] = info.filters;
    row["raw_size"] = info.raw_size;
    row["stored_size"] = info.stored_size;
    row["shares_with"] = info.shares_with ? Json(as_unicode(*info.shares_with)) : Json();
    row["needs_base"] = info.needs_base;
    row["values"] = report.values[index].empty() ? Json() : Json(report.values[index]);
    fmt::print("{}\n    {}", index == 0 ? "" : ",", dump(row));
  }
  fmt::print("\n  ]\n}}\n");
}

class Inspect : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("FILE", path_, "The file to describe");
    arguments.option("--from", "FORMAT", from_, "Its format, if not that of its extension");
    arguments.option("--base", "FILE", base_, "The base of a delta, to show its values");
    arguments.flag("--values", all_values_, "Show values of every tensor, however large");
    arguments.flag("--json", json_, "Print JSON");
  }

  Status run(const Registry& registry) override {
    const Input input(path_, from_, registry);
    const std::optional<Message> base = load_base(base_, registry, spilling_options());
    Report report{input.list()};
    for (const TensorInfo& info : report.listing.tensors) {
      report.raw_size += info.raw_size;
      report.stored_size += info.stored_size;
      report.needs_base |= info.needs_base;
    }
    // What a damaged file holds is worth seeing before the error.
    std::exception_ptr failure;
    try {
      peek(input, base ? &*base : nullptr, report);
    } catch (const Error&) {
      failure = std::current_exception();
    }
    (json_ ? print_json : print_text)(input, report);
    if (failure) std::rethrow_exception(failure);
    return Status::success;
  }

 private:
  void peek(const Input& input, const Message* base, Report& report) const {
    const std::vector<TensorInfo>& tensors = report.listing.tensors;
    report.values.resize(tensors.size());
    const std::vector<bool> wanted = smallest(tensors, all_values_ ? UINT64_MAX : kPeekedBytes);
    if (const auto left = static_cast<uint64_t>(std::ranges::count(wanted, false))) {
      report.notes.push_back(fmt::format("Values of {} not shown: they are large; add --values",
                                         count_text(left, "tensor")));
    }
    const auto show = [&](size_t index, const Tensor& tensor) {
      report.values[index] = preview(tensor, kPeekedValues);
    };
    for (const Input::Skipped& skipped : input.decode_each(tensors, wanted, base, show)) {
      report.notes.push_back(fmt::format(
          "Values of {} not shown: {}", count_text(skipped.count, "tensor"), skipped.error.what()));
    }
  }

  std::string path_;
  std::string from_;
  std::string base_;
  bool all_values_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> inspect_command() { return std::make_unique<Inspect>(); }

}  // namespace tensorwire::cli
