// Byte buffers and real calls on loopback, beside gRPC's own traits and `bytes` fields.
#include <fmt/core.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/client_unary_call.h>
#include <grpcpp/impl/codegen/proto_utils.h>
#include <grpcpp/support/method_handler.h>
#include <tensorwire/grpc.h>

#include <stdexcept>

#include "bench/bytes_fields.h"
#include "bench/cases.h"

namespace {

namespace tw = tensorwire;
using grpc::ByteBuffer;
using grpc::Status;
using Proto = tw::v1::Message;
using Traits = grpc::SerializationTraits<Proto>;

// A message of strings, as a control message is, or of one `bytes` field.
Proto proto_of(size_t size, bool one_field) {
  Proto proto;
  if (one_field) proto.set_payload(std::string(size, 'x'));
  for (size_t done = 0; done < size && !one_field; done += 100) {
    proto.add_tensors()->set_name(std::string(std::min<size_t>(100, size - done), 'x'));
  }
  return proto;
}

ByteBuffer in_slices(const std::string& bytes, size_t count) {
  std::vector<grpc::Slice> slices;
  for (size_t index = 0; index < count; ++index) {
    const size_t begin = bytes.size() * index / count;
    slices.emplace_back(bytes.data() + begin, (bytes.size() * (index + 1) / count) - begin);
  }
  return {slices.data(), slices.size()};
}

void add_buffer_cases(const std::string& name, size_t size, bool one_field) {
  const auto add_serialize = [&](const std::string& who, const auto& work) {
    bench::add_case(name + "/serialize/" + who, [=] {
      return [work, proto = proto_of(size, one_field)] { return work(proto); };
    });
  };
  add_serialize("ours", [](const Proto& proto) { return tw::grpc::serialize(proto).Valid(); });
  add_serialize("traits", [](const Proto& proto) {
    ByteBuffer buffer;
    bool own = false;
    return Traits::Serialize(proto, &buffer, &own).ok();
  });
  add_serialize("string", [](const Proto& proto) {
    const grpc::Slice slice(proto.SerializeAsString());
    return ByteBuffer(&slice, 1).Valid();
  });
  for (const size_t slices : {1, 4}) {
    const std::string prefix = fmt::format("{}/parse {}/", name, slices);
    // The traits consume their buffer, so every side is given a new one.
    const auto add_parse = [&](const std::string& who, const auto& work) {
      bench::add_case(prefix + who, [=] {
        return [work, buffer = in_slices(proto_of(size, one_field).SerializeAsString(), slices)] {
          ByteBuffer received = buffer;
          Proto proto;
          work(received, proto);
          return proto.tensors_size();
        };
      });
    };
    add_parse("ours", [](ByteBuffer& buffer, Proto& proto) { tw::grpc::parse(buffer, proto); });
    add_parse("traits",
              [](ByteBuffer& buffer, Proto& proto) { Traits::Deserialize(&buffer, &proto); });
    add_parse("string", [](ByteBuffer& buffer, Proto& proto) {
      grpc::Slice slice;
      buffer.DumpToSingleSlice(&slice);
      proto.ParseFromString(std::string(slice.begin(), slice.end()));
    });
  }
}

// What generated code makes of `rpc Put(Message) returns (Message)`.
struct BytesService : grpc::Service {
  static constexpr const char* kName = "/bench.Bytes/Put";

  BytesService() {
    using namespace grpc::internal;
    const auto put = [](auto*, auto*, const Proto*, Proto*) { return Status::OK; };
    AddMethod(new RpcServiceMethod(kName, RpcMethod::NORMAL_RPC,
                                   new RpcMethodHandler<BytesService, Proto, Proto>(put, this)));
  }
};

// Each call takes tensors to the server, which answers with an empty message.
struct Loopback {
  Loopback() {
    ours.add_unary(
        "/bench.Ours/Put", registry,
        [](grpc::ServerContext&, const tw::Message&, tw::Message&) { return Status::OK; });
    ours.add_stream("/bench.Ours/Stream", [this](grpc::ServerContext&, auto& stream) {
      tw::grpc::read_message(stream, registry).value();
      return Status::OK;
    });
    int port = 0;
    grpc::ServerBuilder builder;
    builder.AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port);
    builder.SetMaxReceiveMessageSize(-1);
    server = builder.RegisterService(&ours).RegisterService(&theirs).BuildAndStart();
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    channel = grpc::CreateCustomChannel("ipv4:127.0.0.1:" + std::to_string(port),
                                        grpc::InsecureChannelCredentials(), arguments);
  }

  tw::Registry registry = tw::Registry::standard();
  tw::grpc::Service ours;
  BytesService theirs;
  std::unique_ptr<grpc::Server> server;
  std::shared_ptr<grpc::Channel> channel;
};

bool require_ok(const Status& status) {
  if (!status.ok()) throw std::runtime_error(status.error_message());
  return true;
}

void add_call_cases(const std::string& name, size_t size, const Loopback& loopback) {
  bench::add_case(name + "/call/unary", [&loopback, size] {
    return [&loopback, message = bench::floats(size),
            method = tw::grpc::Method(loopback.channel, "/bench.Ours/Put")] {
      grpc::ClientContext context;
      tw::Message response;
      return require_ok(method.call(context, message, response, loopback.registry));
    };
  });
  bench::add_case(name + "/call/streamed", [&loopback, size] {
    return [&loopback, message = bench::floats(size),
            method = tw::grpc::Method(loopback.channel, "/bench.Ours/Stream")] {
      grpc::ClientContext context;
      const auto stream = method.open(context);
      tw::grpc::write_message(*stream, message, loopback.registry);
      return require_ok(stream->Finish());
    };
  });
  bench::add_case(name + "/call/bytes", [&loopback, size] {
    using grpc::internal::RpcMethod;
    return [&loopback, variables = bench::variables_of(bench::floats(size)),
            method = RpcMethod(BytesService::kName, RpcMethod::NORMAL_RPC, loopback.channel)] {
      grpc::ClientContext context;
      Proto request;
      Proto response;
      bench::fill(request, variables);
      return require_ok(grpc::internal::BlockingUnaryCall(loopback.channel.get(), method, &context,
                                                          request, &response));
    };
  });
}

}  // namespace

int main(int argc, char** argv) {
  const Loopback loopback;
  const std::pair<std::string, size_t> sizes[] = {
      {"1 B", 1}, {"1 KiB", 1 << 10}, {"1 MiB", 1 << 20}};
  for (const auto& [name, size] : sizes) {
    add_buffer_cases(name + " of strings", size, false);
    add_buffer_cases(name + " field", size, true);
  }
  add_call_cases("1 KiB", 1 << 10, loopback);
  add_call_cases("1 MiB", 1 << 20, loopback);
  add_call_cases("64 MiB", 64 << 20, loopback);
  // A call is mostly threads waking, whose cost drifts by more than the two sides differ.
  std::string interleave = "--benchmark_enable_random_interleaving";
  std::vector<char*> arguments(argv, argv + argc);
  arguments.insert(arguments.begin() + 1, interleave.data());
  const int status = bench::run(argc + 1, arguments.data());
  benchmark::ClearRegisteredBenchmarks();  // They hold channels, which must go before gRPC does.
  return status;
}
