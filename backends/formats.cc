#include <tensorwire/formats.h>

#include <algorithm>
#include <filesystem>
#include <new>

#include "backends/describe.h"
#include "backends/own_base.h"
#include "core/chain_reader.h"
#include "core/fail.h"
#include "core/file.h"
#include "core/names.h"
#include "core/output.h"

namespace tensorwire {
namespace {

using Column = std::string_view Format::*;

const Format* find_format(Column column, std::string_view wanted) {
  const std::string lower = lower_case(wanted);
  for (const Format& format : formats()) {
    if (!lower.empty() && format.*column == lower) return &format;
  }
  return nullptr;
}

std::string known(Column column) {
  std::string text;
  for (const Format& format : formats()) {
    if (!(format.*column).empty()) text.append(text.empty() ? "" : ", ").append(format.*column);
  }
  return text;
}

// Writes whole huge pages until the end. Only then does the page cache keep all of a file in huge
// pages, which makes mapping and reading it a tenth quicker.
class PageWriter {
 public:
  explicit PageWriter(NewFile& file) : file_(file) {}

  void write(const BufferChain& bytes) {
    const size_t rest = std::min(bytes.size(), (held_ + bytes.size()) % page_.size());
    ChainReader input(bytes);
    if (rest != bytes.size()) flush(input.share(0, bytes.size() - rest));
    if (rest != 0) input.copy(bytes.size() - rest, rest, page_.mutable_data() + held_);
    held_ += rest;
  }

  void flush(BufferChain more = {}) {
    BufferChain all = page_.slice(0, std::exchange(held_, 0));
    all.append(std::move(more));
    file_.write(all);
  }

 private:
  NewFile& file_;
  Buffer page_ = Buffer::allocate(size_t{2} << 20);
  size_t held_ = 0;
};

}  // namespace

const Format& format_named(std::string_view name) {
  if (const Format* format = find_format(&Format::name, name)) return *format;
  fail(ErrorCode::invalid_argument, "there is no format {}; the formats are {}", quote(name),
       known(&Format::name));
}

const Format& format_for_path(std::string_view path) {
  const std::string extension = std::filesystem::path(path).extension();
  if (const Format* format = find_format(&Format::extension, extension)) return *format;
  fail(ErrorCode::invalid_argument, "cannot tell the format of {}, which ends in none of {}",
       quote(path), known(&Format::extension));
}

BufferChain encode(const Format& format, const Message& message, const Registry& registry,
                   const EncodeOptions& options) try {
  Output out;
  format.write(message, registry, options, out);
  return out.take();
} catch (const std::bad_alloc&) {
  fail(ErrorCode::out_of_memory, "there is not enough memory to encode {}", format.name);
}

Message decode(const Format& format, const BufferChain& bytes, const Registry& registry,
               const DecodeOptions& options) try {
  return format.read(bytes, registry, options);
} catch (const std::bad_alloc&) {
  fail(ErrorCode::out_of_memory, "there is not enough memory to decode {}", format.name);
}

Listing list(const Format& format, const BufferChain& bytes, const Registry& registry,
             const DecodeOptions& options) try {
  if (format.list != nullptr) return format.list(bytes, options.limits);
  const Message message = format.read(bytes, registry, options);
  Listing listing{{}, message.metadata(), message.payload().size()};
  listing.tensors.reserve(message.size());
  for (const auto& [name, tensor] : message)
    listing.tensors.push_back(describe_stored(name, tensor));
  return listing;
} catch (const std::bad_alloc&) {
  fail(ErrorCode::out_of_memory, "there is not enough memory to list {}", format.name);
}

void save(const Format& format, const std::string& path, const Message& message,
          const Registry& registry, const EncodeOptions& options, const Progress& progress) try {
  EncodeOptions for_file = options;
  if (format.family == Format::Family::native) for_file.checksum = options.checksum.value_or(true);
  NewFile file(path);
  uint64_t written = 0;
  PageWriter pages(file);
  Output out([&](const BufferChain& bytes) {
    pages.write(bytes);
    written += bytes.size();
    if (progress) progress(written);
  });
  try {
    format.write(message, registry, for_file, out);
    out.flush();
    pages.flush();
  } catch (const Error& error) {
    if (error.system_error() != 0) throw;  // It names the file already.
    throw error.within("cannot write " + quote(path));
  }
  if (options.base != nullptr) refuse_replacing_base(format, file, path, registry);
  file.commit();
} catch (const std::bad_alloc&) {
  fail(ErrorCode::out_of_memory, "there is not enough memory to write {}", quote(path));
}

Message load(const Format& format, const std::string& path, const Registry& registry,
             const DecodeOptions& options) try {
  const BufferChain bytes = map_file(path, options.limits.max_allocation);
  return naming("file", path, [&] { return format.read(bytes, registry, options); });
} catch (const std::bad_alloc&) {
  fail(ErrorCode::out_of_memory, "there is not enough memory to read {}", quote(path));
}

}  // namespace tensorwire
