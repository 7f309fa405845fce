// Every way of writing a file, and the failures that the system can be made to give it.
#pragma once

#include <sys/types.h>

#include <ostream>
#include <string>
#include <vector>

#include "tests/support/support.h"

namespace tensorwire::test {

/// What the calls of this process to the file system do. Set these in a child.
struct SystemFaults {
  /// As on NFS and most FUSE file systems, which lack O_TMPFILE.
  bool no_unnamed_files = false;
  bool killed_before_rename = false;
  int sync_error = 0;
};
extern SystemFaults system_faults;

// These take the place of the C library's functions, for libtensorwire too.
[[gnu::visibility("default")]] int open_in(int folder, const char* name, int flags,
                                           mode_t mode) asm("openat");
[[gnu::visibility("default")]] int rename_in(int folder, const char* name, int new_folder,
                                             const char* new_name) asm("renameat");
[[gnu::visibility("default")]] int sync_file(int file) asm("fsync");

struct Saver {
  const char* label;
  const char* file;
  void (*write)(const std::string& path, const Message& message);

  friend std::ostream& operator<<(std::ostream& out, const Saver& saver) {
    return out << saver.label;
  }
};

std::vector<Saver> savers();

/// A folder in which `path` holds `small`.
class SaverTest : public testing::TestWithParam<Saver> {
 protected:
  using Names = std::vector<std::string>;

  SaverTest() { write(path, small); }

  static void write(const std::string& to, const Message& message) {
    GetParam().write(to, message);
  }
  static Message read(const std::string& from) { return load(from, standard_registry()); }
  /// `path` holds `message`, and the folder nothing else.
  void expect_only(const Message& message) const {
    EXPECT_TRUE(same(read(path), message));
    EXPECT_EQ(folder.names(), Names{GetParam().file});
  }

  const TempFolder folder;
  const std::string path = folder / GetParam().file;
  const Message small = message_of({{"0", iota<int32_t>({4})}});
  const Message large = message_of({{"0", iota<int32_t>({400000})}});
};

}  // namespace tensorwire::test
