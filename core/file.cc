#include "core/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <climits>
#include <filesystem>
#include <random>
#include <vector>

#include "core/checksum.h"
#include "core/fail.h"

namespace tensorwire {
namespace {

const char* checked_path(const std::string& path) {
  if (path.empty() || path.find('\0') != std::string::npos) {
    fail(ErrorCode::invalid_argument, "{} is not a path", quote(path));
  }
  return path.c_str();
}

Buffer map_descriptor(int file, size_t size, const std::string& path) {
  if (size == 0) return {};
  void* data = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file, 0);
  if (data == MAP_FAILED && errno == ENOMEM) {
    fail(ErrorCode::out_of_memory, "cannot map the {} bytes of {}", size, quote(path));
  }
  if (data == MAP_FAILED) fail_system(errno, "map", path);
  return Buffer::adopt(data, size, [data, size] { munmap(data, size); });
}

Buffer read_to_end(int file, const std::string& path, uint64_t most) {
  BufferChain chain;
  Buffer room;
  for (;;) {
    if (room.empty()) room = Buffer::allocate(size_t{1} << 20);
    const ssize_t got = read(file, room.mutable_data(), room.size());
    if (got == 0) return chain.flatten();
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) fail_system(errno, "read", path);
    chain.append(room.slice(0, static_cast<size_t>(got)));
    room = room.slice(static_cast<size_t>(got));
    // Joining the pieces takes as much again.
    if (chain.size() > most / 2) {
      fail(ErrorCode::limit_exceeded, "reading {} takes more than max_allocation of {} bytes",
           quote(path), most);
    }
  }
}

// Whether `link` stands for a file that is open already, as /dev/stdout does after a redirection.
bool names_a_descriptor(const std::filesystem::path& link) {
  struct statfs system{};
  return statfs((link.parent_path() / ".").c_str(), &system) == 0 &&
         system.f_type == PROC_SUPER_MAGIC;
}

// Unlike `canonical`, this follows a link whose target does not exist yet.
std::filesystem::path follow_links(std::filesystem::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks; ++links) {
    std::error_code not_a_link;
    const std::filesystem::path target = std::filesystem::read_symlink(path, not_a_link);
    if (not_a_link || names_a_descriptor(path)) return path;
    path = path.parent_path() / target;
  }
  fail_system(ELOOP, "write", path.native());
}

