#include <tensorwire/wire.h>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/progress.h"
#include "cli/spill.h"
#include "cli/transfer.h"
#include "core/fail.h"
#include "core/output.h"

namespace tensorwire::cli {
namespace {

// The sender's half of a transfer.
class Upload {
 public:
  Upload(Channel channel, Wait wait, uint64_t likely_size)
      : channel_(std::move(channel)), wait_(std::move(wait)) {
    channel_.send(step_message(step::kGreeting, std::to_string(likely_size)), {}, wait_);
    await(step::kAccepted);
  }

  /// `summed` says that the bytes carry checksums of their own.
  void send(const BufferChain& bytes, bool summed) {
    Message piece = step_message(step::kPiece);
    for (const Buffer& slice : bytes.slices()) {
      piece.add(Tensor::dense(slice, DType::uint8, {static_cast<int64_t>(slice.size())}));
    }
    channel_.send(piece, {.checksum = !summed}, wait_);
    if (++unanswered_ == kMostUnanswered) await_piece();
  }

  void finish() {
    channel_.send(step_message(step::kEnd), {}, wait_);
    while (unanswered_ > 0) await_piece();
    await(step::kStored);
  }

 private:
  static constexpr int kMostUnanswered = 8;

  void await_piece() {
    await(step::kAccepted);
    --unanswered_;
  }

  void await(std::string_view expected) {
    Message answer;
    do {
      answer = channel_.receive({}, wait_);
    } while (step_of(answer) == step::kBusy);
    if (step_of(answer) == step::kFailed) {
      fail(ErrorCode::io, "the receiver failed: {}", printable(answer.payload().text()));
    }
    if (step_of(answer) != expected) {
      fail(ErrorCode::bad_data, "{} is not a `tensorwire receive`", quote(channel_.peer()));
    }
  }

  Channel channel_;
  Wait wait_;
  int unanswered_ = 0;
};

class Send : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.input("FILE", path_, "The file to send");
    arguments.positional("ADDRESS", address_,
                         "Where `receive` listens: tcp://HOST:PORT or unix://PATH");
    arguments.option("--from", "FORMAT", from_, "The format of FILE, if not that of its extension");
    arguments.flag("--compress", compress_, "Compress each tensor on the way, losing nothing");
    connection_.declare(arguments);
  }

  Status run(const Registry& registry) override {
    options_ = connection_.options(address_);
    options_.await_listener = true;
    const Input input(path_, from_, registry);
    const bool filtered = compress_ || !registry.rules().empty();
    if (input.format().name == "wire" && !filtered) {
      BufferChain rest = input.bytes();
      stream(rest.size(), input.list().has_checksums,
             [&] { return rest.cut(std::min(rest.size(), Output::kBatchBytes)); });
      return Status::success;
    }
    if (input.needs_base()) {
      fail(ErrorCode::wrong_base,
           "file {} is a delta, which can only be sent as it is: in the wire format, with no "
           "--compress and no rules",
           quote(path_));
    }
    Message message;
    {
      const ProgressBar bar("reading " + path_);
      message = input.decode(spilling_options());
    }
    const uint64_t size = message.byte_size();
    wire::Stream bytes(std::move(message), registry, {.checksum = true, .compress = compress_});
    stream(filtered ? 0 : size, true, [&] { return bytes.next(); });
    return Status::success;
  }

 private:
  // `next` gives the bytes in batches, and then none.
  void stream(uint64_t likely_size, bool summed, const std::function<BufferChain()>& next) {
    ProgressBar bar("sending " + path_, likely_size);
    const Wait wait = connection_.wait();
    Upload upload(Channel::connect(address_, Registry::standard(), options_, wait), wait,
                  likely_size);
    uint64_t sent = 0;
    for (BufferChain batch = next(); !batch.empty(); batch = next()) {
      upload.send(batch, summed);
      bar.update(sent += batch.size());
    }
    upload.finish();
  }

  std::string path_;
  std::string address_;
  std::string from_;
  bool compress_ = false;
  ConnectionArguments connection_;
  ChannelOptions options_;
};

}  // namespace

std::unique_ptr<Command> send_command() { return std::make_unique<Send>(); }

}  // namespace tensorwire::cli
