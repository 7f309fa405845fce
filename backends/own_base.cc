#include "backends/own_base.h"

#include <filesystem>

#include "core/fail.h"

namespace tensorwire {
namespace {

// Goes by values, since a base that was decompressed or copied shows nothing of its file.
bool holds(const Format& format, const std::string& path, const Registry& registry,
           const Message& base) try {
  constexpr size_t kBatchBytes = size_t{32} << 20;
  for (size_t next = 0; next < base.size();) {
    Message batch;
    for (size_t bytes = 0; next < base.size() && bytes < kBatchBytes; ++next) {
      batch.add(base[next].name, base[next].tensor);
      bytes += base[next].tensor.byte_size();
    }
    const Message held =
        load(format, path, registry,
             {.only = [&](std::string_view name) { return batch.contains(name); }});
    for (const auto& [name, tensor] : batch) {
      if (!held.contains(name) || difference(held.at(name), tensor)) return false;
    }
  }
  return !base.empty();
} catch (const Error& error) {
  if (error.code() == ErrorCode::out_of_memory) throw;
  return false;  // Such as an earlier delta.
}

}  // namespace

void refuse_replacing_base(const Format& format, const std::string& path, const Registry& registry,
                           const EncodeOptions& options) {
  if (options.base == nullptr || format.family != Format::Family::native) return;
  if (std::error_code unknown; std::filesystem::is_regular_file(path, unknown) &&
                               holds(format, path, registry, *options.base)) {
    fail(ErrorCode::invalid_argument,
         "a delta cannot replace its own base, which {} holds; if the base is kept elsewhere, "
         "remove that file first",
         quote(path));
  }
}

}  // namespace tensorwire
