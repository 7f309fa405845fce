// What a peer can say to a channel or a group. Every socket is a Unix one that the target makes.
// No input is ever dialled or looked up: in a group of two, a rank calls only the address that its
// own caller gave it.
#include <sys/socket.h>
#include <tensorwire/group.h>
#include <unistd.h>

#include <array>
#include <future>

#include "tests/fuzz/findings.h"
#include "tests/fuzz/formats.h"
#include "tests/fuzz/targets.h"
#include "tests/support/support.h"
#include "transport/address.h"

namespace tensorwire::fuzz {
namespace {

using test::standard_registry;

// Reached only by a hang.
const Wait kPatience{Seconds(120)};
// Stands for the key of the meeting, which is random.
constexpr std::string_view kTheKey = "KEY";

bool read_channel(std::string_view input) {
  static const Message base = new_base();
  const std::string bytes = with_repaired_sums(input);
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "no socket pair");
  const bool sent = send(ends[1], bytes.data(), bytes.size(), MSG_DONTWAIT) == std::ssize(bytes);
  close(ends[1]);
  Channel channel = Channel::adopt(ends[0], standard_registry());
  if (!sent) return false;

  DecodeOptions options{.limits = kLimits, .base = &base};
  const auto expected =
      unless_refused([&] { return wire::decode(exact_copy(bytes), standard_registry(), options); });
  // A channel also counts the bytes that arrive.
  if (expected) options.limits.max_allocation *= 4;
  const auto received = unless_refused([&] { return channel.receive(options, kPatience); });
  if (expected) {
    require(received.has_value(), "it is accepted only from memory");
    require_same(*expected, *received, "through a channel");
  }
  return received.has_value();
}

// Lines of "key=value".
Message metadata_of(std::string_view text) {
  Message message;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    const size_t equals = std::min(line.find('='), line.size());
    message.metadata()[std::string(line.substr(0, equals))] =
        line.substr(std::min(equals + 1, line.size()));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
  return message;
}

std::string text_of(const Message& message) {
  std::string text;
  for (const auto& [key, value] : message.metadata()) {
    text.append(key).append("=").append(key == "key" && !value.empty() ? kTheKey : value) += '\n';
  }
  return text;
}

// One real rank of a group of two, on a thread of its own.
class Rank {
 public:
  static const std::string& address() {
    static const test::TempFolder folder;
    static const std::string text = "unix://" + (folder / "meeting");
    return text;
  }

  explicit Rank(int rank)
      : link_(std::async(std::launch::async, [=] {
          const ChannelOptions options{.on_refused = require_plain_text};
          socket_link(address(), rank, 2, options, kPatience);
        })) {}

  // Waits for its end.
  bool joined() {
    try {
      link_.get();
      return true;
    } catch (const Error& error) {
      require_plain_text(error);
      return false;
    }
  }

 private:
  std::future<void> link_;
};

// A call to rank 0, and its answer: empty if it hung up instead.
struct Call {
  explicit Call(const Message& greeting)
      : channel(Channel::connect(Rank::address(), standard_registry(), {.await_listener = true},
                                 kPatience)) {
    channel.send(greeting, {}, kPatience);
    answer = unless_refused([&] { return channel.receive({}, kPatience); }).value_or(Message());
  }
  bool refused() const { return answer.metadata().contains("refused"); }

