#pragma once

#include <tensorwire/error.h>
#include <tensorwire/formats.h>

#include <optional>
#include <string>

namespace tensorwire::cli {

/// The format that `option` named, or else that of the path's extension. Failing is wrong usage.
const Format& choose_format(const std::string& path, const std::string& named,
                            std::string_view option);

/// A file to read, mapped once. Its errors name it.
class Input {
 public:
  /// Tensors that are alike, and why the first of them could not be decoded.
  struct Skipped {
    size_t count;
    Error error;
  };
  using Visit = std::function<void(size_t index, const Tensor& tensor)>;

  /// `from` is the value of `--from`, or empty. `output` is as for `map_input`.
  Input(std::string path, const std::string& from, Registry registry,
        const std::string& output = {});

  const std::string& path() const { return path_; }
  const Format& format() const { return *format_; }
  const BufferChain& bytes() const { return bytes_; }
  uint64_t size() const { return bytes_.size(); }

  Message decode(const DecodeOptions& options) const;
  /// Decodes the `wanted` ones of the listed `tensors` a few at a time, in no particular order. It
  /// goes on past those that lack a plugin, a base or a dtype.
  std::vector<Skipped> decode_each(const std::vector<TensorInfo>& tensors,
                                   const std::vector<bool>& wanted, const Message* base,
                                   const Visit& visit) const;
  Listing list() const;
  /// Checks what can be checked with no plugin.
  void verify() const;
  /// Whether any tensor is a delta.
  bool needs_base() const;

 private:
  std::string path_;
  const Format* format_;
  Registry registry_;
  BufferChain bytes_;
};

/// The file of `--base`, or nothing if `path` is empty. `output` is as for `map_input`.
std::optional<Message> load_base(const std::string& path, const Registry& registry,
                                 const DecodeOptions& options, const std::string& output = {});

}  // namespace tensorwire::cli
