// Messages in memory and in files.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <tensorwire/formats.h>
#include <tensorwire/wire.h>

#include <algorithm>
#include <mutex>

#include "core/file.h"
#include "python/native/bytes.h"
#include "python/native/calls.h"

namespace tensorwire::python {
namespace {

using namespace nb::literals;
using FormatName = std::optional<std::string_view>;

constexpr Imported kTensorInfo("tensorwire._types", "TensorInfo");

bool is_wire(const Format& format) { return format.name == "wire"; }

const Format& format_of(const FormatName& name, const std::string& path) {
  return name ? format_named(*name) : format_for_path(path);
}

// Runs `write` without the GIL. A format that refuses a tree knows it only as a metadata key.
template <class Write>
auto writing(const Outgoing& outgoing, size_t work, Write write) {
  const Unlocked unlocked(work);
  try {
    return write(outgoing.message(), outgoing.options());
  } catch (const Error& error) {
    if (error.code() != ErrorCode::unsupported ||
        !outgoing.message().metadata().contains(kTreeKey) ||
        std::string_view(error.what()).find("metadata") == std::string_view::npos) {
      throw;
    }
    throw error.within("this format takes a flat dict of tensors, and no other tree");
  }
}

BufferChain encode_chain(const Outgoing& outgoing, const Format& format, const Registry& registry) {
  return writing(outgoing, outgoing.message().byte_size(),
                 [&](const auto& message, const auto& options) {
                   return encode(format, message, registry, options);
                 });
}

nb::object dumps(const Outgoing& outgoing, std::string_view name, nb::handle registry_or_none) {
  const Format& format = format_named(name);
  const Registry registry = registry_or_default(registry_or_none);
  if (!is_wire(format)) return kept_as_spare(bytes_of(encode_chain(outgoing, format, registry)));
  nb::object bytes;
  const auto provide = [&bytes](size_t most) {
    const Locked locked;
    bytes = new_bytes(most);
    return memory_of(bytes);
  };
  const size_t size = writing(outgoing, outgoing.message().byte_size(),
                              [&](const auto& message, const auto& options) {
                                return wire::encode_into(message, registry, provide, options);
                              });
  return kept_as_spare(shortened(std::move(bytes), size));
}

nb::list dump_frames(const Outgoing& outgoing, std::string_view name, nb::handle registry) {
  const BufferChain chain =
      encode_chain(outgoing, format_named(name), registry_or_default(registry));
  nb::list frames;
  for (const Buffer& slice : chain.slices()) frames.append(memoryview_of(slice));
  return frames;
}

nb::object loads(nb::handle data, const Incoming& incoming, std::string_view name,
                 nb::handle registry_or_none) {
  const Format& format = format_named(name);
  const Registry registry = registry_or_default(registry_or_none);
  const BufferChain bytes = chain_of(data);
  return incoming.read([&](const DecodeOptions& options) {
    // A delta is small however much it stands for.
    const Unlocked unlocked(options.base != nullptr ? SIZE_MAX : bytes.size());
    return decode(format, bytes, registry, options);
  });
}

void save_file(nb::handle file, const Outgoing& outgoing, const FormatName& name,
               nb::handle registry_or_none) {
  const std::string path = path_of(file);
  const Format& format = format_of(name, path);
  const Registry registry = registry_or_default(registry_or_none);
  // Taking the GIL may cost a whole time slice of another thread.
  constexpr uint64_t kBytesBetweenChecks = uint64_t{128} << 20;
  const Progress interrupt = [next = kBytesBetweenChecks](uint64_t written) mutable {
    if (written < next) return;
    next = written + kBytesBetweenChecks;
    check_signals();
  };
  writing(outgoing, SIZE_MAX, [&](const auto& message, const auto& options) {
    save(format, path, message, registry, options, interrupt);
  });
}

nb::object load_file(nb::handle file, const Incoming& incoming, const FormatName& name,
                     nb::handle registry_or_none) {
  const std::string path = path_of(file);
  const Format& format = format_of(name, path);
  const Registry registry = registry_or_default(registry_or_none);
  return incoming.read([&](const DecodeOptions& options) {
    const Unlocked unlocked;
    return load(format, path, registry, options);
  });
}

// A mapped file of any format, whose tensors are read on demand.
class File {
 public:
  File(nb::handle file, const FormatName& name, nb::handle registry, const Limits* limits)
      : path_(path_of(file)),
        format_(format_of(name, path_)),
        registry_(registry_or_default(registry)),
        limits_(limits != nullptr ? *limits : Limits()) {
    const Unlocked unlocked;
    if (is_wire(format_)) {
      reader_.emplace(path_, registry_, limits_);
      return;
    }
    const MappedFile& mapped =
        file_.emplace(path_, limits_.max_allocation, MappedFile::Reads::repeatedly);
    mapped.require_bytes();
    listing_ =
        naming("file", path_, [&] { return list(format_, mapped.bytes(), registry_, {limits_}); });
  }

