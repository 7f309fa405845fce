#include <tensorwire/error.h>
#include <tensorwire/settings.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cerrno>
#include <cstdio>

#include "cli/command.h"
#include "core/fail.h"

namespace tensorwire::cli {
namespace {

// An empty value, as from an unset shell variable, must not pass for an option left out.
std::string not_empty(const std::string& value) { return value.empty() ? "it is empty" : ""; }

std::function<std::string(std::string)> dash_as(const char* stream) {
  return [stream](const std::string& path) { return path == "-" ? stream : path; };
}

Status report(Status status, std::string_view message) {
  std::fflush(stdout);
  fmt::print(stderr, "tensorwire: {}\n", printable(message));
  if (status == Status::wrong_usage) fmt::print(stderr, "Run with --help for the usage.\n");
  return status;
}

Status parse_and_run(std::span<const CommandRow> rows, int argc, char** argv) {
  CLI::App app("Converts, checks and sends files of tensors.", "tensorwire");
  app.set_version_flag("--version", fmt::format("tensorwire {}", version()));
  app.require_subcommand(0, 1);
  app.get_formatter()->label("REQUIRED", "");
  app.get_formatter()->column_width(22);
  app.footer("Exit status: 0 success, 1 differences, failed checks or bad data, 2 wrong usage.");
  std::string registry_file;
  std::vector<std::unique_ptr<Command>> commands;
  for (const CommandRow& row : rows) {
    Arguments arguments(*app.add_subcommand(row.name, row.summary)->group("Commands"));
    commands.emplace_back(row.make())->declare(arguments);
    arguments.option("--registry", "FILE", registry_file,
                     "Plugins and rules to use; by default $TENSORWIRE_REGISTRY");
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return Status::success;
  } catch (const CLI::ParseError& error) {
    if (app.get_subcommands().empty() && argv[1][0] != '-') {
      throw UsageError("there is no command " + quote(argv[1]));
    }
    throw UsageError(error.what());
  }
  for (size_t index = 0; index < rows.size(); ++index) {
    if (!app.got_subcommand(rows[index].name)) continue;
    return commands[index]->run(commands[index]->load_registry(registry_file));
  }
  fmt::print(stderr, "{}", app.help());
  return Status::wrong_usage;
}

}  // namespace

void check_usage(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

void Arguments::positional(const char* name, std::string& value, const char* help) {
  app_.add_option(name, value, help)->type_name("")->check(not_empty)->required();
}

void Arguments::input(const char* name, std::string& path, const char* help) {
  positional(name, path, help);
  app_.get_option(name)->transform(dash_as("/dev/stdin"));
}

void Arguments::output(const char* name, std::string& path, const char* help) {
  positional(name, path, help);
  app_.get_option(name)->transform(dash_as("/dev/stdout"));
}

void Arguments::optional_positional(const char* name, std::string& value, const char* help) {
  option(name, "", value, help);
}

void Arguments::flag(const char* name, bool& value, const char* help) {
  app_.add_flag(name, value, help);
}

void Arguments::option(const char* name, const char* placeholder, std::string& value,
                       const char* help) {
  app_.add_option(name, value, help)->type_name(placeholder)->check(not_empty);
}

void Arguments::option(const char* name, const char* placeholder, double& value, const char* help) {
  const auto store = [name, &value](double given) {
    if (!std::isgreater(given, 0.0)) throw CLI::ValidationError(name, "it must be above zero");
    value = given;
  };
  app_.add_option_function<double>(name, store, help)->type_name(placeholder);
}

void Arguments::option(const char* name, const char* placeholder, std::vector<std::string>& values,
                       const char* help) {
  // Bound to the vector, CLI11 would read a value such as "[ab]" as a list.
  app_.add_option(name)
      ->description(help)
      ->type_name(placeholder)
      ->take_all()
      ->check(not_empty)
      ->each([&values](const std::string& value) { values.push_back(value); });
}

Status run_command_line(std::span<const CommandRow> rows, int argc, char** argv) {
  try {
    const Status status = parse_and_run(rows, argc, argv);
    if (std::fflush(stdout) != 0) fail_system(errno, "write", "standard output");
    return status;
  } catch (const UsageError& error) {
    return report(Status::wrong_usage, error.what());
  } catch (const std::exception& error) {
    return report(Status::failure, error.what());
  }
}

}  // namespace tensorwire::cli
