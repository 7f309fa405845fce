#include <malloc.h>
#include <tensorwire/conformance.h>
#include <tensorwire/settings.h>

#include <algorithm>

#include "cli/conformance/checks.h"
#include "core/fail.h"
#include "core/names.h"

namespace tensorwire::conformance {
namespace {

using Function = void (*)(Trial&);

struct Check {
  const char* name;
  Function codec;
  Function filter;
  Function backend;
};

constexpr const char* kLoad = "load";
constexpr std::string_view kNoBackend = "abi";

constexpr Check kChecks[] = {
    {"claims", on_codec::claims, on_filter::claims, nullptr},
    {"round_trip", nullptr, on_filter::round_trip, on_backend::round_trip},
    {"scalars", nullptr, nullptr, on_backend::scalars},
    {"empty", nullptr, nullptr, on_backend::empty},
    {"strides", nullptr, nullptr, on_backend::strides},
    {"misaligned", nullptr, on_filter::misaligned, on_backend::misaligned},
    {"split", nullptr, nullptr, on_backend::split},
    {"chained", nullptr, on_filter::chained, nullptr},
    {"determinism", nullptr, nullptr, on_backend::determinism},
    {"input_unchanged", nullptr, nullptr, on_backend::input_unchanged},
    {"only_view", nullptr, on_filter::only_view, on_backend::only_view},
    {"bounds", on_codec::bounds, on_filter::bounds, on_backend::bounds},
    {"truncated", on_codec::truncated, on_filter::truncated, on_backend::truncated},
    {"altered", on_codec::altered, on_filter::altered, on_backend::altered},
    {"concurrent", nullptr, nullptr, on_backend::concurrent},
    {"leaks", on_codec::leaks, on_filter::leaks, on_backend::leaks},
    {"zero_copy", on_codec::zero_copy, nullptr, on_backend::zero_copy},
    {"verbatim", on_codec::verbatim, nullptr, nullptr},
    {"base", nullptr, nullptr, on_backend::base},
    {"wrong_base", nullptr, nullptr, on_backend::wrong_base},
    {"applied_twice", nullptr, nullptr, on_backend::applied_twice},
    {"patch", nullptr, on_filter::patch, nullptr},
};

// One check on one backend, or on none.
struct Cell {
  const char* check;
  const Backend* backend;
  Function function;
};

// What the parent knows of a subject.
struct Listed {
  bool is_codec;
  std::string label;

  std::string name() const { return label.substr(0, label.find('(')); }
};

bool allows(const std::vector<std::string>& chosen, std::string_view name) {
  return chosen.empty() || std::ranges::find(chosen, name) != chosen.end();
}

void require_known(const char* what, const std::vector<std::string>& chosen,
                   const std::vector<std::string>& valid) {
  for (const std::string& name : chosen) {
    if (allows(valid, name)) continue;
    fail(ErrorCode::invalid_argument, "there is no {} {}{}", what, quote(name),
         suggest(name, valid));
  }
}

std::vector<Cell> cells_for(const Listed& subject, const Options& options) {
  std::vector<Cell> cells;
  for (const Check& check : kChecks) {
    if (!allows(options.checks, check.name)) continue;
    const Function direct = subject.is_codec ? check.codec : check.filter;
    if (direct != nullptr) cells.push_back({check.name, nullptr, direct});
    if (check.backend != nullptr) {
      for (const Backend& each : backends()) cells.push_back({check.name, &each, check.backend});
    } else if (direct == nullptr) {
      cells.push_back({check.name, nullptr, [](Trial& trial) {
                         throw NotApplicable(trial.codec ? "it is no filter" : "it is no codec");
                       }});
    }
  }
  return cells;
}

// A record is one character for the verdict, then the detail.
void post(const Journal& journal, Verdict verdict, std::string_view detail) {
  journal.post(static_cast<char>('0' + static_cast<int>(verdict)) + std::string(detail));
}

Verdict verdict_of(const std::string& record) {
  if (record.starts_with('0')) return Verdict::passed;
  return record.starts_with('2') ? Verdict::skipped : Verdict::failed;
}

// Posts a verdict on `work`. False if it failed.
bool attempt(const Journal& journal, const std::function<void()>& work) {
  try {
    work();
    post(journal, Verdict::passed, "");
  } catch (const NotApplicable& reason) {
    post(journal, Verdict::skipped, reason.what());
  } catch (const std::exception& failure) {
    const std::string_view activity = journal.activity();
    post(journal, Verdict::failed,
         fmt::format("{}{}{}", activity, activity.empty() ? "" : ": ", failure.what()));
    return false;
  }
  return true;
}

class Runner {
 public:
  Runner(const Target& target, const Options& options)
      : target_(target), options_(options), report_{options.seed, options.rounds, {}} {}

