// Saving where there is no room or no permission, through links, and into a pipe.
#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>
#include <csignal>
#include <filesystem>
#include <fstream>

#include "core/file.h"
#include "tests/faults/savers.h"
#include "tests/support/child.h"

namespace tensorwire::test {
namespace {

namespace fs = std::filesystem;

constexpr uid_t kNobody = 65534;

// For a child. The mount is seen by it alone, and ends with it.
void mount_private_tmpfs(const std::string& folder, const char* options) {
  const std::string user = fmt::format("0 {} 1", geteuid());
  const std::string group = fmt::format("0 {} 1", getegid());
  const auto tell = [](const char* file, const std::string& text) {
    return static_cast<bool>(std::ofstream(file) << text << std::flush);
  };
  const bool apart =
      unshare(CLONE_NEWNS) == 0 ||
      (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && tell("/proc/self/setgroups", "deny") &&
       tell("/proc/self/uid_map", user) && tell("/proc/self/gid_map", group));
  if (!apart || mount("none", "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("tmpfs", folder.c_str(), "tmpfs", 0, options) != 0) {
    _exit(kNotPermitted);
  }
}

// For a child: root ignores permissions, so it hands `owned` to an ordinary user and becomes that.
void drop_privileges(const std::vector<std::string>& owned) {
  if (geteuid() != 0) return;
  for (const std::string& path : owned) {
    if (chown(path.c_str(), kNobody, kNobody) != 0) _exit(kNotPermitted);
  }
  if (setgroups(0, nullptr) != 0 || setgid(kNobody) != 0 || setuid(kNobody) != 0 ||
      access(owned[0].c_str(), X_OK) != 0) {
    _exit(kNotPermitted);
  }
}

struct stat status_of(const std::string& path) {
  struct stat status{};
  EXPECT_EQ(stat(path.c_str(), &status), 0) << path;
  return status;
}

mode_t mode_of(const std::string& path) { return status_of(path).st_mode & ACCESSPERMS; }

class Disk : public SaverTest {
 protected:
  // With and without files that have no name.
  void expect_refusal(std::string_view reason) const {
    for (const bool named : {false, true}) {
      system_faults.no_unnamed_files = named;
      EXPECT_ERROR(write(path, large), io, GetParam().file, reason);
      expect_only(small);
    }
  }
};

TEST_P(Disk, WhenFullLosesNothingAndGetsItsSpaceBack) {
  in_child([&] {
    mount_private_tmpfs(folder.path(), "size=1m");
    write(path, small);
    const uintmax_t available = fs::space(folder.path()).available;
    expect_refusal("No space left");
    EXPECT_EQ(fs::space(folder.path()).available, available);
    const Message fitting = message_of({{"0", iota<int32_t>({200000})}});
    write(path, fitting);
    expect_only(fitting);
  });
}

TEST_P(Disk, WithNoInodeLeftLosesNothing) {
  in_child([&] {
    mount_private_tmpfs(folder.path(), "nr_inodes=4");
    write(path, small);
    ASSERT_EQ(mount("tmpfs", folder.path().c_str(), "tmpfs", MS_REMOUNT, "nr_inodes=2"), 0);
    expect_refusal("No space left");
  });
}

TEST_P(Disk, ALimitOnFileSizeLosesNothing) {
  in_child([&] {
    const rlimit limit{1 << 20, 1 << 20};
    ASSERT_NE(signal(SIGXFSZ, SIG_IGN), SIG_ERR);
    ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &limit), 0);
    expect_refusal("too large");
  });
}

TEST_P(Disk, AFailureThatShowsOnlyAtTheSyncLosesNothing) {
  in_child([&] {
    system_faults.sync_error = EDQUOT;
    expect_refusal("quota");
  });
}

TEST_P(Disk, AnUnwritableFolderIsNamedAsTheCause) {
  in_child([&] {
    drop_privileges({folder.path(), path});
    ASSERT_EQ(chmod(folder.path().c_str(), 0500), 0);
    expect_refusal("in the folder of");
    expect_refusal("Permission denied");
    EXPECT_EQ(chmod(folder.path().c_str(), 0700), 0);
  });
}

TEST_P(Disk, AReadOnlyFileIsNotReplaced) {
  in_child([&] {
    drop_privileges({folder.path(), path});
    ASSERT_EQ(chmod(path.c_str(), 0444), 0);
    expect_refusal("Permission denied");
  });
}

TEST_P(Disk, LinksAreFollowedAndKept) {
  const TempFolder elsewhere;
  const std::string link = elsewhere / GetParam().file;
  fs::create_symlink("second", link);
  fs::create_symlink(path, elsewhere / "second");
  write(link, large);
  expect_only(large);
  fs::remove(path);
  write(link, small);
  expect_only(small);
  EXPECT_TRUE(fs::is_symlink(link) && fs::is_symlink(elsewhere / "second"));

  fs::remove(path);
  fs::create_symlink(link, path);
  EXPECT_ERROR(write(link, small), io, "symbolic links");
}

TEST_P(Disk, AnOldFileKeepsItsModeAndANewOneObeysTheUmask) {
  in_child([&] {
    umask(027);
    for (const bool named : {false, true}) {
      system_faults.no_unnamed_files = named;
      for (const mode_t mode : {0600U, 0666U, 0751U}) {
        ASSERT_EQ(chmod(path.c_str(), mode), 0);
        write(path, small);
        EXPECT_EQ(mode_of(path), mode);
      }
      fs::remove(path);
      write(path, small);
      EXPECT_EQ(mode_of(path), 0640U);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(, Disk, testing::ValuesIn(savers()), testing::PrintToStringParamName());

class Permissions : public testing::Test {
 protected:
  static constexpr const char* kAccess = "system.posix_acl_access";

  // Lets one more user read and write, and the owning group do nothing.
  static bool share(const std::string& path, const char* attribute) {
    constexpr auto kNone = static_cast<uint32_t>(ACL_UNDEFINED_ID);
    const struct {
      posix_acl_xattr_header header{POSIX_ACL_XATTR_VERSION};
      posix_acl_xattr_entry entries[5] = {{ACL_USER_OBJ, 6, kNone},
                                          {ACL_USER, 6, kNobody},
                                          {ACL_GROUP_OBJ, 0, kNone},
                                          {ACL_MASK, 6, kNone},
                                          {ACL_OTHER, 0, kNone}};
    } list;
    return setxattr(path.c_str(), attribute, &list, sizeof list, 0) == 0;
  }

  std::string access_list() const {
    std::array<char, 256> list{};
    const ssize_t size = getxattr(path.c_str(), kAccess, list.data(), list.size());
    return {list.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
  }

  Permissions() { write(); }
  void write() const { save(path, {}, standard_registry()); }

  const TempFolder folder;
  const std::string path = folder / "model.tw";
};

// The mode's group bits are then the list's mask, and alone would let the whole group in.
TEST_F(Permissions, AnAccessListIsKept) {
  if (!share(path, kAccess)) GTEST_SKIP() << "the file system has no access lists";
  const std::string before = access_list();
  write();
  EXPECT_EQ(access_list(), before);
}

TEST_F(Permissions, TheFoldersDefaultListDoesNotOpenUpAnOldFile) {
  if (!share(folder.path(), "system.posix_acl_default")) {
    GTEST_SKIP() << "the file system has no access lists";
  }
  write();
  EXPECT_EQ(access_list(), "");
}

TEST_F(Permissions, TheOwnerIsKeptOrElseTheGroupGetsNothing) {
  if (geteuid() != 0 || chown(path.c_str(), kNobody, 4321) != 0) GTEST_SKIP() << "it takes root";
  ASSERT_EQ(chmod(path.c_str(), 0660), 0);
  write();
  EXPECT_EQ(status_of(path).st_uid, kNobody);
  EXPECT_EQ(status_of(path).st_gid, 4321U);
  EXPECT_EQ(mode_of(path), 0660U);
  in_child([&] {
    drop_privileges({folder.path()});
    write();
    EXPECT_EQ(mode_of(path), 0600U);
  });
}

TEST(BadPath, IsRefusedBeforeAnythingIsWritten) {
  const TempFolder folder;
  EXPECT_ERROR(save(folder / (std::string(300, 'n') + ".tw"), {}, standard_registry(), {},
                    [](uint64_t) { ADD_FAILURE() << "it began to write"; }),
               io, "too long");
}

TEST(Pipe, GetsNothingOfAMessageThatItsFormatRefuses) {
  const Tensor late = iota<float>({2});
  for (const char* name : {"npz", "safetensors"}) {
    for (const Tensor& refused :
         {late.with_lod({{0, 2}}), Tensor::zeros(DType::qint8, {1}),
          Tensor::strided(late.bytes(), DType::float32, {2}, {1}, 0, {.type = 2, .id = 0}),
          Tensor::dense(from_hex("02"), DType::boolean, {1})}) {
      const TempFolder folder;
      const Descriptor stream(open((folder / "out").c_str(), O_CREAT | O_WRONLY, 0600));
      const Message message =
          message_of({{"early", Tensor::zeros(DType::uint8, {20 << 20})}, {"late", refused}});
      // An open descriptor is written directly, as a pipe is, and needs no reader.
      try {
        save(format_named(name), fmt::format("/dev/fd/{}", stream.get()), message,
             standard_registry());
        ADD_FAILURE() << name << " took it";
      } catch (const Error& error) {
        EXPECT_NE(std::string_view(error.what()).find("'late'"), std::string::npos) << error.what();
      }
      EXPECT_EQ(fs::file_size(folder / "out"), 0U) << name;
    }
  }
}

}  // namespace
}  // namespace tensorwire::test
