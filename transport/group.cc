#include <tensorwire/group.h>
#include <tensorwire/wire.h>

#include <algorithm>

#include "core/layout.h"
#include "core/overwrite.h"
#include "core/record.h"
#include "transport/connection.h"
#include "transport/notice.h"
#include "transport/ranks.h"
#include "transport/waiting.h"

namespace tensorwire {
namespace {

using namespace transport;

// Rank r sends to r + 1, r + 2, ... in turn, so no two ranks begin with the same peer. It keeps
// this much under way, and adds a peer whenever nothing has finished for a while, so that one slow
// rank does not make the others look late.
constexpr uint64_t kWindowBytes = uint64_t{4} << 20;
constexpr auto kStall = std::chrono::milliseconds(20);

constexpr std::string_view kRow = "row";
constexpr std::string_view kQuantizationPrefix = "quant.";

void require_rows(const char* role, const Tensor& tensor, int size) {
  if (!tensor) fail(ErrorCode::invalid_argument, "no {} was given", role);
  if (!tensor.kind().is_plain()) {
    fail(ErrorCode::invalid_argument, "the {} is a {} tensor; send those in a message per peer",
         role, tensor.kind().name());
  }
  if (tensor.rank() == 0 || tensor.shape()[0] != size) {
    fail(ErrorCode::invalid_argument,
         "the {} has shape {}, but its first dimension must be the group's size, {}", role,
         to_string(tensor.shape()), size);
  }
  for (const Array& attribute : tensor.attributes()) {
    const std::string_view name = attribute.name;
    if (name.starts_with(kHintPrefix) || name.starts_with(kQuantizationPrefix)) continue;
    fail(ErrorCode::invalid_argument,
         "the {} has the attribute {}, which cannot be split into rows; send those in a message "
         "per peer",
         role, quote(name));
  }
  if (const auto quantization = tensor.quantization(); quantization && quantization->axis == 0) {
    fail(ErrorCode::invalid_argument,
         "the {} is quantized along axis 0, so its rows would lose their scales; send those in a "
         "message per peer",
         role);
  }
}

// Unlike `select` alone, it keeps quantization along a later axis.
Tensor row_of(const Tensor& tensor, int rank) {
  std::optional<Quantization> quantization = tensor.quantization();
  if (!quantization || !quantization->axis) return tensor.select(0, rank);
  --*quantization->axis;
  return tensor.without_attributes(kQuantizationPrefix)
      .select(0, rank)
      .with_quantization(*quantization);
}

// Values that are read with another scale, say, would be wrong.
void require_same_attributes(const Tensor& row, const Tensor& output, int peer) {
  for (const Tensor* tensor : {&row, &output}) {
    for (const Array& attribute : tensor->attributes()) {
      const std::string_view name = attribute.name;
      if (name.starts_with(kHintPrefix)) continue;
      const Tensor sent = row.attribute(name);
      const Tensor held = output.attribute(name);
      if (!sent || !held || difference(sent, held)) {
        fail(ErrorCode::invalid_argument, "the input of rank {} and the output differ in {}", peer,
             quote(name));
      }
    }
  }
}

bool has_lossy_rule(const Registry& registry) {
  return std::ranges::any_of(registry.rules(), [&](const Rule& rule) {
    return rule.codec && std::ranges::any_of(registry.plugins(), [&](const PluginInfo& plugin) {
             return plugin.lossy && plugin.name == rule.codec->name;
           });
  });
}

}  // namespace

Link::Link(int rank, int size) : rank_(rank), size_(size) { require_rank(rank, size); }

Link::~Link() = default;

class Group::State {
 public:
  State(std::unique_ptr<Link> given, Registry registry, const GroupOptions& options)
      : link(std::move(given)),
        registry_(std::move(registry)),
        lossy_(has_lossy_rule(registry_)),
        timeout_(options.timeout),
        encoding_{options.checksum, options.compress},
        peers_(static_cast<size_t>(link->size())) {
    for (Peer& peer : peers_) peer.decoding.limits = options.limits;
  }