  Report run() && {
    const std::vector<Listed> subjects = load();
    if (subjects.empty()) return std::move(report_);
    std::vector<std::string> names(subjects.size());
    std::ranges::transform(subjects, names.begin(), &Listed::name);
    require_known("codec or filter", options_.only, names);
    for (size_t index = 0; index < subjects.size(); ++index) {
      if (allows(options_.only, names[index])) test(index, subjects[index]);
    }
    return std::move(report_);
  }

 private:
  std::string target_name() const {
    if (!target_.library.empty()) return target_.library;
    if (target_.entry != nullptr) return "(linked in)";
    return target_.registry_file.empty() ? "(standard registry)" : target_.registry_file;
  }

  // None if the target does not load.
  std::vector<Listed> load() {
    Outcome outcome = run_isolated(
        [&](const Journal& journal) {
          attempt(journal, [&] {
            const LoadedTarget loaded(target_);
            for (const Subject& subject : loaded.subjects()) {
              journal.post((subject.is_codec() ? "c" : "f") + subject.label());
            }
          });
        },
        options_.timeout);
    const std::string verdict = outcome.death ? "1" + *outcome.death : outcome.records.back();
    add(target_name(), {kLoad, nullptr, nullptr}, verdict);
    if (!report_.passed()) return {};
    outcome.records.pop_back();
    std::vector<Listed> subjects;
    subjects.reserve(outcome.records.size());
    for (const std::string& record : outcome.records) {
      subjects.push_back({record.starts_with('c'), record.substr(1)});
    }
    return subjects;
  }

  // A process goes through the cells until one fails, since its memory may then be corrupt.
  void test(size_t index, const Listed& subject) {
    const std::vector<Cell> cells = cells_for(subject, options_);
    std::chrono::milliseconds patience = options_.timeout;
    for (size_t next = 0; next < cells.size();) {
      const Outcome outcome = run_isolated(
          [&](const Journal& journal) {
            run_cells(journal, index, std::span(cells).subspan(next));
          },
          patience);
      for (const std::string& record : outcome.records) {
        if (next < cells.size()) add(subject.label, cells[next++], record);
      }
      if (!outcome.death || next == cells.size()) continue;
      add(subject.label, cells[next++], "1" + *outcome.death);
      if (outcome.hung) patience = options_.timeout / 10;
    }
  }

  void run_cells(const Journal& journal, size_t index, std::span<const Cell> cells) const {
    const LoadedTarget loaded(target_);
    const Subject& subject = loaded.subjects().at(index);
    const Registry registry = loaded.registry_for(subject);
    for (const Cell& cell : cells) {
      // A check may have changed these, and what fails must not depend on which checks ran.
      set_thread_count(1);
      mallopt(M_PERTURB, 0);
      const bool passed = attempt(journal, [&] {
        Trial trial(registry, subject, cell.backend, options_, journal);
        cell.function(trial);
      });
      if (!passed) return;
    }
  }

  void add(const std::string& subject, const Cell& cell, const std::string& record) {
    report_.results.push_back(
        {printable(subject), cell.check,
         std::string(cell.backend != nullptr ? cell.backend->name : kNoBackend), verdict_of(record),
         printable(std::string_view(record).substr(std::min<size_t>(record.size(), 1)))});
  }

  const Target& target_;
  const Options& options_;
  Report report_;
};

}  // namespace

std::vector<std::string> check_names() {
  std::vector<std::string> names = {kLoad};
  for (const Check& check : kChecks) names.emplace_back(check.name);
  return names;
}

Report run(const Target& target, const Options& options) {
  require_known("check", options.checks, check_names());
  if (options.rounds == 0) fail(ErrorCode::invalid_argument, "there must be at least one round");
  if (options.timeout.count() <= 0)
    fail(ErrorCode::invalid_argument, "the timeout must be above 0");
  return Runner(target, options).run();
}

}  // namespace tensorwire::conformance
