// Messages of any size over streaming calls, within gRPC's default limits.
#pragma once

#include <grpcpp/support/sync_stream.h>
#include <tensorwire/grpc/buffers.h>
#include <tensorwire/wire.h>

#include <cstddef>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace tensorwire::grpc {

/// A `tensorwire.v1.Chunk` whose data is not copied.
struct Chunk {
  BufferChain data;
  bool last = false;
};

/// Cuts a message into chunks on demand, for any of gRPC's APIs. Checksums are on unless they are
/// turned off. The tensors and the base must stay unchanged until the last chunk has been written.
class TENSORWIRE_API Splitter {
 public:
  /// The most data in a chunk. gRPC receives up to 4 MiB by default.
  static constexpr size_t kChunkBytes = size_t{1} << 20;

  Splitter(Message message, Registry registry, EncodeOptions options = {});

  bool done() const { return ready_.empty() && stream_.done(); }
  Chunk next();

 private:
  wire::Stream stream_;
  BufferChain ready_;
};

/// Turns chunks back into one message after another. Each array is copied once, as it arrives, into
/// its final memory. After any error but `wrong_base` and `missing_codec`, the stream cannot go on.
class TENSORWIRE_API Joiner {
 public:
  /// What the options point to must outlive it.
  explicit Joiner(Registry registry, DecodeOptions options = {});
  Joiner(Joiner&&) noexcept;
  Joiner& operator=(Joiner&&) noexcept;
  ~Joiner();

  /// The message that this chunk completes, if it does.
  std::optional<Message> add(const Chunk& chunk);
  /// Call at the end of the stream: refuses one that ends inside a message.
  void finish() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Writes one message to a blocking stream of `Chunk`, or of the generated `tensorwire::v1::Chunk`
/// at the cost of copies. The tensors may be changed as soon as it returns. Fails with `closed` if
/// the call has ended; its status says why.
template <class Piece>
void write_message(::grpc::internal::WriterInterface<Piece>& stream, const Message& message,
                   const Registry& registry, const EncodeOptions& options = {}) {
  Piece piece;
  for (Splitter splitter(message, registry, options); !splitter.done();) {
    if constexpr (std::is_same_v<Piece, Chunk>) {
      piece = splitter.next();
    } else {
      const Chunk chunk = splitter.next();
      piece.set_data(chunk.data.copy_to_string());
      piece.set_last(chunk.last);
    }
    if (!stream.Write(piece)) {
      throw Error(ErrorCode::closed, "the gRPC call ended before the message was written");
    }
  }
}

/// Reads the next message from such a stream. Nothing if the call ends between messages, however it
/// ended; `truncated` if it ends inside one.
template <class Piece>
std::optional<Message> read_message(::grpc::internal::ReaderInterface<Piece>& stream,
                                    const Registry& registry, const DecodeOptions& options = {}) {
  Joiner joiner(registry, options);
  for (Piece piece; stream.Read(&piece);) {
    std::optional<Message> message;
    if constexpr (std::is_same_v<Piece, Chunk>) {
      message = joiner.add(std::exchange(piece, {}));
    } else {
      message =
          joiner.add({Buffer::borrow(piece.data().data(), piece.data().size()), piece.last()});
    }
    if (message) return message;
  }
  joiner.finish();
  return std::nullopt;
}

}  // namespace tensorwire::grpc

template <>
class TENSORWIRE_API grpc::SerializationTraits<tensorwire::grpc::Chunk, void> {
 public:
  static Status Serialize(const tensorwire::grpc::Chunk& chunk, ByteBuffer* buffer,
                          bool* own_buffer);
  static Status Deserialize(ByteBuffer* buffer, tensorwire::grpc::Chunk* chunk);
};