  /// Runs one call. If it fails, the others are told, and the group stays failed.
  template <class Work>
  void call(Work work) {
    if (failure_) throw Error(*failure_);
    try {
      if (heard_ && heard_->call <= call_) throw Error(heard_->error);
      work();
    } catch (const Error& error) {
      abort(error);
      throw Error(*failure_);
    } catch (const std::bad_alloc&) {
      abort(Error(ErrorCode::out_of_memory, "out of memory"));
      throw;
    } catch (...) {
      abort(Error(ErrorCode::cancelled, "interrupted"));
      throw;
    }
    ++call_;
    forget_messages();
  }

  void abort(const Error& cause) {
    if (failure_) return;
    hear_notices();
    // A peer's failure is the likely cause of whatever followed it here.
    const Notice notice = heard_ ? *heard_ : Notice{link->rank(), call_, cause};
    failure_ = heard_ ? notice.error.within(fmt::format("rank {} failed", notice.rank)) : cause;
    link->abort(Notice{notice.rank, std::min(notice.call, call_), notice.error}.pack());
    forget_messages();
  }

  std::vector<Message> swap_messages(std::span<const Message> parts, const Wait& wait) {
    if (parts.size() != peers_.size()) {
      fail(ErrorCode::invalid_argument, "{} parts were given for a group of {}", parts.size(),
           peers_.size());
    }
    for (size_t rank = 0; rank < parts.size(); ++rank) {
      peers_[rank].part = &parts[rank];
      peers_[rank].decoding.into = nullptr;
    }
    Peer& self = peers_[link->rank()];
    self.received = wire::decode(wire::encode(*self.part, registry_), registry_,
                                 {.limits = self.decoding.limits, .copy = true});
    exchange(wait);
    std::vector<Message> received;
    received.reserve(peers_.size());
    for (Peer& peer : peers_) received.push_back(std::exchange(peer.received, {}));
    return received;
  }

  void swap_rows(const Tensor& input, const Tensor& output, const Wait& wait) {
    require_rows("input", input, link->size());
    require_rows("output", output, link->size());
    require_copyable(output, input);
    require_same_attributes(input, output, link->rank());
    const Extent overwritten = extent_of(output.arrays()[0]);
    for (int rank = 0; rank < link->size(); ++rank) {
      Tensor row = row_of(input, rank);
      const bool encoded = lossy_ || rank != link->rank();
      if (encoded && extent_of(row.arrays()[0]).overlaps(overwritten)) {
        row = row.clone();
      }
      Peer& peer = peers_[rank];
      peer.row.add(kRow, std::move(row));
      peer.target.add(kRow, row_of(output, rank));
      peer.part = &peer.row;
      peer.decoding.into = &peer.target;
    }
    const Peer& self = peers_[link->rank()];
    if (lossy_) {
      // The row that stays is rounded like those that travel.
      wire::decode(wire::encode(self.row, registry_), registry_, self.decoding);
    } else {
      self.target[0].tensor.copy_from(self.row[0].tensor);
    }
    exchange(wait);
    for (int rank = 0; rank < link->size(); ++rank) {
      if (rank == link->rank()) continue;
      const Peer& peer = peers_[rank];
      require_same_attributes(peer.received.at(kRow), peer.target[0].tensor, rank);
    }
  }

  std::unique_ptr<Link> link;

 private:
  struct Peer {
    const Message* part = nullptr;
    DecodeOptions decoding;
    Message row;  // For the tensor form, as is the next.
    Message target;
    Message received;
    uint64_t bytes_under_way = 0;
    bool sending = false;
    bool receiving = false;
  };

  void exchange(const Wait& wait) {
    Deadline deadline(wait, timeout_);
    deadline.check_stop();
    const int size = link->size();
    for (int step = 1; step < size; ++step) {
      const int from = (link->rank() + size - step) % size;
      peers_[from].receiving = true;
      link->receive(from, registry_, peers_[from].decoding);
    }
    int step = 1;
    uint64_t under_way = 0;
    Clock::time_point stall = Clock::now() + kStall;
    for (size_t left = 2 * (peers_.size() - 1); left != 0;) {
      for (; step < size && (under_way < kWindowBytes || Clock::now() >= stall); ++step) {
        under_way += start_send((link->rank() + step) % size);
        stall = Clock::now() + kStall;
      }
      const Clock::time_point now = Clock::now();
      const Clock::time_point until =
          std::min(deadline.next_check(), step < size ? stall : now + std::chrono::seconds(1));
      events_.clear();
      link->progress(std::max(until, now) - now, events_);
      hear_notices();
      // A rank that is a call ahead may have failed there, and this call can still finish.
      if (heard_ && heard_->call <= call_) throw Error(heard_->error);
      for (Link::Event& event : events_) {
        Peer& peer = peers_.at(event.peer);
        if (event.type == Link::Event::Type::sent && std::exchange(peer.sending, false)) {
          under_way -= peer.bytes_under_way;
          --left;
        } else if (event.type == Link::Event::Type::received &&
                   std::exchange(peer.receiving, false)) {
          peer.received = std::move(event.message);
          --left;
        }
      }
      if (left != 0) check(deadline);
    }
  }

