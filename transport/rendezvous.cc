#include "transport/rendezvous.h"

#include <arpa/inet.h>
#include <strings.h>

#include <algorithm>
#include <charconv>
#include <random>

#include "transport/acceptor.h"
#include "transport/connector.h"
#include "transport/ranks.h"

namespace tensorwire::transport {
namespace {

// Every message is metadata alone. A greeting has "group", its purpose: "join", "parts" or
// "notices". An answer has "refused", or else "key" and each rank's address under its number.
// An empty message from rank 0 ends the meeting.

Message message_with(Metadata metadata) {
  Message message;
  message.metadata() = std::move(metadata);
  return message;
}

std::string_view field(const Message& message, std::string_view key) {
  const auto found = message.metadata().find(key);
  return found == message.metadata().end() ? std::string_view() : found->second;
}

// -1 if it is not one.
int number_in(const Message& message, std::string_view key) {
  const std::string_view text = field(message, key);
  int number = -1;
  std::from_chars(text.begin(), text.end(), number);
  return number;
}

std::string random_hex() { return fmt::format("{:08x}", std::random_device()()); }

// Whether the host is a name that other machines may know, but that means loopback on this one.
bool hides_loopback(const Address& address) {
  in_addr number{};
  const char* host = address.host.c_str();
  return !address.is_unix() && address.host.find(':') == std::string::npos &&
         inet_aton(host, &number) == 0 && strcasecmp(host, "localhost") != 0 &&
         std::ranges::all_of(address.resolve(), &Endpoint::is_private);
}

std::string loopback_advice(const Address& address) {
  return fmt::format(
      "{} resolves to loopback here, which other machines cannot reach: give every rank this "
      "machine's network address, or 127.0.0.1 if all run here",
      quote(address.host));
}

// For a host as `Endpoint::text` writes it.
bool is_loopback(std::string_view host) {
  return host.starts_with("127.") || host.starts_with("::ffff:127.") || host == "::1";
}

class Meeting {
 public:
  Meeting(int rank, int size, ChannelOptions options, Deadline& deadline)
      : rank_(rank), size_(size), options_(std::move(options)), deadline_(deadline), pairs_(size) {}

  void host(const Address& address) {
    const bool hidden = hides_loopback(address);
    // Without either option the group is for one machine, where such a name works.
    if (hidden && (options_.tls || options_.insecure)) {
      throw Error(ErrorCode::invalid_argument, loopback_advice(address));
    }
    Acceptor acceptor(address, registry_, options_, true);
    try {
      admit_all(acceptor, false);
      if (!address.is_unix()) require_reachable();
    } catch (const Error& error) {
      for (const Pair& pair : pairs_) {
        if (pair.notices) turn_away(*pair.notices, error);
      }
      if (!hidden || error.code() != ErrorCode::timeout) throw;
      fail(error.code(), "{}; {}", error.what(), loopback_advice(address));
    }
    key_ = random_hex() + random_hex() + random_hex() + random_hex();
    directory_.metadata()["key"] = key_;
    for (int rank = 1; rank < size_; ++rank) send(*pairs_[rank].notices, directory_, {}, deadline_);
    admit_all(acceptor, true);
    // No rank leaves while this listens, or its next group at this address would call here.
    acceptor.close();
    for (int rank = 1; rank < size_; ++rank) send(*pairs_[rank].notices, {}, {}, deadline_);
  }

  void attend(const Address& address) {
    options_.await_listener = true;
    pairs_[0].notices = connect(0, address.text());
    options_.await_listener = false;
    Connection& root = *pairs_[0].notices;

    // The others reach this rank by the way in which it reached rank 0.
    Address own =
        Address::parse(address.is_unix() ? address.text() + "." + random_hex()
                                         : Endpoint::local(root.stream().socket()).text());
    own.port = 0;
    Acceptor acceptor(own, registry_, options_, true);
    greet(root, "join", acceptor.address());
    directory_ = receive(root, {}, deadline_);
    if (const std::string_view refusal = field(directory_, "refused"); !refusal.empty()) {
      const bool late = field(directory_, "code") == to_string(ErrorCode::timeout);
      fail(late ? ErrorCode::timeout : ErrorCode::invalid_argument, "rank 0 says: {}",
           printable(refusal));
    }
    key_ = field(directory_, "key");

    pairs_[0].parts = connect(0, address.text());
    greet(*pairs_[0].parts, "parts");
    for (int rank = 1; rank < rank_; ++rank) {
      const std::string_view where = field(directory_, std::to_string(rank));
      greet(*(pairs_[rank].parts = connect(rank, where)), "parts");
      greet(*(pairs_[rank].notices = connect(rank, where)), "notices");
    }
    admit_all(acceptor, true);
    receive(root, {}, deadline_);
  }

