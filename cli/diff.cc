#include <algorithm>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/progress.h"
#include "cli/spill.h"
#include "cli/text.h"
#include "core/fail.h"
#include "core/names.h"

namespace tensorwire::cli {
namespace {

using Lines = std::vector<std::string>;

// `quote` cuts long text, so a difference far into it is shown from where it starts.
std::string contrast(std::string_view a, std::string_view b) {
  constexpr size_t kNearTheStart = 64;
  const auto same = static_cast<size_t>(std::ranges::mismatch(a, b).in1 - a.begin());
  if (same < kNearTheStart) return fmt::format("{} against {}", quote(a), quote(b));
  return fmt::format("{} against {} from byte {}", quote(a.substr(same)), quote(b.substr(same)),
                     same);
}

void compare_metadata(const Metadata& a, const Metadata& b, Lines& lines) {
  for (const auto& [key, value] : a) {
    const auto other = b.find(key);
    if (other == b.end()) {
      lines.push_back(fmt::format("metadata {}: only in the first", quote(key)));
    } else if (other->second != value) {
      lines.push_back(
          key == kTreeKey
              ? "Python trees: they differ in structure, order or plain values"
              : fmt::format("metadata {}: {}", quote(key), contrast(value, other->second)));
    }
  }
  for (const auto& [key, value] : b) {
    if (!a.contains(key))
      lines.push_back(fmt::format("metadata {}: only in the second", quote(key)));
  }
}

void compare_tensors(const Message& a, const Message& b, bool by_name, Lines& lines) {
  const auto partner = [&](const Message& message, size_t index, const Message& other) {
    if (by_name) return other.find(message[index].name);
    return index < other.size() ? &other[index].tensor : nullptr;
  };
  ProgressBar bar("comparing", a.byte_size());
  uint64_t done = 0;
  for (size_t index = 0; index < a.size(); ++index) {
    const Tensor* other = partner(a, index, b);
    if (const auto found = other ? difference(a[index].tensor, *other) : "only in the first") {
      lines.push_back(fmt::format("tensor {}: {}", quote(a[index].name), *found));
    }
    bar.update(done += a[index].tensor.byte_size());
  }
  for (size_t index = 0; index < b.size(); ++index) {
    if (partner(b, index, a) != nullptr) continue;
    lines.push_back(fmt::format("tensor {}: only in the second", quote(b[index].name)));
  }
}

bool has_known_extension(const std::string& path) {
  try {
    format_for_path(path);
    return true;
  } catch (const Error&) {
    return false;
  }
}

class Diff : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("A", first_, "The first file");
    arguments.input("B", second_, "The second, in any format");
    arguments.option("--from", "FORMAT", from_,
                     "The format of a file whose extension names none, or else of both");
    arguments.option("--base", "FILE", base_, "The base of whichever is a delta");
  }

  Status run(const Registry& registry) override {
    const Input first(first_, format_of(first_), registry);
    const Input second(second_, format_of(second_), registry);
    DecodeOptions options = spilling_options();
    const std::optional<Message> base = load_base(base_, registry, options);
    if (base) options.base = &*base;
    const Message a = first.decode(options);
    const Message b = second.decode(options);

    Lines lines;
    if (a.payload().text() != b.payload().text()) {
      lines.push_back("payload: " + contrast(a.payload().text(), b.payload().text()));
    }
    compare_metadata(a.metadata(), b.metadata(), lines);
    compare_tensors(a, b,
                    first.format().family != Format::Family::unnamed &&
                        second.format().family != Format::Family::unnamed,
                    lines);
    if (lines.empty()) {
      fmt::print("The same: {}, bit for bit\n", count_text(a.size(), "tensor"));
      return Status::success;
    }
    for (const std::string& line : lines) fmt::print("{}\n", line);
    fmt::print("{}\n", count_text(lines.size(), "difference"));
    return Status::failure;
  }

 private:
  std::string format_of(const std::string& path) const {
    const bool one_lacks_it = !has_known_extension(first_) || !has_known_extension(second_);
    return one_lacks_it && has_known_extension(path) ? "" : from_;
  }

  std::string first_;
  std::string second_;
  std::string from_;
  std::string base_;
};

}  // namespace

std::unique_ptr<Command> diff_command() { return std::make_unique<Diff>(); }

}  // namespace tensorwire::cli
