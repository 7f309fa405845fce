// Channels with Asio's completion tokens, on the caller's executor. It needs the version of Boost
// that the library was built with.
//
// An operation completes with a `std::exception_ptr` first, so `co_await` and `use_future` throw
// the `Error`. Terminal cancellation is honoured, with the effects that `Channel` describes.
#pragma once

#include <tensorwire/channel.h>

#include <boost/asio/any_completion_handler.hpp>
#include <boost/asio/any_io_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/version.hpp>
#include <utility>

#ifdef TENSORWIRE_BOOST_VERSION
static_assert(BOOST_VERSION / 100 == TENSORWIRE_BOOST_VERSION / 100,
              "tensorwire::transport was built with another version of Boost");
#endif

namespace tensorwire {

/// For the callback forms in channel.h. Its context must outlive the operations.
TENSORWIRE_API Executor make_executor(boost::asio::any_io_executor executor);

namespace detail {

template <class... Result>
using Handler = boost::asio::any_completion_handler<void(std::exception_ptr, Result...)>;

template <class... Result>
using Start = std::function<void(const Wait&, Callback<Result...>, const Executor&)>;

// Compiled into the library, so that a new completion token costs one small template.
TENSORWIRE_API void launch(const Executor&, Wait, const Start<>&, Handler<>);
TENSORWIRE_API void launch(const Executor&, Wait, const Start<Message>&, Handler<Message>);
TENSORWIRE_API void launch(const Executor&, Wait, const Start<Channel>&, Handler<Channel>);

template <class... Result, class Token>
auto initiate(Executor executor, Wait wait, Start<Result...> start, Token&& token) {
  return boost::asio::async_initiate<Token, void(std::exception_ptr, Result...)>(
      [](auto handler, const Executor& on, Wait until, const Start<Result...>& begin) {
        launch(on, std::move(until), begin, Handler<Result...>(std::move(handler)));
      },
      token, std::move(executor), std::move(wait), std::move(start));
}

}  // namespace detail

/// A channel whose work, encoding and decoding included, runs on an executor. It must last until
/// its operations have begun; destroying it then cancels them with `closed`.
class AsyncChannel {
 public:
  AsyncChannel(const boost::asio::any_io_executor& executor, Channel channel)
      : executor_(make_executor(executor)), channel_(std::move(channel)) {}

  /// For closing it, and for blocking calls.
  Channel& channel() { return channel_; }

  /// Completes with `void(std::exception_ptr)`.
  template <class Token>
  auto async_send(Message message, EncodeOptions options, Wait wait, Token&& token) {
    return detail::initiate<>(
        executor_, std::move(wait),
        detail::Start<>([this, message = std::move(message), options](
                            const Wait& until, Callback<> done, const Executor& on) mutable {
          channel_.async_send(std::move(message), options, until, std::move(done), on);
        }),
        std::forward<Token>(token));
  }
  template <class Token>
  auto async_send(Message message, Token&& token) {
    return async_send(std::move(message), {}, {}, std::forward<Token>(token));
  }

  /// Completes with `void(std::exception_ptr, Message)`.
  template <class Token>
  auto async_receive(DecodeOptions options, Wait wait, Token&& token) {
    return detail::initiate<Message>(
        executor_, std::move(wait),
        detail::Start<Message>([this, options = std::move(options)](
                                   const Wait& until, Callback<Message> done, const Executor& on) {
          channel_.async_receive(options, until, std::move(done), on);
        }),
        std::forward<Token>(token));
  }
  template <class Token>
  auto async_receive(Token&& token) {
    return async_receive({}, {}, std::forward<Token>(token));
  }

 private:
  Executor executor_;
  Channel channel_;
};

/// Completes with `void(std::exception_ptr, Channel)`.
template <class Token>
auto async_connect(const boost::asio::any_io_executor& executor, std::string address,
                   Registry registry, ChannelOptions options, Wait wait, Token&& token) {
  return detail::initiate<Channel>(
      make_executor(executor), std::move(wait),
      detail::Start<Channel>([address = std::move(address), registry = std::move(registry),
                              options = std::move(options)](
                                 const Wait& until, Callback<Channel> done, const Executor& on) {
        Channel::async_connect(address, registry, options, until, std::move(done), on);
      }),
      std::forward<Token>(token));
}
template <class Token>
auto async_connect(const boost::asio::any_io_executor& executor, std::string address,
                   Registry registry, Token&& token) {
  return async_connect(executor, std::move(address), std::move(registry), {}, {},
                       std::forward<Token>(token));
}

/// Completes with `void(std::exception_ptr, Channel)`.
template <class Token>
auto async_accept(const boost::asio::any_io_executor& executor, Listener& listener, Wait wait,
                  Token&& token) {
  return detail::initiate<Channel>(
      make_executor(executor), std::move(wait),
      detail::Start<Channel>(
          [&listener](const Wait& until, Callback<Channel> done, const Executor& on) {
            listener.async_accept(until, std::move(done), on);
          }),
      std::forward<Token>(token));
}
template <class Token>
auto async_accept(const boost::asio::any_io_executor& executor, Listener& listener, Token&& token) {
  return async_accept(executor, listener, {}, std::forward<Token>(token));
}

}  // namespace tensorwire
