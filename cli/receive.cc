#include <tensorwire/wire.h>

#include <charconv>
#include <condition_variable>
#include <filesystem>
#include <random>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/progress.h"
#include "cli/spill.h"
#include "cli/transfer.h"
#include "transport/acceptor.h"

namespace tensorwire::cli {
namespace {

// Several times the largest piece, and little enough that memory stays bounded.
constexpr uint64_t kMostPieceBytes = uint64_t{64} << 20;

// Tells the sender that work goes on, until it is destroyed.
std::jthread keep_alive(Channel& channel, const Wait& wait) {
  return std::jthread([&channel, wait](const std::stop_token& stop) {
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any pause;
    try {
      while (!pause.wait_for(lock, stop, std::chrono::milliseconds(250),
                             [&] { return stop.stop_requested(); })) {
        channel.send(step_message(step::kBusy), {}, wait);
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the channel keeps it for later.
    }
  });
}

// Whether bytes written to `path` cannot be taken back. A pipe is not opened to find out: that
// would wait for its reader, and then give it an early end.
bool is_direct(const std::string& path) {
  std::error_code unknown;
  return std::filesystem::is_other(path, unknown) || NewFile(path).is_direct();
}

// For a `NewFile` that is never committed, so no file gets this name.
std::string unused_path(const std::filesystem::path& folder) {
  return folder / fmt::format(".tensorwire-{:08x}", std::random_device()());
}

class Receive : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.positional("ADDRESS", address_, "Where to listen: tcp://HOST:PORT or unix://PATH");
    arguments.output("FILE", path_, "The file to write; untouched if anything fails");
    arguments.option("--to", "FORMAT", to_, "The format of FILE, if not that of its extension");
    arguments.flag("--insecure", insecure_, "Listen beyond loopback without TLS, trusting anyone");
    connection_.declare(arguments);
  }

  Status run(const Registry& registry) override {
    const Format& format = choose_format(path_, to_, "--to");
    ChannelOptions options = connection_.options(address_);
    options.insecure = insecure_;
    options.on_refused = [](const Error& why) { fmt::print(stderr, "ignored {}\n", why.what()); };

    // The bytes are gathered aside until they are checked.
    const bool direct = is_direct(path_);
    NewFile aside(direct ? unused_path(folder_beside(path_)) : path_);
    Channel channel = await_sender(options);
    const Wait wait = connection_.wait();
    try {
      download(channel, aside);
      const std::jthread signal = keep_alive(channel, wait);
      const ProgressBar bar("storing " + path_);
      const Buffer bytes = aside.map();
      if (format.name != "wire") {
        save(format, path_, wire::decode(bytes, registry, spilling_options(path_)), registry);
      } else {
        wire::verify(bytes);
        if (direct) {
          NewFile(path_).write(bytes);
        } else {
          aside.commit();
        }
      }
    } catch (const Error& error) {
      explain(channel, error);
      throw;
    }
    channel.send(step_message(step::kStored), {}, wait);
    return Status::success;
  }

 private:
  Channel await_sender(const ChannelOptions& options) {
    transport::Acceptor acceptor(transport::Address::parse(address_), Registry::standard(), options,
                                 true);
    fmt::print(stderr, "listening on {}\n", printable(acceptor.address()));
    const Wait forever;
    for (transport::Deadline deadline(forever);;) {
      transport::AcceptJob job(acceptor);
      run_blocking(job, deadline);
      if (step_of(job.greeting) == step::kGreeting) {
        const std::string_view size = job.greeting.payload().text();
        std::from_chars(size.begin(), size.end(), likely_size_);
        return Channel(std::move(job.result));
      }
      acceptor.report(
          Error(ErrorCode::bad_data, job.result->peer() + ", which is not a `tensorwire send`"));
    }
  }

  void download(Channel& channel, NewFile& file) const {
    ProgressBar bar("receiving " + path_, likely_size_);
    const Wait wait = connection_.wait();
    for (uint64_t received = 0;;) {
      channel.send(step_message(step::kAccepted), {}, wait);
      const Message piece = channel.receive({.limits = {.max_allocation = kMostPieceBytes}}, wait);
      if (step_of(piece) == step::kEnd) return;
      if (step_of(piece) != step::kPiece) fail(ErrorCode::bad_data, "the sender is out of step");
      BufferChain bytes;
      for (const auto& [name, tensor] : piece) bytes.append(tensor.bytes());
      file.write(bytes);
      bar.update(received += bytes.size());
    }
  }

  // Reads on until the sender has gone, which would otherwise see only a broken connection.
  void explain(Channel& channel, const Error& error) const {
    const Wait wait = connection_.wait();
    try {
      channel.send(step_message(step::kFailed, error.what()), {}, wait);
      for (;;) channel.receive({.limits = {.max_allocation = kMostPieceBytes}}, wait);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the first error is the one to report.
    }
  }

  std::string address_;
  std::string path_;
  std::string to_;
  bool insecure_ = false;
  ConnectionArguments connection_;
  uint64_t likely_size_ = 0;
};

}  // namespace

std::unique_ptr<Command> receive_command() { return std::make_unique<Receive>(); }

}  // namespace tensorwire::cli
