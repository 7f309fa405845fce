#include "cli/spill.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <mutex>

#include "core/checked.h"
#include "core/file.h"

namespace tensorwire::cli {
namespace {

namespace fs = std::filesystem;

constexpr size_t kPrivateBytes = size_t{64} << 20;
// Arrays share files of at least this size, so that the number of mappings stays small.
constexpr size_t kFileBytes = size_t{64} << 20;
// A pipe that is shorter than one step needs no file.
constexpr size_t kPipeStepBytes = size_t{16} << 20;

uint64_t budget_in(const fs::path& folder) {
  std::error_code unknown;
  const fs::space_info space = fs::space(folder, unknown);
  return std::max<uint64_t>(default_allocation_budget(), unknown ? 0 : space.available / 2);
}

// A file with no name.
class Scratch {
 public:
  explicit Scratch(fs::path folder) : folder_(std::move(folder)) {
    std::string name = folder_ / ".tensorwire-XXXXXX";
    file_ = Descriptor(mkostemp(name.data(), O_CLOEXEC));
    if (!file_) fail_system(errno, "make a temporary file in", folder_.native());
    unlink(name.c_str());
  }

  // Makes the bytes from `offset` on part of the file, and maps them.
  Buffer map(size_t offset, size_t size) const {
    const auto refuse = [&](int number) {
      fail_system(number, fmt::format("set {} bytes aside in", offset + size), folder_.native());
    };
    const auto start = static_cast<off_t>(offset);
    // A full disk is an error here, and would be a signal on a later write.
    if (const int number = posix_fallocate(file_.get(), start, static_cast<off_t>(size))) {
      refuse(number);
    }
    void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), start);
    if (data == MAP_FAILED) refuse(errno);
    return Buffer::adopt(data, size, [data, size] { munmap(data, size); });
  }

 private:
  fs::path folder_;
  Descriptor file_;
};

// Returns how much was read, which is less than `room` only at the end.
size_t read_into(const Buffer& room, const Descriptor& file, const std::string& path) {
  size_t done = 0;
  while (done < room.size()) {
    const ssize_t got = read(file.get(), room.mutable_data() + done, room.size() - done);
    if (got == 0) break;
    if (got < 0 && errno != EINTR) fail_system(errno, "read", path);
    done += static_cast<size_t>(std::max<ssize_t>(got, 0));
  }
  return done;
}

Buffer read_pipe(const std::string& path, const fs::path& folder) {
  const Descriptor pipe = open_to_read(path);
  const Buffer start = Buffer::allocate(kPipeStepBytes);
  size_t size = read_into(start, pipe, path);
  // A writer that has failed leaves nothing, which protobuf would take for an empty message.
  if (size == 0) fail(ErrorCode::truncated, "file {} is empty", quote(path));
  if (size < kPipeStepBytes) return start.slice(0, size);
  const uint64_t budget = budget_in(folder);
  const Scratch scratch(folder);
  std::copy_n(start.data(), start.size(), scratch.map(0, size).mutable_data());
  for (size_t got = size; got == kPipeStepBytes; size += got) {
    if (size > budget) {
      fail(ErrorCode::limit_exceeded, "{} has over {} bytes, which is too long to keep in {}",
           quote(path), budget, quote(folder.native()));
    }
    got = read_into(scratch.map(size, kPipeStepBytes), pipe, path);
  }
  return scratch.map(0, size);
}

class Spill {
 public:
  explicit Spill(fs::path folder) : folder_(std::move(folder)) {}

  Buffer allocate(size_t size) {
    const std::scoped_lock lock(mutex_);
    if (size <= kPrivateBytes - private_) {
      private_ += size;
      return Buffer::allocate(size);
    }
    if (size > kFileBytes / 4) return Scratch(folder_).map(0, size);
    const size_t taken = size + padding_to(size, Buffer::kAlignment);
    if (taken > room_.size()) room_ = Scratch(folder_).map(0, kFileBytes);
    return std::exchange(room_, room_.slice(taken)).slice(0, size);
  }

 private:
  fs::path folder_;
  std::mutex mutex_;
  size_t private_ = 0;
  Buffer room_;
};

}  // namespace

fs::path folder_beside(const std::string& output) {
  std::error_code unknown;  // Whoever writes the output reports what is wrong with its path.
  const fs::path target = fs::weakly_canonical(fs::absolute(output, unknown), unknown);
  if (!output.empty() && !fs::is_other(output, unknown) &&
      access(target.parent_path().c_str(), W_OK) == 0) {
    return target.parent_path();
  }
  const char* temporary = std::getenv("TMPDIR");
  // /tmp is often memory, and /var/tmp is not.
  return temporary != nullptr && *temporary != '\0' ? temporary : "/var/tmp";
}

DecodeOptions spilling_options(const std::string& output) {
  const fs::path folder = folder_beside(output);
  DecodeOptions options;
  options.allocator = [spill = std::make_shared<Spill>(folder)](std::string_view, size_t size) {
    return spill->allocate(size);
  };
  options.limits.max_allocation = budget_in(folder);
  return options;
}

Buffer map_input(const std::string& path, const std::string& output) {
  std::error_code unknown;  // `map_file` reports what is wrong with the path.
  return fs::is_fifo(path, unknown) || fs::is_socket(path, unknown)
             ? read_pipe(path, folder_beside(output))
             : map_file(path, default_allocation_budget());
}

}  // namespace tensorwire::cli
