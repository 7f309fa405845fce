#include <tensorwire/conformance.h>

int main() {
  namespace conformance = tensorwire::conformance;
  const conformance::Report report = conformance::run({}, {.rounds = 2, .only = {"dense"}});
  return report.passed() && report.count(conformance::Verdict::passed) > 0 ? 0 : 1;
}
