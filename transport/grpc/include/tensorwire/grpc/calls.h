// Serving and calling methods that carry tensors, with no generated code. A method's name is
// "/package.Service/Method", and to any other program it is one of these:
//
//   rpc Unary(tensorwire.v1.Message) returns (tensorwire.v1.Message);
//   rpc Streaming(stream tensorwire.v1.Chunk) returns (stream tensorwire.v1.Chunk);
#pragma once

#include <grpcpp/channel.h>
#include <grpcpp/client_context.h>
#include <grpcpp/impl/service_type.h>
#include <grpcpp/server_context.h>
#include <tensorwire/grpc/buffers.h>
#include <tensorwire/grpc/streams.h>

#include <deque>
#include <functional>
#include <memory>
#include <string>

namespace tensorwire::grpc {

using ServerStream = ::grpc::ServerReaderWriter<Chunk, Chunk>;
using ClientStream = ::grpc::ClientReaderWriter<Chunk, Chunk>;

/// Add its methods, then pass it to `ServerBuilder::RegisterService`, beside any other services.
/// Handlers run on gRPC's threads, several at once. An `Error` from one becomes the call's status.
/// A unary response is sent after its handler has returned, so clone a tensor that will change.
class TENSORWIRE_API Service : public ::grpc::Service {
 public:
  using UnaryHandler = std::function<::grpc::Status(::grpc::ServerContext&, const Message& request,
                                                    Message& response)>;
  using StreamHandler = std::function<::grpc::Status(::grpc::ServerContext&, ServerStream&)>;

  void add_unary(std::string name, Registry registry, UnaryHandler handler,
                 const EncodeOptions& encoding = {}, DecodeOptions decoding = {});
  void add_stream(std::string name, StreamHandler handler);

 private:
  const char* keep(std::string name);

  std::deque<std::string> names_;
};

/// One method of a server. Thread-safe.
class TENSORWIRE_API Method {
 public:
  Method(std::shared_ptr<::grpc::ChannelInterface> channel, std::string name);

  /// Calls a unary method. A failure to encode or decode is a status too.
  ::grpc::Status call(::grpc::ClientContext& context, const Message& request, Message& response,
                      const Registry& registry, const EncodeOptions& encoding = {},
                      const DecodeOptions& decoding = {}) const;
  /// Starts a call of a streaming method. This object must outlive it.
  std::unique_ptr<ClientStream> open(::grpc::ClientContext& context) const;

 private:
  struct State;
  std::shared_ptr<const State> state_;
};

}  // namespace tensorwire::grpc
