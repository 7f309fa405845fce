#include <tensorwire/wire.h>

#include <set>

#include "backends/own_base.h"
#include "backends/wire/writer.h"
#include "core/file.h"

namespace tensorwire::wire {

struct FileWriter::State {
  State(std::string where, Registry given)
      : path(std::move(where)), registry(std::move(given)), file(path) {}

  std::string path;
  Registry registry;
  NewFile file;
  Output out{[this](const BufferChain& bytes) { file.write(bytes); }};
  Writer writer;
  std::set<std::string, std::less<>> names;
  Buffer payload;
  Metadata metadata;
  bool has_base = false;
};

FileWriter::FileWriter(const std::string& path, Registry registry, const EncodeOptions& options)
    : state_(std::make_unique<State>(path, std::move(registry))) {
  state_->has_base = options.base != nullptr;
  state_->writer.start(state_->registry, options, true);
}

FileWriter::FileWriter(FileWriter&&) noexcept = default;
FileWriter& FileWriter::operator=(FileWriter&&) noexcept = default;
FileWriter::~FileWriter() = default;

FileWriter::State& FileWriter::state() {
  if (!state_) fail(ErrorCode::closed, "the file writer has finished or failed");
  return *state_;
}

void FileWriter::add(std::string_view name, const Tensor& tensor) {
  if (!tensor) fail(ErrorCode::invalid_argument, "no tensor was given for {}", quote(name));
  if (!state().names.emplace(name).second) {
    fail(ErrorCode::invalid_argument, "two tensors are named {}", quote(name));
  }
  std::unique_ptr<State> working = std::move(state_);
  Writer& writer = working->writer;
  writer.add(name, tensor);
  // A small tensor is copied to wait for others, and a large one is worth a frame of its own.
  constexpr size_t kWorthAFrame = size_t{256} << 10;
  if (!writer.has_closed_frames() && tensor.byte_size() >= kWorthAFrame) writer.close_frame();
  writer.settle(!writer.has_closed_frames());
  if (writer.has_closed_frames()) writer.write(working->out);
  state_ = std::move(working);
}

void FileWriter::set_payload(Buffer payload) { state().payload = std::move(payload); }

Metadata& FileWriter::metadata() { return state().metadata; }

void FileWriter::finish() {
  State& last = state();
  const std::unique_ptr<State> working = std::move(state_);
  last.writer.close_last_frame(last.payload, last.metadata);
  last.writer.write(last.out);
  if (last.has_base)
    refuse_replacing_base(format_named("wire"), last.file, last.path, last.registry);
  last.file.commit();
}

}  // namespace tensorwire::wire
