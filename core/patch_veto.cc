#include "core/patch_veto.h"

#include <utility>

namespace tensorwire {
namespace {

thread_local PatchVeto* innermost = nullptr;

}  // namespace

PatchVeto::PatchVeto(const Message& targets, std::function<void(const Message&)> check)
    : targets_(targets), check_(std::move(check)), outer_(std::exchange(innermost, this)) {}

PatchVeto::~PatchVeto() { innermost = outer_; }

void PatchVeto::consult(const Message& targets, const Message& result) {
  if (innermost == nullptr || &innermost->targets_ != &targets) return;
  if (const auto check = std::exchange(innermost->check_, nullptr)) check(result);
}

}  // namespace tensorwire
