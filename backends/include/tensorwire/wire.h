// tensorwire's own format: the same bytes in memory, on a socket and in a .tw file.
#pragma once

#include <tensorwire/buffer.h>
#include <tensorwire/export.h>
#include <tensorwire/listing.h>
#include <tensorwire/message.h>
#include <tensorwire/options.h>
#include <tensorwire/registry.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace tensorwire::wire {

/// Refers to large tensors instead of copying them: do not change them while the chain is in use.
TENSORWIRE_API BufferChain encode(const Message& message, const Registry& registry,
                                  const EncodeOptions& options = {});

/// The same bytes, in one block.
TENSORWIRE_API Buffer encode_flat(const Message& message, const Registry& registry,
                                  const EncodeOptions& options = {});

/// Writes the same bytes to the start of `memory`, and returns how many. Refused if they do not
/// fit.
TENSORWIRE_API size_t encode_into(const Message& message, const Registry& registry,
                                  std::span<std::byte> memory, const EncodeOptions& options = {});

/// The same, with memory that `provide` returns once it is told the most that may be needed.
TENSORWIRE_API size_t encode_into(const Message& message, const Registry& registry,
                                  const std::function<std::span<std::byte>(size_t most)>& provide,
                                  const EncodeOptions& options = {});

/// Tensors are views that keep the input alive, except where an array is filtered, misaligned or
/// split between slices. The input must be exactly one message.
TENSORWIRE_API Message decode(const Buffer& bytes, const Registry& registry,
                              const DecodeOptions& options = {});
TENSORWIRE_API Message decode(const BufferChain& bytes, const Registry& registry,
                              const DecodeOptions& options = {});

/// Copies, so the memory may be reused as soon as this returns.
TENSORWIRE_API Message decode(const void* data, size_t size, const Registry& registry,
                              const DecodeOptions& options = {});

/// Reads the headers and the metadata. Needs no plugin.
TENSORWIRE_API Listing list(const BufferChain& bytes, const Limits& limits = {});

/// Checks the framing and every checksum that is present. Needs no plugin.
TENSORWIRE_API void verify(const BufferChain& bytes, const Limits& limits = {});

/// The bytes of `encode` in batches of a few MiB, each made on demand, so that memory stays
/// bounded. The tensors and the base must stay unchanged until the last batch has been used.
class TENSORWIRE_API Stream {
 public:
  Stream(Message message, Registry registry, const EncodeOptions& options = {});
  Stream(Stream&&) noexcept;
  Stream& operator=(Stream&&) noexcept;
  ~Stream();

  bool done() const;
  /// Empty once done.
  BufferChain next();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes a file one tensor at a time, in bounded memory. The path keeps its old content until
/// `finish` has succeeded.
class TENSORWIRE_API FileWriter {
 public:
  FileWriter(const std::string& path, Registry registry, const EncodeOptions& options = {});
  FileWriter(FileWriter&&) noexcept;
  FileWriter& operator=(FileWriter&&) noexcept;
  ~FileWriter();

  /// The tensor may be changed or freed as soon as this returns. Memory that is added again, with
  /// the same owner and content, is stored once. Any error but a duplicate name ends the writer.
  void add(std::string_view name, const Tensor& tensor);
  void set_payload(Buffer payload);
  Metadata& metadata();
  void finish();

 private:
  struct State;
  State& state();

  std::unique_ptr<State> state_;
};

/// Maps a file, and reads only the tensors that are asked for. Views outlive the reader; they are
/// writable, and writes reach other views of the same bytes, but neither the file nor what is read
/// with `copy` or `into`. For that it maps the file twice. The budget of `limits` holds for each
/// read that sets no other. Thread-safe.
class TENSORWIRE_API FileReader {
 public:
  FileReader(const std::string& path, Registry registry, const Limits& limits = {});
  FileReader(FileReader&&) noexcept;
  FileReader& operator=(FileReader&&) noexcept;
  ~FileReader();

  const Listing& listing() const;
  Tensor read(std::string_view name) const;
  Tensor read(std::string_view name, DecodeOptions options) const;
  /// The payload, the metadata, and all tensors or those that pass `options.only`.
  Message read_all() const;
  Message read_all(const DecodeOptions& options) const;
  void verify() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tensorwire::wire