  Channel channel;
  Message answer;
};

// Plays rank 0 to a real rank 1, and returns its greetings if it then joins.
std::optional<std::array<Message, 2>> answer_rank(const Message& answer) {
  Listener listener(Rank::address(), standard_registry());
  Rank guest(1);
  Channel joining = listener.accept(kPatience);
  const Message first = joining.receive({}, kPatience);
  joining.send(answer, {}, kPatience);
  unless_refused([&] {
    joining.send({}, {}, kPatience);
    return true;
  });
  if (!guest.joined()) return std::nullopt;
  return std::array{first, listener.accept(kPatience).receive({}, kPatience)};
}

// What a real rank 1 says to join, and then to open its second connection.
const std::array<Message, 2>& real_greetings() {
  static const auto greetings = answer_rank(metadata_of("key=" + std::string(kTheKey))).value();
  return greetings;
}

// Offers `greeting` to a real rank 0 at both stages of a meeting, which must end well whether it
// takes it or not. Returns the first answer.
std::pair<Message, bool> greet_rank(Message greeting) {
  auto [join, parts] = real_greetings();
  Rank host(0);
  Call first(greeting);
  const Message answer = first.answer;
  const bool taken = !first.refused();
  if (!taken) first = Call(join);
  require(first.answer.metadata().contains("key"), "a real rank was turned away");
  for (Message* message : {&greeting, &parts}) {
    const auto key = message->metadata().find("key");
    if (key != message->metadata().end() && key->second == kTheKey) {
      key->second = first.answer.metadata()["key"];
    }
  }
  const bool taken_later = !Call(greeting).refused();
  require(taken_later || !Call(parts).refused(), "a real rank was turned away");
  require(host.joined(), "a stray ended the meeting");
  return {answer, taken || taken_later};
}

// A peer that completes every transfer, and gives one notice.
class Notifier : public Link {
 public:
  Notifier(std::string_view notice, Buffer& passed_on) : Link(0, 2), passed_on_(passed_on) {
    notice_.set_payload(exact_copy(notice));
  }

  void send(int, const Message&, const Registry&, const EncodeOptions&) override {}
  void receive(int, const Registry&, const DecodeOptions&) override {}
  void progress(Seconds, std::vector<Event>& events) override {
    events.push_back({Event::Type::notice, 1, notice_});
    events.push_back({Event::Type::sent, 1});
    events.push_back({Event::Type::received, 1});
  }
  void abort(const Buffer& notice) noexcept override { passed_on_ = notice; }

 private:
  Message notice_;
  Buffer& passed_on_;
};

bool read_notice(std::string_view notice) {
  Buffer passed_on;
  Group group(std::make_unique<Notifier>(notice, passed_on), standard_registry());
  try {
    group.all_to_all(std::vector<Message>(2));
    return false;
  } catch (const Error& error) {
    require_plain_text(error);
    require(!passed_on.empty() && passed_on.size() <= 2048, "it cannot be passed on at once");
    return passed_on.text() == notice;
  }
}

// Rank 0 hands out the address that each rank gave it.
bool read_address(std::string_view text) {
  transport::Address address;
  try {
    address = transport::Address::parse(text);
  } catch (const Error& error) {
    require_plain_text(error);
    return false;
  }
  require(transport::Address::parse(address.text()).text() == address.text(), address.text());
  return true;
}

// The first letter says what the rest is.
bool read_rendezvous(std::string_view input) {
  constexpr size_t kLongest = 8 << 10;  // Past that, a rank may hang up before it has heard all.
  if (input.empty() || input.size() > kLongest) return false;
  const std::string_view rest = input.substr(1);
  if (input[0] == 'N') return read_notice(rest);
  if (input[0] == '@') return read_address(rest);
  const Message message = metadata_of(rest);
  try {
    wire::encode(message, standard_registry());
  } catch (const Error&) {
    return false;
  }
  if (input[0] == 'G') return greet_rank(message).second;
  if (input[0] != 'A') return false;
  return answer_rank(message).has_value() != message.metadata().contains("refused");
}

std::vector<std::string> rendezvous_seeds() {
  const auto& [join, parts] = real_greetings();
  std::vector<std::string> seeds = {"G" + text_of(join), "G" + text_of(parts),
                                    "A" + text_of(greet_rank(join).first),
                                    "A" + text_of(greet_rank(parts).first)};
  for (const char* host : {"localhost", "127.0.0.1", "::1"}) {
    seeds.push_back("@" + transport::Address{host, 29500, ""}.text());
  }
  seeds.push_back("@" + transport::Address{"", 0, "meeting"}.text());
  for (const ErrorCode code : {ErrorCode::timeout, ErrorCode::closed}) {
    Buffer notice;
    Group(std::make_unique<Notifier>("", notice), standard_registry()).abort({code, "a reason"});
    seeds.push_back("N" + std::string(notice.text()));
  }
  return seeds;
}

}  // namespace

std::vector<Target> transport_targets() {
  return {{"channel", read_channel, [] { return format_seeds(format_named("wire")); }},
          {"rendezvous", read_rendezvous, rendezvous_seeds}};
}

}  // namespace tensorwire::fuzz