bool same_file(const struct stat& a, const struct stat& b) {
  return a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

// A duplicate of the descriptor of ours that `path` stands for, as /dev/stdout does; or none.
Descriptor own_descriptor(const std::string& path) {
  const std::filesystem::path link = follow_links(path);
  const std::string name = link.filename();
  int number = -1;
  std::from_chars(name.data(), name.data() + name.size(), number);
  struct stat named{};
  struct stat ours{};
  const bool same = names_a_descriptor(link) && stat(path.c_str(), &named) == 0 &&
                    fstat(number, &ours) == 0 && same_file(named, ours);
  return Descriptor(same ? fcntl(number, F_DUPFD_CLOEXEC, 0) : -1);
}

// A socket cannot be opened again by path, nor can a pipe that another user made.
Descriptor open_existing(const std::string& path, int flags) {
  Descriptor file(open(checked_path(path), flags | O_CLOEXEC));
  if (file || (errno != ENXIO && errno != EACCES)) return file;
  const int number = errno;
  file = own_descriptor(path);
  errno = number;
  return file;
}

// Through our own descriptor if it can be, so that what is written to that next comes after.
Descriptor open_to_append(const std::string& path) {
  Descriptor file = own_descriptor(path);
  const bool ready = file && (fcntl(file.get(), F_GETFL) & O_ACCMODE) != O_RDONLY &&
                     lseek(file.get(), 0, SEEK_END) >= 0;
  return ready ? std::move(file) : open_existing(path, O_WRONLY | O_APPEND);
}

bool has_name(int file, int folder, const std::string& name) {
  struct stat opened{};
  struct stat named{};
  return fstat(file, &opened) == 0 &&
         fstatat(folder, name.c_str(), &named, AT_SYMLINK_NOFOLLOW) == 0 &&
         same_file(opened, named);
}

// Tells this kernel from others that share the folder, and whose locks it may not see.
uint32_t kernel_id() {
  static const uint32_t id = [] {
    const Descriptor file(open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
    std::array<char, 36> text{};
    return file && read(file.get(), text.data(), text.size()) > 0 ? crc32c(text.data(), text.size())
                                                                  : std::random_device()();
  }();
  return id;
}

// Returns the first temporary name for which `take(name)` is true. A writer keeps its file locked
// while it has such a name, so a file that can be locked was left by a killed one, and is removed.
template <class Take>
std::string take_temporary_name(int folder, Take take) {
  for (uint64_t slot = 0;; ++slot) {
    std::string name = fmt::format(".tensorwire-{:08x}-{}.tmp", kernel_id(), slot);
    if (const Descriptor left(
            openat(folder, name.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
        left && flock(left.get(), LOCK_EX | LOCK_NB) == 0 && has_name(left.get(), folder, name)) {
      unlinkat(folder, name.c_str(), 0);
    }
    if (take(name)) return name;
  }
}

// False if another holds the lock. Where there are no locks, nobody removes the file either.
bool lock(int file) { return flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK; }

std::string descriptor_path(int file) { return fmt::format("/proc/self/fd/{}", file); }

// Gives `file` the access list of `path`, in place of any that it inherited from its folder.
bool copy_access_list(const std::string& path, int file) {
  constexpr const char* kName = "system.posix_acl_access";
  const auto is_absent = [] { return errno == ENODATA || errno == ENOTSUP; };
  std::array<char, 8192> list;  // A thousand entries.
  const ssize_t size = getxattr(path.c_str(), kName, list.data(), list.size());
  if (size < 0) return is_absent() && (fremovexattr(file, kName) == 0 || is_absent());
  return fsetxattr(file, kName, list.data(), static_cast<size_t>(size), 0) == 0;
}

// Only root may give a file away, and some file systems have no modes: neither is an error.
void copy_permissions(const std::string& path, const struct stat& old, int file) {
  const bool same_group = fchown(file, old.st_uid, old.st_gid) == 0 ||
                          fchown(file, static_cast<uid_t>(-1), old.st_gid) == 0;
  // Otherwise the group's bits would let in others than they were meant for.
  const bool same_access = same_group && copy_access_list(path, file);
  fchmod(file, old.st_mode & (same_access ? ACCESSPERMS : S_IRWXU | S_IRWXO));
}

}  // namespace

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Descriptor open_to_read(const std::string& path) {
  Descriptor file = open_existing(path, O_RDONLY);
  if (!file) fail_system(errno, "open", path);
  return file;
}

MappedFile::MappedFile(std::string path, uint64_t max_allocation, Reads reads)
    : path_(std::move(path)) {
  const Descriptor file = open_to_read(path_);
  if (fstat(file.get(), &status_) != 0) fail_system(errno, "open", path_);
  if (!S_ISREG(status_.st_mode)) {
    original_ = bytes_ = read_to_end(file.get(), path_, max_allocation);
    return;
  }
  const auto size = static_cast<size_t>(status_.st_size);
  bytes_ = map_descriptor(file.get(), size, path_);
  original_ = reads == Reads::once ? bytes_ : map_descriptor(file.get(), size, path_);
}

const Buffer& MappedFile::bytes_for(DecodeOptions& options) const {
  options.copy |= options.into != nullptr && lent_;
  if (options.copy) return original_;
  lent_ = true;
  return bytes_;
}

void MappedFile::require_bytes() const {
  if (bytes_.empty()) {
    fail(ErrorCode::truncated, "file {} is truncated: it has no bytes", quote(path_));
  }
}

// By path, so that any number of files can be open without a descriptor for each.
void MappedFile::require_unchanged() const {
  struct stat now{};
  if (!S_ISREG(status_.st_mode) || stat(path_.c_str(), &now) != 0 || !same_file(now, status_)) {
    return;
  }
  if (now.st_size != status_.st_size || now.st_mtim.tv_sec != status_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != status_.st_mtim.tv_nsec) {
    fail(ErrorCode::io, "file {} was changed in place since it was opened; open it again",
         quote(path_));
  }
}

Buffer map_file(const std::string& path, uint64_t max_allocation) {
  const MappedFile file(path, max_allocation);
  file.require_bytes();
  return file.bytes();
}

NewFile::NewFile(std::string path) : path_(std::move(path)) {
  struct stat old{};
  const bool exists = stat(checked_path(path_), &old) == 0;
  // Among others, a link that the kernel will not follow, and that must not be followed below.
  if (!exists && errno != ENOENT) fail_system(errno, "write", path_);
  const std::filesystem::path target = follow_links(path_);
  if (exists && (!S_ISREG(old.st_mode) || names_a_descriptor(target))) {
    file_ = S_ISREG(old.st_mode) ? open_to_append(path_) : open_existing(path_, O_WRONLY);
    if (!file_) fail_system(errno, "write", path_);
    return;
  }
  // A rename would replace even a file that its owner made read-only.
  if (exists && faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) != 0) {
    fail_system(errno, "write", path_);
  }
  name_ = target.filename();
  folder_ =
      Descriptor(open((target.parent_path() / ".").c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!folder_) fail_system(errno, "write", path_);
  // Nobody else may open it before it has the old file's permissions.
  open_aside(exists ? S_IRUSR | S_IWUSR : DEFFILEMODE);
  if (exists) copy_permissions(path_, old, file_.get());
}

// A file with no name vanishes even if the process is killed. Not every file system has them.
void NewFile::open_aside(mode_t mode) {
  file_ = Descriptor(openat(folder_.get(), ".", O_TMPFILE | O_RDWR | O_CLOEXEC, mode));
  if (file_ && access(descriptor_path(file_.get()).c_str(), F_OK) == 0) return;
  aside_ = take_temporary_name(folder_.get(), [&](const std::string& name) {
    const int file =
        openat(folder_.get(), name.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    if (file < 0 && errno != EEXIST) fail_system(errno, "create a file in the folder of", path_);
    file_ = Descriptor(file);
    // Until it is locked, another writer may take it for a killed one's.
    return file_ && lock(file) && has_name(file, folder_.get(), name);
  });
}

// A link cannot replace a file, so it takes a second name and a rename.
void NewFile::link_aside() {
  const std::string source = descriptor_path(file_.get());
  lock(file_.get());
  aside_ = take_temporary_name(folder_.get(), [&](const std::string& name) {
    if (linkat(AT_FDCWD, source.c_str(), folder_.get(), name.c_str(), AT_SYMLINK_FOLLOW) == 0) {
      return true;
    }
    if (errno != EEXIST) fail_system(errno, "create", path_);
    return false;
  });
}

NewFile::~NewFile() {
  if (!aside_.empty() && has_name(file_.get(), folder_.get(), aside_)) {
    unlinkat(folder_.get(), aside_.c_str(), 0);
  }
}

void NewFile::write(const BufferChain& bytes) {
  std::vector<iovec> pieces;
  pieces.reserve(bytes.slices().size());
  for (const Buffer& slice : bytes.slices()) {
    pieces.push_back({const_cast<std::byte*>(slice.data()), slice.size()});
  }
  for (std::span<iovec> rest = pieces; !rest.empty();) {
    const ssize_t result =
        writev(file_.get(), rest.data(), static_cast<int>(std::min<size_t>(rest.size(), IOV_MAX)));
    if (result < 0 && errno == EINTR) continue;
    if (result < 0) fail_system(errno, "write", path_);
    auto done = static_cast<size_t>(result);
    for (; !rest.empty() && done >= rest[0].iov_len; rest = rest.subspan(1))
      done -= rest[0].iov_len;
    if (done != 0) rest[0] = {static_cast<char*>(rest[0].iov_base) + done, rest[0].iov_len - done};
  }
  written_ += bytes.size();
  // Starting the disk now overlaps its work with ours, instead of leaving it all to the commit.
  constexpr uint64_t kStep = uint64_t{8} << 20;
  if (const uint64_t ready = written_ / kStep * kStep; folder_ && ready > syncing_) {
    sync_file_range(file_.get(), static_cast<off_t>(syncing_), static_cast<off_t>(ready - syncing_),
                    SYNC_FILE_RANGE_WRITE);
    syncing_ = ready;
  }
}

Buffer NewFile::map() const { return map_descriptor(file_.get(), written_, path_); }

void NewFile::commit() {
  if (!folder_) return;
  if (fsync(file_.get()) != 0) fail_system(errno, "write", path_);
  if (aside_.empty()) link_aside();
  // If someone has removed it, its name may be another writer's by now.
  if (!has_name(file_.get(), folder_.get(), aside_)) {
    fail(ErrorCode::io, "cannot replace {}: {} was removed while it was being written",
         quote(path_), quote(aside_));
  }
  if (renameat(folder_.get(), aside_.c_str(), folder_.get(), name_.c_str()) != 0) {
    fail_system(errno, "replace", path_);
  }
  aside_.clear();
  flock(file_.get(), LOCK_UN);  // A mapping or a forked child would hold it for longer.
  if (fsync(folder_.get()) != 0 && errno != EINVAL) fail_system(errno, "sync the folder of", path_);
}

}  // namespace tensorwire
