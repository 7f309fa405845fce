#include "cli/input.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "cli/command.h"
#include "cli/progress.h"
#include "cli/spill.h"
#include "core/fail.h"

namespace tensorwire::cli {

const Format& choose_format(const std::string& path, const std::string& named,
                            std::string_view option) {
  try {
    return named.empty() ? format_for_path(path) : format_named(named);
  } catch (const Error& error) {
    if (!named.empty() || option.empty()) throw UsageError(error.what());
    throw UsageError(fmt::format("{}; name it with {}", error.what(), option));
  }
}

Input::Input(std::string path, const std::string& from, Registry registry,
             const std::string& output)
    : path_(std::move(path)),
      format_(&choose_format(path_, from, "--from")),
      registry_(std::move(registry)),
      bytes_(map_input(path_, output)) {}

Message Input::decode(const DecodeOptions& options) const {
  const ProgressBar bar("reading " + path_);
  try {
    return tensorwire::decode(*format_, bytes_, registry_, options);
  } catch (const Error& error) {
    const bool lacks_base = error.code() == ErrorCode::wrong_base && options.base == nullptr;
    fail(error.code(), "file {}: {}{}", quote(path_), error.what(),
         lacks_base ? "; name it with --base" : "");
  }
}

std::vector<Input::Skipped> Input::decode_each(const std::vector<TensorInfo>& tensors,
                                               const std::vector<bool>& wanted, const Message* base,
                                               const Visit& visit) const {
  // What stops one tensor of a group stops them all.
  const auto type_of = [](const TensorInfo& info) {
    return std::tie(info.kind, info.dtype, info.codec, info.filters, info.needs_base);
  };
  std::map<decltype(type_of(tensors[0])), std::vector<size_t>> groups;
  std::unordered_map<std::string_view, size_t> indices(tensors.size());
  uint64_t total = 0;
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (!indices.emplace(tensors[index].name, index).second) {
      fail(ErrorCode::bad_data, "file {}: two tensors are named {}", quote(path_),
           quote(tensors[index].name));
    }
    if (!wanted[index]) continue;
    groups[type_of(tensors[index])].push_back(index);
    total += tensors[index].raw_size;
  }

  // Each batch parses the headers again, so it grows with them.
  const uint64_t batch_bytes = std::max<uint64_t>(uint64_t{48} << 20, tensors.size() * 4096);
  ProgressBar bar("reading " + path_, total);
  uint64_t done = 0;
  const auto decode_batch = [&](std::span<const size_t> group) {
    std::vector<bool> chosen(tensors.size());
    size_t count = 0;
    for (uint64_t size = 0; count < group.size(); ++count) {
      size += tensors[group[count]].raw_size;
      if (count != 0 && size > batch_bytes) break;
      chosen[group[count]] = true;
    }
    DecodeOptions options = spilling_options();
    options.base = base;
    options.only = [&](std::string_view name) { return chosen[indices.at(name)]; };
    for (const auto& [name, tensor] : tensorwire::decode(*format_, bytes_, registry_, options)) {
      const size_t index = indices.at(name);
      visit(index, tensor);
      bar.update(done += tensors[index].raw_size);
    }
    return count;
  };

  std::vector<Skipped> skipped;
  for (const auto& [type, group] : groups) {
    std::span<const size_t> rest = group;
    try {
      while (!rest.empty()) rest = rest.subspan(decode_batch(rest));
    } catch (const Error& error) {
      const ErrorCode code = error.code();
      if (code != ErrorCode::missing_codec && code != ErrorCode::unsupported &&
          (code != ErrorCode::wrong_base || base != nullptr)) {
        throw error.within("file " + quote(path_));
      }
      skipped.push_back({rest.size(), error});
    }
  }
  return skipped;
}

Listing Input::list() const {
  return naming("file", path_,
                [&] { return tensorwire::list(*format_, bytes_, registry_, spilling_options()); });
}

void Input::verify() const {
  const ProgressBar bar("checking " + path_);
  if (format_->verify != nullptr) naming("file", path_, [&] { format_->verify(bytes_, {}); });
}

bool Input::needs_base() const {
  return format_->family == Format::Family::native && format_->list != nullptr &&
         std::ranges::any_of(list().tensors, &TensorInfo::needs_base);
}

std::optional<Message> load_base(const std::string& path, const Registry& registry,
                                 const DecodeOptions& options, const std::string& output) {
  if (path.empty()) return std::nullopt;
  const Format& format = choose_format(path, "", "");
  const ProgressBar bar("reading " + path);
  const Buffer bytes = map_input(path, output);
  try {
    return decode(format, bytes, registry, options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::wrong_base) throw error.within("file " + quote(path));
    fail(error.code(), "file {}: a base cannot itself be a delta; convert it to a whole file first",
         quote(path));
  }
}

}  // namespace tensorwire::cli
