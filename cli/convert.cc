#include <algorithm>
#include <filesystem>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/progress.h"
#include "cli/spill.h"
#include "core/fail.h"
#include "core/names.h"

namespace tensorwire::cli {
namespace {

bool is_about_metadata(const Error& error) {
  const std::string_view text = error.what();
  return text.ends_with("cannot hold a payload") ||
         text.find("cannot hold the metadata key") != std::string_view::npos;
}

// As in Python, a name or a pattern selects all that lies under it too.
bool matches(const std::string& pattern, std::string_view name) {
  const bool is_named =
      name.starts_with(pattern) && (name.size() == pattern.size() || name[pattern.size()] == '/');
  return is_named || matches_glob(pattern, name, /*or_parent=*/true);
}

class Convert : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("IN", input_, "The file to read");
    arguments.output("OUT", output_, "The file to write; untouched if anything fails");
    arguments.option("--from", "FORMAT", from_, "The format of IN, if not that of its extension");
    arguments.option("--to", "FORMAT", to_, "The format of OUT, if not that of its extension");
    arguments.flag("--compress", compress_, "Compress each tensor, losing nothing");
    arguments.option("--base", "FILE", base_,
                     "If IN is a delta, its base; otherwise OUT is a delta against FILE");
    arguments.option("--only", "GLOB", only_, "Keep only tensors whose names match; may repeat");
    arguments.flag("--drop-metadata", drop_metadata_, "Leave out the metadata and the payload");
  }

  Status run(const Registry& registry) override {
    const Format& format = choose_format(output_, to_, "--to");
    const Input input(input_, from_, registry, output_);
    const bool writes_delta = !base_.empty() && !input.needs_base();
    if (std::error_code none; writes_delta && std::filesystem::equivalent(base_, output_, none)) {
      throw UsageError("a delta cannot replace its own base, without which it cannot be read");
    }
    DecodeOptions reading = spilling_options(output_);
    const std::optional<Message> base = load_base(base_, registry, reading, output_);
    if (base) reading.base = &*base;
    Message message = read(input, reading);
    if (drop_metadata_) {
      message.metadata().clear();
      message.set_payload(Buffer());
    }

    EncodeOptions writing{.compress = compress_};
    // A delta in which no tensor could use the base is read with the same command as any other.
    const bool may_be_for_input =
        input.format().family == Format::Family::native && format.family != Format::Family::native;
    if (writes_delta && !may_be_for_input) writing.base = &*base;
    ProgressBar bar("writing " + output_,
                    writing.compress || writing.base ? 0 : message.byte_size());
    try {
      save(format, output_, message, registry, writing, bar.callback());
    } catch (const Error& error) {
      if (!is_about_metadata(error)) throw;
      fail(error.code(), "{}; --drop-metadata leaves it out{}", error.what(),
           message.metadata().contains(kTreeKey)
               ? ", which discards the Python tree's structure and its plain values, such as a "
                 "step or a learning rate"
               : "");
    }
    return Status::success;
  }

 private:
  Message read(const Input& input, DecodeOptions options) const {
    if (!only_.empty()) {
      options.only = [&](std::string_view name) {
        return std::ranges::any_of(only_, [&](const auto& each) { return matches(each, name); });
      };
    }
    Message message = input.decode(options);
    for (const std::string& pattern : only_) {
      size_t index = 0;
      while (index < message.size() && !matches(pattern, message[index].name)) ++index;
      if (index == message.size()) {
        fail(ErrorCode::not_found, "no tensor in {} matches {}", quote(input_), quote(pattern));
      }
    }
    return message;
  }

  std::string input_;
  std::string output_;
  std::string from_;
  std::string to_;
  std::string base_;
  std::vector<std::string> only_;
  bool compress_ = false;
  bool drop_metadata_ = false;
};

}  // namespace

std::unique_ptr<Command> convert_command() { return std::make_unique<Convert>(); }

}  // namespace tensorwire::cli
