// These are the pieces of gRPC that its generated code uses.
#include <grpcpp/impl/client_unary_call.h>
#include <grpcpp/support/method_handler.h>
#include <tensorwire/grpc/calls.h>

#include <algorithm>

#include "core/fail.h"
#include "core/output.h"
#include "transport/grpc/received.h"
#include "transport/grpc/status.h"

namespace tensorwire::grpc {
namespace {

using ::grpc::ByteBuffer;
using ::grpc::ServerContext;
using ::grpc::Status;
using ::grpc::internal::RpcMethod;
using ::grpc::internal::RpcServiceMethod;

std::string checked_name(std::string name) {
  const bool printable = std::ranges::all_of(name, [](char c) { return c > ' ' && c <= '~'; });
  if (!printable || !name.starts_with('/') || std::ranges::count(name, '/') != 2) {
    fail(ErrorCode::invalid_argument, "{} is no method name such as '/package.Service/Method'",
         quote(name));
  }
  return name;
}

}  // namespace

const char* Service::keep(std::string name) {
  if (std::ranges::find(names_, name) != names_.end()) {
    fail(ErrorCode::invalid_argument, "the service already has a method {}", quote(name));
  }
  return names_.emplace_back(checked_name(std::move(name))).c_str();
}

void Service::add_unary(std::string name, Registry registry, UnaryHandler handler,
                        const EncodeOptions& encoding, DecodeOptions decoding) {
  const char* kept = keep(std::move(name));
  auto run = [registry = std::move(registry), handler = std::move(handler), encoding,
              decoding = std::move(decoding)](Service* /*service*/, ServerContext* context,
                                              const ByteBuffer* request, ByteBuffer* response) {
    return guarded([&] {
      transport::BudgetShare share(shared_budget());  // For as long as the handler has the request.
      const Message asked = decode_received(*request, registry, decoding, share);
      // A caller in this process that has given up may have changed its tensors during the copy.
      if (request->Length() >= Output::kSharedBytes && context->IsCancelled())
        return Status::CANCELLED;
      Message answer;
      const Status status = handler(*context, asked, answer);
      if (status.ok()) encode(answer, registry, encoding).Swap(response);
      return status;
    });
  };
  using Handler = ::grpc::internal::RpcMethodHandler<Service, ByteBuffer, ByteBuffer>;
  AddMethod(new RpcServiceMethod(kept, RpcMethod::NORMAL_RPC, new Handler(std::move(run), this)));
}

void Service::add_stream(std::string name, StreamHandler handler) {
  const char* kept = keep(std::move(name));
  auto run = [handler = std::move(handler)](Service* /*service*/, ServerContext* context,
                                            ServerStream* stream) {
    return guarded([&] { return handler(*context, *stream); });
  };
  using Handler = ::grpc::internal::BidiStreamingHandler<Service, Chunk, Chunk>;
  AddMethod(
      new RpcServiceMethod(kept, RpcMethod::BIDI_STREAMING, new Handler(std::move(run), this)));
}

struct Method::State {
  std::shared_ptr<::grpc::ChannelInterface> channel;
  std::string name;
  RpcMethod unary{name.c_str(), RpcMethod::NORMAL_RPC, channel};
  RpcMethod streaming{name.c_str(), RpcMethod::BIDI_STREAMING, channel};
};

Method::Method(std::shared_ptr<::grpc::ChannelInterface> channel, std::string name) {
  if (!channel) fail(ErrorCode::invalid_argument, "the gRPC channel is null");
  state_ =
      std::shared_ptr<const State>(new State{std::move(channel), checked_name(std::move(name))});
}

Status Method::call(::grpc::ClientContext& context, const Message& request, Message& response,
                    const Registry& registry, const EncodeOptions& encoding,
                    const DecodeOptions& decoding) const {
  return guarded(
      [&] {
        ByteBuffer answer;
        const Status status =
            ::grpc::internal::BlockingUnaryCall(state_->channel.get(), state_->unary, &context,
                                                encode(request, registry, encoding), &answer);
        transport::BudgetShare share(shared_budget());
        if (status.ok()) response = decode_received(answer, registry, decoding, share);
        return status;
      },
      to_local_status);
}

std::unique_ptr<ClientStream> Method::open(::grpc::ClientContext& context) const {
  using Factory = ::grpc::internal::ClientReaderWriterFactory<Chunk, Chunk>;
  return std::unique_ptr<ClientStream>(
      Factory::Create(state_->channel.get(), state_->streaming, &context));
}

}  // namespace tensorwire::grpc
