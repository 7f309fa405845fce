#include "tests/faults/savers.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>

namespace tensorwire::test {

SystemFaults system_faults;

int open_in(int folder, const char* name, int flags, mode_t mode) {
  if (system_faults.no_unnamed_files && (flags & O_TMPFILE) == O_TMPFILE) {
    errno = EOPNOTSUPP;
    return -1;
  }
  return static_cast<int>(syscall(SYS_openat, folder, name, flags, mode));
}

int rename_in(int folder, const char* name, int new_folder, const char* new_name) {
  if (system_faults.killed_before_rename) raise(SIGKILL);
  return renameat2(folder, name, new_folder, new_name, 0);
}

int sync_file(int file) {
  if (system_faults.sync_error == 0) return static_cast<int>(syscall(SYS_fsync, file));
  errno = system_faults.sync_error;
  return -1;
}

std::vector<Saver> savers() {
  const auto whole = [](const std::string& path, const Message& message) {
    save(path, message, standard_registry());
  };
  const auto one_by_one = [](const std::string& path, const Message& message) {
    wire::FileWriter writer(path, standard_registry());
    for (const auto& [name, tensor] : message) writer.add(name, tensor);
    writer.finish();
  };
  return {{"wire", "model.tw", whole},       {"FileWriter", "model.tw", one_by_one},
          {"protobuf", "model.twpb", whole}, {"safetensors", "model.safetensors", whole},
          {"npy", "model.npy", whole},       {"npz", "model.npz", whole}};
}

}  // namespace tensorwire::test
