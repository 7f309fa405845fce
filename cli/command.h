// What a command is. Only command_line.cc sees CLI11, which is slow to compile.
#pragma once

#include <tensorwire/registry.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace tensorwire::cli {

/// The exit status. An `Error` from a command is printed, and is a `failure`.
enum class Status : uint8_t { success = 0, failure = 1, wrong_usage = 2 };

/// Is printed, and ends the program with `wrong_usage`.
class UsageError : public std::runtime_error {
 public:
  using runtime_error::runtime_error;
};

/// Runs `work`, which interprets an argument: an `Error` from it becomes a `UsageError`.
void check_usage(const std::function<void()>& work);

/// Binds a command's arguments to its members, which keep their values if none is given.
class Arguments {
 public:
  explicit Arguments(CLI::App& app) : app_(app) {}

  void positional(const char* name, std::string& value, const char* help);
  /// Positional files, for which "-" is standard input or standard output.
  void input(const char* name, std::string& path, const char* help);
  void output(const char* name, std::string& path, const char* help);
  void optional_positional(const char* name, std::string& value, const char* help);
  void flag(const char* name, bool& value, const char* help);
  /// As in `option("--base", "FILE", base_, "...")`.
  void option(const char* name, const char* placeholder, std::string& value, const char* help);
  /// A number above zero.
  void option(const char* name, const char* placeholder, double& value, const char* help);
  /// One value each time it is given.
  void option(const char* name, const char* placeholder, std::vector<std::string>& values,
              const char* help);

 private:
  CLI::App& app_;
};

class Command {
 public:
  virtual ~Command() = default;

  virtual void declare(Arguments& arguments) = 0;
  /// `file` is the value of `--registry`, or empty.
  virtual Registry load_registry(const std::string& file) {
    return file.empty() ? Registry::from_environment() : Registry::from_file(file);
  }
  /// `registry` is that of `--registry`, which every command takes.
  virtual Status run(const Registry& registry) = 0;
};

struct CommandRow {
  const char* name;
  std::unique_ptr<Command> (*make)();
  const char* summary;
};

/// Parses the command line, runs the command that it names, and reports any error.
Status run_command_line(std::span<const CommandRow> rows, int argc, char** argv);

}  // namespace tensorwire::cli
