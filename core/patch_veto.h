#pragma once

#include <tensorwire/message.h>

#include <functional>

namespace tensorwire {

/// For a caller that may still refuse a decoded message, and must then leave its targets as they
/// were. While it lives, a decode on this thread with a base and these `targets` shows its result
/// to `check`, once, before it writes to any of them. `check` refuses by throwing an `Error`.
class TENSORWIRE_API PatchVeto {
 public:
  PatchVeto(const Message& targets, std::function<void(const Message&)> check);
  PatchVeto(const PatchVeto&) = delete;
  PatchVeto& operator=(const PatchVeto&) = delete;
  ~PatchVeto();

  static void consult(const Message& targets, const Message& result);

 private:
  const Message& targets_;
  std::function<void(const Message&)> check_;
  PatchVeto* outer_;
};

}  // namespace tensorwire
