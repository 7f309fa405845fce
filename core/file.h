#pragma once

#include <sys/stat.h>
#include <tensorwire/buffer.h>
#include <tensorwire/options.h>

#include <atomic>
#include <cstdint>
#include <string>
#include <utility>

namespace tensorwire {

/// An open file descriptor, or -1.
class TENSORWIRE_API Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

/// The bytes of a file, mapped privately: writes to them never reach it. A pipe is read to its end,
/// in at most `max_allocation` bytes of memory.
class TENSORWIRE_API MappedFile {
 public:
  enum class Reads : uint8_t { once, repeatedly };

  MappedFile(std::string path, uint64_t max_allocation, Reads reads = Reads::once);

  const Buffer& bytes() const { return bytes_; }
  /// For a file that is read repeatedly, a second mapping, to which no view may be handed out, and
  /// which so stays as the file is. Otherwise, and for a pipe, `bytes()`.
  const Buffer& original() const { return original_; }
  /// The mapping to decode from. Views that an earlier read gave may have been written to, so a
  /// later one that fills targets is made to copy from the original.
  const Buffer& bytes_for(DecodeOptions& options) const;
  /// An empty file is what a crash leaves behind, though protobuf would take it for a message.
  void require_bytes() const;
  /// Refuses a file that has since been written in place: its bytes are others now, and touching
  /// those past its end would raise SIGBUS. One that was replaced or removed is still intact.
  void require_unchanged() const;

 private:
  std::string path_;
  struct stat status_{};
  Buffer bytes_;
  Buffer original_;
  mutable std::atomic<bool> lent_ = false;
};

/// Opens a path to be read. Unlike `open`, it also takes a `/dev/stdin` that is a socket.
TENSORWIRE_API Descriptor open_to_read(const std::string& path);

/// The bytes of a `MappedFile`, which are not none.
TENSORWIRE_API Buffer map_file(const std::string& path, uint64_t max_allocation);

/// A file that replaces `path` only on `commit`, and leaves nothing behind otherwise. It writes
/// through a symlink and keeps an old file's permissions. A pipe or device is written directly.
class TENSORWIRE_API NewFile {
 public:
  explicit NewFile(std::string path);
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;
  ~NewFile();

  /// Whether bytes go straight to a pipe, a device or an open descriptor, and cannot be read back.
  bool is_direct() const { return !folder_; }
  void write(const BufferChain& bytes);
  /// What has been written so far.
  Buffer map() const;
  /// Syncs the file, puts it in place, and syncs the folder.
  void commit();

 private:
  void open_aside(mode_t mode);
  void link_aside();

  std::string path_;   // As given, for messages.
  Descriptor folder_;  // Not open when writing directly.
  std::string name_;
  std::string aside_;  // The name that it has until the commit, if it has one.
  Descriptor file_;
  uint64_t written_ = 0;
  uint64_t syncing_ = 0;
};

}  // namespace tensorwire
