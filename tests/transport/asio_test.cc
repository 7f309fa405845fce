#include <tensorwire/asio.h>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>
#include <thread>

#include "tests/transport/support.h"

namespace tensorwire::test {
namespace {

namespace asio = boost::asio;
using asio::use_awaitable;

void rethrow(const std::exception_ptr& error) {
  if (error) std::rethrow_exception(error);
}

asio::awaitable<void> echo(Listener& listener) {
  const auto executor = co_await asio::this_coro::executor;
  AsyncChannel client(executor, co_await async_accept(executor, listener, use_awaitable));
  try {
    for (;;) {
      Message message = co_await client.async_receive(use_awaitable);
      co_await client.async_send(std::move(message), use_awaitable);
    }
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), ErrorCode::closed);
  }
}

asio::awaitable<void> ask(std::string address, ChannelOptions options, std::atomic<int>& answers) {
  const auto executor = co_await asio::this_coro::executor;
  AsyncChannel server(executor, co_await async_connect(executor, address, standard_registry(),
                                                       options, kPatient, use_awaitable));
  for (const int64_t size : std::array{0, 100, 9'000'000}) {
    Message message;
    message.add("w", pattern(size));
    co_await server.async_send(message, use_awaitable);
    const Message back = co_await server.async_receive(use_awaitable);
    answers += static_cast<int>(!difference(back, message));
  }
}

void run_echoes(const ChannelOptions& options, int threads) {
  asio::io_context context;
  Listener listener(":0", standard_registry(), options);
  std::atomic<int> answers = 0;
  for (int client = 0; client < 3; ++client) {
    co_spawn(context, echo(listener), rethrow);
    co_spawn(context, ask(listener.address(), options, answers), rethrow);
  }
  {
    std::vector<std::jthread> pool(threads);
    for (std::jthread& thread : pool) thread = std::jthread([&] { context.run(); });
  }
  EXPECT_EQ(answers, 9);
}

TEST(Asio, RunsCoroutinesOnOneThread) { run_echoes({}, 1); }
TEST(Asio, RunsCoroutinesOnAPool) { run_echoes({}, 3); }
TEST(Asio, RunsCoroutinesOverTls) { run_echoes({.tls = credentials()}, 2); }

class Tokens : public testing::Test {
 protected:
  asio::io_context context;
  Listener listener{":0", standard_registry()};
  Ends ends = connect_to(listener);
  AsyncChannel channel{context.get_executor(), std::move(ends.near)};
};

TEST_F(Tokens, ThrowTheErrorFromAFuture) {
  std::future<Message> late = channel.async_receive({}, {5ms}, asio::use_future);
  context.run();
  EXPECT_ERROR(late.get(), timeout);
}

TEST_F(Tokens, HonourOnlyTerminalCancellation) {
  asio::cancellation_signal signal;
  int calls = 0;
  channel.async_receive(
      bind_cancellation_slot(signal.slot(), [&](const std::exception_ptr& error, const Message&) {
        EXPECT_ERROR(rethrow(error), cancelled);
        ++calls;
      }));
  signal.emit(asio::cancellation_type::partial | asio::cancellation_type::total);
  context.poll();
  EXPECT_EQ(calls, 0);
  signal.emit(asio::cancellation_type::terminal);
  context.run();
  signal.emit(asio::cancellation_type::terminal);
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(channel.channel().is_open());
}

TEST_F(Tokens, CompleteOnTheirOwnExecutorAndNeverAtOnce) {
  asio::io_context other;
  bool done = false;
  channel.async_send({},
                     bind_executor(other, [&](const std::exception_ptr& error) { done = !error; }));
  other.poll();
  EXPECT_FALSE(other.stopped());
  context.run();
  EXPECT_FALSE(done);
  other.run();
  EXPECT_TRUE(done);
}

TEST_F(Tokens, LeaveTheChannelUsableWhenTheirContextIsDestroyed) {
  {
    asio::io_context brief;
    for (int index = 0; index < 3; ++index) {
      ends.far.async_receive(
          {}, {}, [](const std::exception_ptr&, const Message&) { FAIL(); },
          make_executor(brief.get_executor()));
    }
    brief.poll();
  }
  channel.channel().send(message_of({{"w", pattern(3)}}));
  EXPECT_TRUE(same(ends.far.receive({}, kPatient).at("w"), pattern(3)));
}

}  // namespace
}  // namespace tensorwire::test
