#include "cli/commands.h"
#include "cli/input.h"
#include "cli/spill.h"
#include "cli/text.h"
#include "core/fail.h"

namespace tensorwire::cli {
namespace {

class Verify : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("FILE", path_, "The file to check");
    arguments.option("--from", "FORMAT", from_, "Its format, if not that of its extension");
    arguments.option("--base", "FILE", base_, "The base of a delta, to check that it fits");
  }

  Status run(const Registry& registry) override {
    const Input input(path_, from_, registry);
    const std::optional<Message> base = load_base(base_, registry, spilling_options());
    const Listing listing = input.list();
    const std::vector<TensorInfo>& tensors = listing.tensors;
    const std::vector<Input::Skipped> skipped = input.decode_each(
        tensors, std::vector(tensors.size(), true), base ? &*base : nullptr, [](auto&&...) {});
    // Decoding has checked the sums of all that it read.
    if (!skipped.empty() || tensors.empty()) input.verify();
    for (const Input::Skipped& each : skipped) {
      if (each.error.code() == ErrorCode::unsupported)
        throw each.error.within("file " + quote(path_));
    }
    fmt::print("{}: OK, {}, {}\n", printable(path_), count_text(tensors.size(), "tensor"),
               listing.has_checksums ? "every checksum matches"
                                     : "well formed; with no checksums, values cannot be checked");
    for (const Input::Skipped& each : skipped) {
      fmt::print("{} not decoded: {}\n", count_text(each.count, "tensor"),
                 printable(each.error.what()));
    }
    return Status::success;
  }

 private:
  std::string path_;
  std::string from_;
  std::string base_;
};

}  // namespace

std::unique_ptr<Command> verify_command() { return std::make_unique<Verify>(); }

}  // namespace tensorwire::cli
