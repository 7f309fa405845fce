#include <tensorwire/wire.h>

#include <mutex>
#include <unordered_map>

#include "backends/wire/parser.h"
#include "core/file.h"

namespace tensorwire::wire {

struct FileReader::State {
  template <class Work>
  auto with_decoder(DecodeOptions options, Work work) {
    if (options.limits.max_allocation == default_allocation_budget()) {
      options.limits.max_allocation = limits.max_allocation;
    }
    ChainReader input(file.bytes_for(options));
    file.require_unchanged();
    const std::scoped_lock lock(mutex);
    const std::unique_ptr<Decoder, void (*)(Decoder*)> reset(&decoder,
                                                             [](Decoder* used) { used->reset(); });
    decoder.start(registry.catalog(), parser.contents(), options);
    return naming("file", path, [&] { return work(input); });
  }

  std::string path;
  Registry registry;
  Limits limits;
  MappedFile file;
  Parser parser = {};
  Listing listing = {};
  std::unordered_map<std::string_view, uint32_t> indices = {};
  std::mutex mutex = {};
  Decoder decoder = {};
};

FileReader::FileReader(const std::string& path, Registry registry, const Limits& limits)
    : state_(new State{path, std::move(registry), limits,
                       MappedFile(path, limits.max_allocation, MappedFile::Reads::repeatedly)}) {
  naming("file", path, [&] {
    ChainReader input(state_->file.bytes());
    state_->parser.parse(input, limits);
    state_->listing = state_->parser.list(input, limits);
    for (const TensorInfo& tensor : state_->listing.tensors) {
      if (!state_->indices.emplace(tensor.name, state_->indices.size()).second) {
        fail(ErrorCode::bad_data, "two tensors are named {}", quote(tensor.name));
      }
    }
  });
}

FileReader::FileReader(FileReader&&) noexcept = default;
FileReader& FileReader::operator=(FileReader&&) noexcept = default;
FileReader::~FileReader() = default;

const Listing& FileReader::listing() const { return state_->listing; }

Tensor FileReader::read(std::string_view name) const {
  return read(name, {.limits = state_->limits});
}

Tensor FileReader::read(std::string_view name, DecodeOptions options) const {
  options.only = [name](std::string_view other) { return other == name; };
  return state_->with_decoder(options, [&](ChainReader& input) {
    const auto found = state_->indices.find(name);
    if (found == state_->indices.end())
      fail(ErrorCode::not_found, "there is no tensor {}", quote(name));
    Message message;
    state_->decoder.read(input, {&found->second, 1}, message);
    return message[0].tensor;
  });
}

Message FileReader::read_all() const { return read_all({.limits = state_->limits}); }

Message FileReader::read_all(const DecodeOptions& options) const {
  return state_->with_decoder(options, [&](ChainReader& input) {
    return state_->parser.decode(input, state_->decoder, options.limits);
  });
}

void FileReader::verify() const {
  state_->with_decoder({.copy = true}, [&](ChainReader& input) {
    state_->decoder.verify(state_->parser.contents(), input);
  });
}

}  // namespace tensorwire::wire
