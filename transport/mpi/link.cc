// Each slice of a part's wire bytes is one MPI message, so arrays go from the sender's memory to
// their final place with no copy of ours. No slice comes near MPI's limit of 2 GiB.
#include <tensorwire/mpi.h>

#include <array>
#include <forward_list>
#include <mutex>

#include "transport/ranks.h"
#include "transport/receiver.h"
#include "transport/sender.h"
#include "transport/waiting.h"

namespace tensorwire::mpi {
namespace {

using namespace transport;

constexpr int kPartTag = 0;
constexpr int kNoticeTag = 1;
constexpr size_t kBatchBytes = size_t{32} << 20;
// How long a rank that has failed goes on finishing the transfers that it cannot take back.
constexpr auto kWindDown = std::chrono::milliseconds(250);

void check(int code) {
  if (code == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int size = 0;
  MPI_Error_string(code, text.data(), &size);
  fail(ErrorCode::io, "MPI: {}", text.data());
}

// Why this thread may not call MPI now, or null. MPI itself would abort, or corrupt its state.
const char* hindrance() {
  int flag = 0;
  MPI_Initialized(&flag);
  if (flag == 0) return "call MPI_Init_thread first";
  MPI_Finalized(&flag);
  if (flag != 0) return "MPI_Finalize has been called";
  int level = MPI_THREAD_SINGLE;
  MPI_Query_thread(&level);
  MPI_Is_thread_main(&flag);
  if (flag != 0 || level >= MPI_THREAD_SERIALIZED) return nullptr;
  return "below MPI_THREAD_SERIALIZED, only the thread that initialised MPI may call it";
}

void require_callable() {
  if (const char* why = hindrance()) fail(ErrorCode::invalid_argument, "cannot use MPI: {}", why);
}

int ask(int (*query)(MPI_Comm, int*), MPI_Comm communicator) {
  int answer = 0;
  check(query(communicator, &answer));
  return answer;
}

bool finished(MPI_Request& request) {
  int done = 0;
  check(MPI_Test(&request, &done, MPI_STATUS_IGNORE));
  return done != 0;
}

// A thread that may not call MPI can only forget the request.
void give_up(MPI_Request& request) {
  if (hindrance() == nullptr) MPI_Request_free(&request);
  request = MPI_REQUEST_NULL;
}

// For what MPI may still read or write.
void keep_forever(BufferChain bytes) {
  static std::mutex mutex;
  static auto* const kept = new std::forward_list<BufferChain>;
  const std::scoped_lock lock(mutex);
  kept->push_front(std::move(bytes));
}

// A message that has arrived and is not received yet.
struct Arrival {
  static std::optional<Arrival> probe(MPI_Comm communicator, int from, int tag) {
    Arrival arrival;
    int found = 0;
    MPI_Status status;
    check(MPI_Improbe(from, tag, communicator, &found, &arrival.message, &status));
    if (found == 0) return std::nullopt;
    check(MPI_Get_count(&status, MPI_BYTE, &arrival.size));
    arrival.from = status.MPI_SOURCE;
    return arrival;
  }

  MPI_Message message = MPI_MESSAGE_NULL;
  int from = 0;
  int size = 0;
};

// Messages on their way out, and the bytes that they refer to.
class Outbox {
 public:
  void post(MPI_Comm communicator, int to, int tag, const Buffer& bytes) {
    held_.append(bytes);
    check(MPI_Isend(bytes.data(), static_cast<int>(bytes.size()), MPI_BYTE, to, tag, communicator,
                    &requests_.emplace_back(MPI_REQUEST_NULL)));
  }

  bool drained() {
    while (!requests_.empty() && finished(requests_.back())) requests_.pop_back();
    if (requests_.empty()) held_ = {};
    return requests_.empty();
  }

  void disown() {
    std::erase(requests_, MPI_REQUEST_NULL);
    for (MPI_Request& request : requests_) give_up(request);
    requests_.clear();
    if (!held_.empty()) keep_forever(std::move(held_));
  }

 private:
  std::vector<MPI_Request> requests_;
  BufferChain held_;
};

// One message on its way in.
struct Inbox {
  void accept(Arrival& arrival, Buffer memory) {
    bytes = std::move(memory);
    check(MPI_Imrecv(bytes.mutable_data(), arrival.size, MPI_BYTE, &arrival.message, &request));
  }

  void disown() {
    if (request == MPI_REQUEST_NULL) return;
    give_up(request);
    keep_forever(std::move(bytes));
  }

  MPI_Request request = MPI_REQUEST_NULL;
  Buffer bytes;
};

// A part ends with an empty message, sent once all of the others have been read. A sender that
// gave up and changed its tensors never sends it, so a late receiver does not accept what it read.
class MpiLink final : public Link {
 public:
  explicit MpiLink(MPI_Comm communicator)
      : Link(ask(MPI_Comm_rank, communicator), ask(MPI_Comm_size, communicator)),
        communicator_(communicator),
        peers_(size()) {
    check(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN));
  }
  ~MpiLink() override {
    // After a failure, stray messages would reach the communicator that is next given its place.
    if (!failed_ && hindrance() == nullptr) MPI_Comm_free(&communicator_);
  }

  void send(int peer, const Message& message, const Registry& registry,
            const EncodeOptions& options) override {
    peers_[peer].sender.start(message, registry, options, false);
    peers_[peer].sending = Sending::slices;
  }

  void receive(int peer, const Registry& registry, const DecodeOptions& options) override {
    peers_[peer].receiver.start(registry, options);
    peers_[peer].receiving = true;
  }

  void progress(Seconds patience, std::vector<Event>& events) override {
    require_callable();
    const Clock::time_point end = time_after(patience);
    const auto turn = [&] {
      for (int step = 1; step < size(); ++step) {
        const int to = (rank() + step) % size();
        const int from = (rank() + size() - step) % size();
        if (push(to)) events.push_back({Event::Type::sent, to});
        receiving_from(from, [&] { pull(from, events); });
      }
      if (events.empty()) hear(events);
      return !events.empty();
    };
    // MPI moves data only while it is called, so this never sleeps.
    for (const auto eager = Clock::now() + std::chrono::microseconds(100); !turn();) {
      const Clock::time_point now = Clock::now();
      if (now >= end) return;
      if (now >= eager) std::this_thread::yield();
    }
  }

  void abort(const Buffer& notice) noexcept override {
    failed_ = true;
    try {
      require_callable();
      for (int peer = 0; peer < size(); ++peer) {
        if (peer != rank()) peers_[peer].outbox.post(communicator_, peer, kNoticeTag, notice);
      }
      const Clock::time_point end = Clock::now() + kWindDown;
      while (!wind_down() && Clock::now() < end) std::this_thread::yield();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the first failure counts.
    }
    for (Peer& peer : peers_) {
      peer.outbox.disown();
      peer.inbox.disown();
      peer.sender.reset();
      peer.receiver.reset();
    }
  }

 private:
  enum class Sending : uint8_t { nothing, slices, end };

  struct Peer {
    Sender sender;
    Outbox outbox;
    Sending sending = Sending::nothing;
    Receiver receiver;
    Inbox inbox;
    bool receiving = false;
    bool in_place = false;  // Whether the inbox is the receiver's own space.
    bool heard = false;
  };

  // True when the part has gone.
  bool push(int to) {
    Peer& peer = peers_[to];
    while (peer.sending != Sending::nothing && peer.outbox.drained()) {
      if (peer.sending == Sending::end) {
        peer.sender.reset();
        peer.sending = Sending::nothing;
        return true;
      }
      if (peer.sender.done()) {
        peer.outbox.post(communicator_, to, kPartTag, {});
        peer.sending = Sending::end;
        continue;
      }
      const BufferChain batch = peer.sender.next(kBatchBytes);
      for (const Buffer& slice : batch.slices())
        peer.outbox.post(communicator_, to, kPartTag, slice);
    }
    return false;
  }

  void pull(int from, std::vector<Event>& events) {
    Peer& peer = peers_[from];
    Receiver& receiver = peer.receiver;
    while (peer.receiving && finished(peer.inbox.request)) {
      const Buffer bytes = std::exchange(peer.inbox.bytes, {});
      if (peer.in_place && !bytes.empty()) {
        receiver.commit(bytes.size());
      } else if (receiver.feed(bytes.bytes()) != bytes.size()) {
        fail(ErrorCode::bad_data, "more bytes follow the part");
      }
      // Before the probe, since a message that is matched must be received.
      const Buffer space = receiver.whole() ? Buffer() : receiver.space_buffer();
      std::optional<Arrival> arrival = Arrival::probe(communicator_, from, kPartTag);
      if (!arrival) return;
      const auto size = static_cast<size_t>(arrival->size);
      peer.in_place = size <= space.size();
      peer.inbox.accept(*arrival, peer.in_place ? space.slice(0, size) : Buffer::allocate(size));
      if (size != 0) continue;
      check(MPI_Wait(&peer.inbox.request, MPI_STATUS_IGNORE));
      if (!receiver.whole()) fail(ErrorCode::truncated, "the part ends early");
      peer.receiving = false;
      events.push_back({Event::Type::received, from, receiver.finish()});
    }
  }

  void hear(std::vector<Event>& events) {
    std::optional<Arrival> arrival = Arrival::probe(communicator_, MPI_ANY_SOURCE, kNoticeTag);
    if (!arrival) return;
    const Buffer notice = Buffer::allocate(arrival->size);
    check(MPI_Mrecv(notice.mutable_data(), arrival->size, MPI_BYTE, &arrival->message,
                    MPI_STATUS_IGNORE));
    peers_[arrival->from].heard = true;
    events.emplace_back(Event::Type::notice, arrival->from).message.set_payload(notice);
  }

  // Receives and drops what the others have sent, so that their sends end too. True once every
  // peer has failed as well, which it says after its last part, and nothing is under way.
  bool wind_down() {
    std::vector<Event> ignored;
    hear(ignored);
    bool quiet = true;
    for (int from = 0; from < size(); ++from) {
      if (from == rank()) continue;
      Peer& peer = peers_[from];
      std::optional<Arrival> arrival;
      const bool idle = finished(peer.inbox.request);
      if (idle) arrival = Arrival::probe(communicator_, from, kPartTag);
      if (arrival) peer.inbox.accept(*arrival, Buffer::allocate(arrival->size));
      quiet &= peer.outbox.drained() && idle && !arrival && peer.heard;
    }
    return quiet;
  }

  MPI_Comm communicator_;
  std::vector<Peer> peers_;
  bool failed_ = false;
};

}  // namespace

std::unique_ptr<Link> link(MPI_Comm communicator, const Wait& wait) {
  require_callable();
  if (communicator == MPI_COMM_NULL || ask(MPI_Comm_test_inter, communicator) != 0) {
    fail(ErrorCode::invalid_argument, "a link needs an intracommunicator");
  }
  Deadline deadline(wait);
  auto duplicate = std::make_unique<MPI_Comm>();
  MPI_Request request = MPI_REQUEST_NULL;
  check(MPI_Comm_idup(communicator, duplicate.get(), &request));
  try {
    while (!spin_until([&] { return finished(request); })) deadline.check();
  } catch (const Error& error) {
    // The duplication cannot be cancelled, and may yet write its result.
    MPI_Comm* result = duplicate.release();
    keep_forever(Buffer::adopt(result, sizeof(MPI_Comm), [result] { delete result; }));
    throw error.within("waiting for every rank of the communicator to join");
  }
  return std::make_unique<MpiLink>(*duplicate);
}

Group join(MPI_Comm communicator, Registry registry, const GroupOptions& options) {
  return {link(communicator, {options.timeout}), std::move(registry), options};
}

}  // namespace tensorwire::mpi