  nb::list tensors() const {
    const auto names = [](const std::vector<std::string>& all) {
      nb::list items;
      for (const std::string& each : all) items.append(decode_text(each, kAnyBytes));
      return nb::tuple(items);
    };
    nb::list infos;
    for (const TensorInfo& info : listing().tensors) {
      infos.append(
          kTensorInfo(decode_text(info.name, kAnyBytes), info.kind.c_str(), info.dtype.c_str(),
                      tuple_of(info.shape), info.codec.c_str(), names(info.filters), info.raw_size,
                      info.stored_size,
                      info.shares_with ? decode_text(*info.shares_with, kAnyBytes) : nb::none()));
    }
    return infos;
  }

  nb::dict metadata() const { return dict_of(listing().metadata); }

  nb::object tensor(nb::handle key, const Incoming& incoming) {
    const std::string name = encode_text(key, kAnyBytes);
    Message message;
    {
      const Unlocked unlocked;
      message.add(name, read_tensor(name, incoming.options()));
    }
    return incoming.first_value(message);
  }

  nb::object read(const Incoming& incoming) const {
    return incoming.read([&](const DecodeOptions& options) {
      const Unlocked unlocked;
      return read_message(options);
    });
  }

  void verify() const {
    const Unlocked unlocked;
    if (reader_) return reader_->verify();
    file_->require_unchanged();
    if (format_.verify != nullptr) {
      naming("file", path_, [&] { format_.verify(file_->original(), limits_); });
    } else {
      decode_from(file_->original(), {limits_});
    }
  }

 private:
  const Listing& listing() const { return reader_ ? reader_->listing() : listing_; }

  Message decode_from(const Buffer& bytes, const DecodeOptions& options) const {
    return naming("file", path_, [&] { return decode(format_, bytes, registry_, options); });
  }

  Message read_message(DecodeOptions options) const {
    if (reader_) return reader_->read_all(options);
    file_->require_unchanged();
    try {
      return decode_from(file_->bytes_for(options), options);
    } catch (const Error& error) {
      // The caller may have written to a view from an earlier read.
      if (options.copy || error.code() != ErrorCode::checksum_mismatch) throw;
    }
    options.copy = true;
    return decode_from(file_->original(), options);
  }

  // The tensors of a safetensors file are mere views, and each decode would parse the whole header
  // again. Empty for other formats, or if any tensor cannot be read.
  const Message& views(const DecodeOptions& options) {
    std::call_once(viewing_, [&] {
      try {
        if (format_.name == "safetensors") views_ = read_message(options);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): reading that tensor reports it.
      }
    });
    return views_;
  }

  Tensor read_tensor(const std::string& name, DecodeOptions options) {
    if (reader_) return reader_->read(name, options);
    if (const Tensor* view = views(options).find(name)) {
      file_->require_unchanged();
      return *view;
    }
    options.only = [&](std::string_view other) { return other == name; };
    return read_message(options).at(name);
  }

  std::string path_;
  const Format& format_;
  Registry registry_;
  Limits limits_;
  std::optional<wire::FileReader> reader_;
  // For the other formats.
  std::optional<MappedFile> file_;
  Listing listing_;
  std::once_flag viewing_;
  Message views_;
};

}  // namespace

void bind_formats(nb::module_& module) {
  const auto registry = "registry"_a.none();
  const auto format = "format"_a.none();
  module.def("dumps", dumps, "outgoing"_a, "format"_a, registry);
  module.def("dump_frames", dump_frames, "outgoing"_a, "format"_a, registry);
  module.def("loads", loads, "data"_a.none(), "incoming"_a, "format"_a, registry);
  module.def("save", save_file, "path"_a, "outgoing"_a, format, registry);
  module.def("load", load_file, "path"_a, "incoming"_a, format, registry);
  module.def(
      "formats",
      [] {
        nb::dict all;
        for (const Format& each : formats()) {
          all[nb::cast(each.name)] = each.extension.empty() ? nb::none() : nb::cast(each.extension);
        }
        return all;
      },
      "The name of each format, with its file extension or None.");

  nb::class_<File>(module, "File")
      .def(nb::init<nb::handle, const FormatName&, nb::handle, const Limits*>(), "path"_a, format,
           registry, "limits"_a.none())
      .def("tensors", &File::tensors)
      .def("metadata", &File::metadata)
      .def("tensor", &File::tensor)
      .def("read", &File::read)
      .def("verify", &File::verify);
}

}  // namespace tensorwire::python
