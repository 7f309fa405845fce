// Channels and groups. Nothing here waits for the library while it holds the GIL.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <sys/eventfd.h>
#include <tensorwire/group.h>

#include <atomic>
#include <cerrno>
#include <future>
#include <mutex>
#include <variant>
#include <vector>

#include "core/file.h"
#include "python/native/calls.h"

namespace tensorwire::python {
namespace {

using namespace nb::literals;
using Timeout = std::optional<double>;

std::optional<Seconds> seconds_of(Timeout timeout) {
  if (!timeout) return std::nullopt;
  if (*timeout >= 0) return Seconds(*timeout);
  fail(ErrorCode::invalid_argument, "the timeout must be 0 or more seconds, not {}", *timeout);
}

// Runs `work(wait)` without the GIL. What a signal handler raises ends the wait.
template <class Work>
auto waiting(Timeout timeout, Work work) {
  release_dropped_objects();
  std::exception_ptr raised;
  const Wait wait{seconds_of(timeout), {}, [&raised] {
                    try {
                      check_signals();
                    } catch (...) {
                      raised = std::current_exception();
                    }
                    return raised != nullptr;
                  }};
  try {
    const Unlocked unlocked;
    return work(wait);
  } catch (const Error&) {
    if (raised) std::rethrow_exception(raised);
    throw;
  }
}

ChannelOptions options_of(nb::handle tls, bool insecure, bool await_listener = false) {
  ChannelOptions options{.insecure = insecure, .await_listener = await_listener};
  if (!tls.is_none()) {
    if (!nb::hasattr(tls, "authority")) {
      fail(ErrorCode::invalid_argument,
           "tls takes a tensorwire.Tls(certificate, private_key, authority) or None, not {}",
           nb::inst_name(tls).c_str());
    }
    options.tls = {path_of(tls.attr("certificate")), path_of(tls.attr("private_key")),
                   path_of(tls.attr("authority")), encode_text(tls.attr("server_name"), nullptr)};
  }
  return options;
}

// Tells an event loop which operations have ended, through one descriptor for all of them.
class Bell {
 public:
  Bell() {
    if (!state_->ready) fail_system(errno, "create", "an event descriptor");
  }

  int fileno() const { return state_->ready.get(); }
  uint64_t new_ticket() const { return ++state_->tickets; }

  void ring(uint64_t ticket) const {
    {
      const std::scoped_lock lock(state_->mutex);
      state_->ended.push_back(ticket);
    }
    eventfd_write(fileno(), 1);
  }

  // The tickets that have rung since the last call.
  nb::list take() const {
    eventfd_t count = 0;
    eventfd_read(fileno(), &count);
    std::unique_lock lock(state_->mutex);
    const std::vector<uint64_t> ended = std::exchange(state_->ended, {});
    lock.unlock();
    nb::list tickets;
    for (const uint64_t ticket : ended) tickets.append(ticket);
    return tickets;
  }

 private:
  struct State {
    Descriptor ready{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
    std::atomic<uint64_t> tickets = 0;
    std::mutex mutex;
    std::vector<uint64_t> ended;
  };

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// Asynchronous work, for an event loop: it rings the bell with its ticket when it has ended.
class Operation {
 public:
  // `arguments` is kept alive for as long as the work may use it.
  Operation(const Bell& bell, Timeout timeout, nb::handle arguments)
      : ticket_(bell.new_ticket()), timeout_(seconds_of(timeout)) {
    release_dropped_objects();
    state_->arguments = hold(arguments, nullptr, 0, false);
  }

  Wait wait() const { return {timeout_, stop_.get_token()}; }
  template <class... Result>
  Callback<Result...> callback(const Bell& bell) const {
    return [state = state_, bell, ticket = ticket_](const std::exception_ptr& error,
                                                    Result... result) {
      state->error = error;
      ((state->result = std::move(result)), ...);
      state->ending.set_value();
      bell.ring(ticket);
    };
  }

  uint64_t ticket() const { return ticket_; }
  bool done() const { return ended_.wait_for(Seconds::zero()) == std::future_status::ready; }

  // Returns once the work has ended, one way or the other.
  void cancel() {
    const Unlocked unlocked;
    stop_.request_stop();
    ended_.wait();
  }

  nb::object result(const Incoming* incoming) {
    if (!done()) fail(ErrorCode::invalid_argument, "the operation has not ended");
    state_->arguments = {};
    if (state_->error) std::rethrow_exception(state_->error);
    auto result = std::exchange(state_->result, {});
    if (auto* channel = std::get_if<Channel>(&result)) return nb::cast(std::move(*channel));
    const auto* message = std::get_if<Message>(&result);
    return message != nullptr && incoming != nullptr ? incoming->read_staged(*message) : nb::none();
  }

