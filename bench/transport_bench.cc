// Channels beside a raw socket, and all-to-all between two processes. The other end of each case is
// a forked child on another core, which follows until this end closes.
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <tensorwire/group.h>
#include <unistd.h>

#include <csignal>
#include <future>
#include <vector>

#include "bench/cases.h"
#include "bench/exchange.h"
#include "transport/address.h"

namespace tw = tensorwire;

namespace {

const cpu_set_t kAllowed = [] {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  return cores;
}();

void pin(int which) {
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &kAllowed) || which-- != 0) continue;
    cpu_set_t one{};
    CPU_SET(core, &one);
    sched_setaffinity(0, sizeof one, &one);
  }
}

template <class Follow>
void fork_follower(Follow follow) {
  if (fork() != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  pin(1);
  try {
    follow();
  } catch (const tw::Error& error) {
    _exit(error.code() == tw::ErrorCode::closed ? 0 : 1);
  }
}

void transfer(int socket, char* bytes, size_t size, bool out) {
  while (size != 0) {
    const ssize_t moved = out ? write(socket, bytes, size) : read(socket, bytes, size);
    if (moved <= 0) _exit(1);
    bytes += moved;
    size -= static_cast<size_t>(moved);
  }
}

// The bytes one way, and one byte back. Its memory comes from the same allocator as ours.
auto raw_socket(size_t size) {
  tw::transport::Endpoint endpoint = tw::transport::Address::parse(":0").resolve()[0];
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  const int near = socket(AF_INET, SOCK_STREAM, 0);
  if (listener < 0 || near < 0 || bind(listener, endpoint.data(), endpoint.size) != 0 ||
      listen(listener, 1) != 0 || getsockname(listener, endpoint.data(), &endpoint.size) != 0 ||
      connect(near, endpoint.data(), endpoint.size) != 0) {
    std::abort();
  }
  const int far = accept(listener, nullptr, nullptr);
  constexpr int kOn = 1;
  for (const int end : {near, far}) {  // As a channel sets them.
    setsockopt(end, IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn);
    setsockopt(end, IPPROTO_TCP, TCP_CONGESTION, "reno", 4);
  }
  const auto text = [](const tw::Tensor& tensor) {
    return reinterpret_cast<char*>(tensor.bytes().mutable_data());
  };
  fork_follower([&] {
    const tw::Tensor in = bench::filled(size);
    for (char* bytes = text(in);;) {
      transfer(far, bytes, size, false);
      transfer(far, bytes, 1, true);
    }
  });
  const tw::Tensor out = bench::filled(size);
  return [near, size, out, bytes = text(out)] {
    char reply = 0;
    transfer(near, bytes, size, true);
    transfer(near, &reply, 1, false);
    return reply;
  };
}

// A tensor one way, into new memory, and an empty message back.
auto channel(size_t size, bool checksum, bool asynchronous) {
  const tw::Registry registry = tw::Registry::standard();
  tw::Listener listener(":0", registry);
  fork_follower([&] {
    for (tw::Channel far = tw::Channel::connect(listener.address(), registry);; far.send({})) {
      far.receive();
    }
  });
  tw::Message message;
  message.add("w", bench::filled(size));
  return
      [near = std::make_shared<tw::Channel>(listener.accept()), message, checksum, asynchronous] {
        if (!asynchronous) {
          near->send(message, {.checksum = checksum});
          return near->receive();
        }
        std::promise<tw::Message> reply;
        near->async_send(message, {.checksum = checksum}, {}, [](const std::exception_ptr&) {});
        near->async_receive({}, {}, [&](const std::exception_ptr&, tw::Message received) {
          reply.set_value(std::move(received));
        });
        return reply.get_future().get();
      };
}

auto all_to_all(size_t size, bool checksum) {
  const tw::Registry registry = tw::Registry::standard();
  const std::string address = tw::Listener(":0", registry).address();
  const auto join = [&](int rank) {
    const auto group = std::make_shared<tw::Group>(
        tw::Group::join(address, rank, 2, registry, {.checksum = checksum}));
    return [group, input = bench::filled(size, 2), output = bench::filled(size, 2)] {
      group->all_to_all(input, output);
      return 0;
    };
  };
  fork_follower([&] {
    for (const auto exchange = join(1);;) exchange();
  });
  return join(0);
}

}  // namespace

int main(int argc, char** argv) {
  pin(0);
  for (const auto& [name, size] : {bench::Size{"100 B", 100}, bench::kMedium, bench::kLarge}) {
    const std::string prefix = std::string("channel/") + name;
    bench::add_case(prefix + "/raw", [size] { return raw_socket(size); });
    bench::add_case(prefix + "/plain", [size] { return channel(size, false, false); });
    bench::add_case(prefix + "/checked", [size] { return channel(size, true, false); });
    bench::add_case(prefix + "/callbacks", [size] { return channel(size, true, true); });
  }
  for (const auto& [name, size] : bench::kExchangeSizes) {
    const std::string prefix = std::string("all-to-all/") + name;
    bench::add_case(prefix + "/plain", [size] { return all_to_all(size, false); });
    bench::add_case(prefix + "/checked", [size] { return all_to_all(size, true); });
  }
  return bench::run(argc, argv);
}