  uint64_t start_send(int to) {
    Peer& peer = peers_[to];
    peer.sending = true;
    peer.bytes_under_way = peer.part->byte_size();
    link->send(to, *peer.part, registry_, encoding_);
    return peer.bytes_under_way;
  }

  void check(Deadline& deadline) const {
    try {
      deadline.check();
    } catch (const Error& error) {
      std::vector<int> late;
      for (int rank = 0; rank < link->size(); ++rank) {
        if (peers_[rank].sending || peers_[rank].receiving) late.push_back(rank);
      }
      throw error.within("waiting for " + name_ranks(late));
    }
  }

  // Keeps the notice of the earliest call.
  void hear_notices() {
    for (const Link::Event& event : events_) {
      if (event.type != Link::Event::Type::notice) continue;
      Notice notice = Notice::unpack(event.peer, event.message.payload());
      if (!heard_ || notice.call < heard_->call) heard_ = std::move(notice);
    }
  }

  void forget_messages() {
    events_.clear();
    for (Peer& peer : peers_) {
      peer.row.clear();
      peer.target.clear();
      peer.received.clear();
    }
  }

  Registry registry_;
  bool lossy_;
  Seconds timeout_;
  EncodeOptions encoding_;
  std::vector<Peer> peers_;
  std::vector<Link::Event> events_;
  uint64_t call_ = 0;
  std::optional<Notice> heard_;
  std::optional<Error> failure_;
};

Group::Group(std::unique_ptr<Link> link, Registry registry, const GroupOptions& options) {
  if (!link) fail(ErrorCode::invalid_argument, "a group needs a link");
  state_ = std::make_unique<State>(std::move(link), std::move(registry), options);
}

Group::Group(Group&&) noexcept = default;
Group& Group::operator=(Group&&) noexcept = default;
Group::~Group() = default;

std::vector<Group> Group::in_process(int size, const Registry& registry,
                                     const GroupOptions& options) {
  std::vector<Group> groups;
  for (std::unique_ptr<Link>& link : thread_links(size)) {
    groups.emplace_back(std::move(link), registry, options);
  }
  return groups;
}

Group Group::join(std::string_view address, int rank, int size, Registry registry,
                  const GroupOptions& options, const ChannelOptions& channels, const Wait& wait) {
  Wait bounded = wait;
  bounded.timeout = wait.timeout.value_or(options.timeout);
  return {socket_link(address, rank, size, channels, bounded), std::move(registry), options};
}

int Group::rank() const { return state_->link->rank(); }

int Group::size() const { return state_->link->size(); }

std::vector<Message> Group::all_to_all(std::span<const Message> parts, const Wait& wait) {
  std::vector<Message> received;
  state_->call([&] { received = state_->swap_messages(parts, wait); });
  return received;
}

void Group::all_to_all(const Tensor& input, const Tensor& output, const Wait& wait) {
  state_->call([&] { state_->swap_rows(input, output, wait); });
}

Tensor Group::all_to_all(const Tensor& input, const Wait& wait) {
  Tensor output;
  state_->call([&] {
    require_rows("input", input, size());
    output = Tensor::uninitialized(input.dtype(), input.shape());
    for (const Array& attribute : input.attributes()) {
      output = output.with_attribute(attribute.name, input.attribute(attribute.name));
    }
    state_->swap_rows(input, output, wait);
  });
  return output;
}

void Group::abort(const Error& reason) { state_->abort(reason); }

}  // namespace tensorwire