  std::vector<Pair> take() { return std::move(pairs_); }

 private:
  std::shared_ptr<Connection> connect(int rank, std::string_view address) {
    // Only the rendezvous has a name that the user gave and a certificate can be held to.
    ConnectJob job(address, registry_, options_, rank != 0);
    try {
      run_blocking(job, deadline_);
    } catch (const Error& error) {
      throw error.within(name_ranks({rank}));
    }
    job.result->rename_peer(name_ranks({rank}));
    return job.result;
  }

  void greet(Connection& connection, const char* purpose, const std::string& address = {}) {
    send(connection,
         message_with({{"group", purpose},
                       {"rank", std::to_string(rank_)},
                       {"size", std::to_string(size_)},
                       {"key", key_},
                       {"address", address}}),
         {}, deadline_);
  }

  static void turn_away(Connection& connection, const Error& reason) {
    send_last_word(connection, message_with({{"refused", reason.what()},
                                             {"code", std::string(to_string(reason.code()))}}));
  }

  // Each rank calls the lower ones, so none on another machine may follow one on loopback.
  void require_reachable() const {
    int on_loopback = 0;
    for (int rank = 1; rank < size_; ++rank) {
      const std::string host = Address::parse(field(directory_, std::to_string(rank))).host;
      // A rank on this machine calls from the address that it calls.
      const Endpoint called = Endpoint::local(pairs_[rank].notices->stream().socket());
      if (is_loopback(host)) {
        on_loopback = rank;
      } else if (on_loopback != 0 && host != Address::parse(called.text()).host) {
        fail(
            ErrorCode::invalid_argument,
            "rank {0} reached rank 0 over loopback and listens there, where rank {1} at {2} cannot "
            "reach it: give rank {0} the network address of rank 0",
            on_loopback, rank, quote(host));
      }
    }
  }

  std::vector<int> absent(bool need_parts) const {
    std::vector<int> ranks;
    for (int rank = rank_ + 1; rank < size_; ++rank) {
      if (!pairs_[rank].notices || (need_parts && !pairs_[rank].parts)) ranks.push_back(rank);
    }
    return ranks;
  }

  // Accepts until every higher rank is there.
  void admit_all(Acceptor& acceptor, bool need_parts) {
    while (!absent(need_parts).empty()) {
      AcceptJob job(acceptor);
      try {
        run_blocking(job, deadline_);
      } catch (const Error& error) {
        throw error.within("waiting for " + name_ranks(absent(need_parts)));
      }
      try {
        admit(job.result, job.greeting);
      } catch (const Error& error) {
        turn_away(*job.result, error);
        acceptor.report(error.within(job.result->peer()));
      }
    }
  }

  void admit(const std::shared_ptr<Connection>& connection, const Message& greeting) {
    const std::string_view purpose = field(greeting, "group");
    const bool joining = purpose == "join" && rank_ == 0;
    const bool invited = (purpose == "parts" || purpose == "notices") && !key_.empty() &&
                         field(greeting, "key") == key_;
    if (!joining && !invited) {
      fail(ErrorCode::invalid_argument, "a stray connection, which is no rank of this group");
    }
    const int rank = number_in(greeting, "rank");
    if (const int size = number_in(greeting, "size"); size != size_) {
      fail(ErrorCode::invalid_argument, "rank {} expects a group of size {}, but its size is {}",
           rank, size, size_);
    }
    require_rank(rank, size_);
    auto& seat = purpose == "parts" ? pairs_[rank].parts : pairs_[rank].notices;
    if (seat || rank <= rank_) {
      fail(ErrorCode::invalid_argument, "duplicate rank {}: it has already joined", rank);
    }
    seat = connection;
    seat->rename_peer(name_ranks({rank}));
    if (joining) directory_.metadata()[std::to_string(rank)] = field(greeting, "address");
  }

  int rank_;
  int size_;
  ChannelOptions options_;
  Deadline& deadline_;
  Registry registry_ = Registry::Builder().build();
  std::vector<Pair> pairs_;
  Message directory_;
  std::string key_;
};

}  // namespace

std::vector<Pair> meet(const Address& address, int rank, int size, const ChannelOptions& options,
                       Deadline& deadline) {
  require_rank(rank, size);
  Meeting meeting(rank, size, options, deadline);
  try {
    if (size > 1 && !address.is_unix() && address.port == 0) {
      fail(ErrorCode::invalid_argument, "the other ranks could not know which port 0 became");
    }
    if (rank != 0) {
      meeting.attend(address);
    } else if (size > 1) {
      meeting.host(address);
    }
  } catch (const Error& error) {
    throw error.within(fmt::format("joining {} as rank {}", quote(address.text()), rank));
  }
  return meeting.take();
}

}  // namespace tensorwire::transport
