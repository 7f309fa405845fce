#pragma once

#include <tensorwire/registry.h>

#include <memory>
#include <span>

#include "backends/wire/parser.h"
#include "transport/budget.h"

namespace tensorwire::transport {

/// Turns wire bytes into one message after another. It does no I/O: it says where the next bytes
/// belong, which for an array is its final memory.
class TENSORWIRE_API Receiver {
 public:
  explicit Receiver(std::shared_ptr<SharedBudget> budget = {}) : share_(std::move(budget)) {}
  Receiver(const Receiver&) = delete;
  Receiver& operator=(const Receiver&) = delete;
  ~Receiver() { reset(); }

  /// The registry, and what the options point to, must last until `finish` or `reset`.
  void start(const Registry& registry, const DecodeOptions& options);

  /// How much of the message has arrived.
  uint64_t size() const { return input_.size() + filled_; }
  bool whole() const { return whole_; }

  /// Where the next bytes go, until the message is whole. It never reaches past the message.
  std::span<std::byte> space();
  /// The same, keeping the memory alive.
  Buffer space_buffer() {
    space();
    return piece_.slice(filled_);
  }
  /// The first `size` bytes of the space have been filled.
  void commit(size_t size);
  /// Copies as many bytes as belong to the message, and returns how many.
  size_t feed(std::span<const std::byte> bytes);

  /// Verifies and decodes a whole message.
  Message finish();
  /// Whether `finish` failed only for want of a base or a plugin. The next message can then be
  /// read after `reset`, so the sender may be asked for another form.
  bool can_go_on_after(const Error& error) const {
    return whole_ &&
           (error.code() == ErrorCode::wrong_base || error.code() == ErrorCode::missing_codec);
  }
  void reset();

 private:
  struct Reader {
    wire::Parser parser;
    Decoder decoder;
  };

  Buffer allocate(size_t size, bool is_part);
  Buffer destination(uint32_t part);

  BudgetShare share_;
  std::unique_ptr<Reader> reader_;

  DecodeOptions options_;
  bool separate_parts_ = false;
  BufferChain chain_;
  ChainReader input_;
  bool whole_ = false;

  Buffer piece_;  // What the parser needs next, once `space` has found memory for it.
  size_t filled_ = 0;
  bool piece_is_ours_ = false;
  Buffer block_;  // Small pieces share it, each with the alignment of its position.
  size_t block_used_ = 0;
};

}  // namespace tensorwire::transport