 private:
  struct State {
    Buffer arguments;
    std::exception_ptr error;
    std::variant<std::monostate, Message, Channel> result;
    std::promise<void> ending;
  };

  uint64_t ticket_;
  std::optional<Seconds> timeout_;
  std::stop_source stop_;
  std::shared_ptr<State> state_ = std::make_shared<State>();
  std::future<void> ended_ = state_->ending.get_future();
};

void bind_channel(nb::module_& module) {
  const auto unlocked = nb::call_guard<Unlocked>();
  const auto timeout = "timeout"_a.none();
  const auto registry = "registry"_a.none();

  nb::class_<Bell>(module, "Bell")
      .def(nb::init<>())
      .def("fileno", &Bell::fileno)
      .def("take", &Bell::take);

  nb::class_<Operation>(module, "Operation")
      .def("ticket", &Operation::ticket)
      .def("done", &Operation::done)
      .def("cancel", &Operation::cancel)
      .def("result", &Operation::result, "incoming"_a = nb::none());

  nb::class_<ChannelOptions>(module, "ChannelOptions")
      .def(
          "__init__",
          [](ChannelOptions* self, nb::handle tls, nb::handle insecure, nb::handle await_listener) {
            new (self) ChannelOptions(options_of(tls, flag_of(insecure, "insecure"),
                                                 flag_of(await_listener, "await_listener")));
          },
          "tls"_a.none(), "insecure"_a = false, "await_listener"_a = false);

  nb::class_<Channel>(module, "Channel")
      .def_static(
          "connect",
          [](std::string_view address, nb::handle given, const ChannelOptions& options,
             Timeout limit) {
            const Registry chosen = registry_or_default(given);
            return waiting(limit, [&](const Wait& wait) {
              return Channel::connect(address, chosen, options, wait);
            });
          },
          "address"_a, registry, "options"_a, timeout)
      .def_static(
          "start_connect",
          [](std::string_view address, nb::handle given, const ChannelOptions& options,
             Timeout limit, const Bell& bell) {
            Operation operation(bell, limit, nb::none());
            Channel::async_connect(address, registry_or_default(given), options, operation.wait(),
                                   operation.callback<Channel>(bell));
            return operation;
          },
          "address"_a, registry, "options"_a, timeout, "bell"_a)
      .def_static(
          "adopt",
          [](nb::handle socket, nb::handle given) {
            const Registry chosen = registry_or_default(given);
            return Channel::adopt(nb::cast<int>(socket.attr("detach")()), chosen);
          },
          "socket"_a, registry)
      .def(
          "send",
          [](Channel& self, const Outgoing& outgoing, Timeout limit) {
            waiting(limit, [&](const Wait& wait) {
              self.send(outgoing.message(), outgoing.options(), wait);
            });
          },
          "outgoing"_a, timeout)
      .def(
          "start_send",
          [](Channel& self, const Outgoing& outgoing, Timeout limit, const Bell& bell) {
            Operation operation(bell, limit, nb::find(&outgoing));
            self.async_send(outgoing.message(), outgoing.options(), operation.wait(),
                            operation.callback<>(bell));
            return operation;
          },
          "outgoing"_a, timeout, "bell"_a)
      .def(
          "receive",
          [](Channel& self, const Incoming& incoming, Timeout limit) {
            return incoming.read([&](const DecodeOptions& options) {
              return waiting(limit, [&](const Wait& wait) { return self.receive(options, wait); });
            });
          },
          "incoming"_a, timeout)
      .def(
          "start_receive",
          [](Channel& self, const Incoming& incoming, Timeout limit, const Bell& bell) {
            Operation operation(bell, limit, nb::find(&incoming));
            self.async_receive(incoming.staged_options(), operation.wait(),
                               operation.callback<Message>(bell));
            return operation;
          },
          "incoming"_a, timeout, "bell"_a)
      .def("close", &Channel::close, unlocked)
      .def("is_open", &Channel::is_open, unlocked)
      .def("peer", &Channel::peer, unlocked);

  nb::class_<Listener>(module, "Listener")
      .def(
          "__init__",
          [](Listener* self, std::string_view address, nb::handle given,
             const ChannelOptions& options) {
            const Registry chosen = registry_or_default(given);
            const Unlocked while_resolving;
            new (self) Listener(address, chosen, options);
          },
          "address"_a, registry, "options"_a)
      .def(
          "accept",
          [](Listener& self, Timeout limit) {
            return waiting(limit, [&](const Wait& wait) { return self.accept(wait); });
          },
          timeout)
      .def(
          "start_accept",
          [](Listener& self, Timeout limit, const Bell& bell) {
            Operation operation(bell, limit, nb::none());
            self.async_accept(operation.wait(), operation.callback<Channel>(bell));
            return operation;
          },
          timeout, "bell"_a)
      .def("address", &Listener::address)
      .def("close", &Listener::close, unlocked);
}

// `exchange` is a Python function from a list of buffers to another.
ByteExchange exchange_through(nb::handle exchange) {
  return [function = exchange,
          alive = hold(exchange, nullptr, 0, false)](const std::vector<Buffer>& parts) {
    const Locked locked;
    nb::list outgoing;
    for (const Buffer& part : parts) outgoing.append(memoryview_of(part));
    std::vector<Buffer> incoming;
    for (const nb::handle part : function(outgoing)) incoming.push_back(buffer_of(part));
    return incoming;
  };
}

nb::list all_to_all(Group& group, const nb::list& outgoing, const Incoming& incoming,
                    Timeout timeout) {
  std::vector<Message> parts;
  for (const nb::handle each : outgoing) parts.push_back(nb::cast<const Outgoing&>(each).message());
  nb::list trees;
  for (const Message& part :
       waiting(timeout, [&](const Wait& wait) { return group.all_to_all(parts, wait); })) {
    trees.append(incoming.read_staged(part));
  }
  return trees;
}

ErrorCode code_named(std::string_view name) {
  for (int number = 0; number <= static_cast<int>(ErrorCode::closed); ++number) {
    if (const auto code = static_cast<ErrorCode>(number); to_string(code) == name) return code;
  }
  return ErrorCode::cancelled;
}

void bind_group(nb::module_& module) {
  const auto timeout = "timeout"_a.none();
  const auto registry = "registry"_a.none();

  nb::class_<GroupOptions>(module, "GroupOptions")
      .def(
          "__init__",
          [](GroupOptions* self, Timeout limit, nb::handle checksum, nb::handle compress,
             const Limits* limits) {
            new (self)
                GroupOptions{seconds_of(limit).value_or(GroupOptions().timeout),
                             optional_flag_of(checksum, "checksum"), flag_of(compress, "compress"),
                             limits != nullptr ? *limits : Limits()};
          },
          timeout, "checksum"_a.none(), "compress"_a.none(), "limits"_a.none());

  nb::class_<Group>(module, "Group")
      .def_static(
          "join",
          [](std::string_view address, int rank, int size, nb::handle given,
             const GroupOptions& options, const ChannelOptions& channels) {
            const Registry chosen = registry_or_default(given);
            return waiting({}, [&](const Wait& wait) {
              return Group::join(address, rank, size, chosen, options, channels, wait);
            });
          },
          "address"_a, "rank"_a, "size"_a, registry, "options"_a, "channels"_a)
      .def_static(
          "in_process",
          [](int size, nb::handle given, const GroupOptions& options) {
            nb::list ranks;
            for (Group& rank : Group::in_process(size, registry_or_default(given), options)) {
              ranks.append(std::move(rank));
            }
            return ranks;
          },
          "size"_a, registry, "options"_a)
      .def_static(
          "over",
          [](nb::handle exchange, int rank, int size, nb::handle given,
             const GroupOptions& options) {
            return Group(exchange_link(rank, size, exchange_through(exchange)),
                         registry_or_default(given), options);
          },
          "exchange"_a, "rank"_a, "size"_a, registry, "options"_a)
      .def("rank", &Group::rank)
      .def("size", &Group::size)
      .def("all_to_all", all_to_all, "outgoing"_a, "incoming"_a, timeout)
      .def(
          "transpose",
          [](Group& self, const Tensor& input, const Tensor* output, Timeout limit) {
            return waiting(limit, [&](const Wait& wait) {
              if (output == nullptr) return self.all_to_all(input, wait);
              self.all_to_all(input, *output, wait);
              return *output;
            });
          },
          "input"_a, "output"_a.none(), timeout)
      .def(
          "abort",
          [](Group& self, const std::string& code, const std::string& reason) {
            self.abort(Error(code_named(code), printable(reason)));
          },
          nb::call_guard<Unlocked>());
}

}  // namespace

void bind_transport(nb::module_& module) {
  bind_channel(module);
  bind_group(module);
}

}  // namespace tensorwire::python
