// Our side of the C++ sweep, with the peers that can share a process. Prints a line for each cell,
// which sweep_cpp.py reads.
#include <fmt/core.h>
#include <lz4.h>
#include <tensorwire/tensorwire.h>
#include <zstd.h>

#include <memory>

#include "bench/bytes_fields.h"
#include "bench/sweep_cells.h"
#include "core/copy.h"

namespace bench::sweep {
namespace {

constexpr std::array kWorkNames = {"wire", "protobuf", "iobuf", "clone"};
constexpr std::array kFilterNames = {"", "checksums", "compress", "lz4", "shuffle, zstd", "delta"};

tw::Registry registry_for(Filter filter) {
  tw::Registry::Builder builder;
  builder.add_standard_plugins();
  if (filter == Filter::lz4) builder.add_rule({.filters = {{"lz4"}}});
  if (filter == Filter::shuffle_zstd) builder.add_rule({.filters = {{"shuffle"}, {"zstd"}}});
  return builder.build();
}

// A copy in which every hundredth value differs.
tw::Message earlier_version(const tw::Message& message) {
  tw::Message base;
  for (const auto& [name, tensor] : message) {
    const tw::Tensor copy = tensor.clone();
    const tw::Array& values = copy.arrays().back();
    const tw::Buffer bytes = values.buffer();
    for (size_t at = 0; at < bytes.size(); at += size_t{100} * values.dtype->width) {
      bytes.mutable_data()[at] ^= std::byte{1};
    }
    base.add(name, copy);
  }
  return base;
}

double time_ours(const Cell& cell, const tw::Message& message) {
  const tw::Registry registry = registry_for(cell.filter);
  const tw::Message base = cell.filter == Filter::delta ? earlier_version(message) : tw::Message();
  const tw::EncodeOptions encoding{.checksum = cell.filter == Filter::checksums,
                                   .compress = cell.filter == Filter::compress,
                                   .base = base.empty() ? nullptr : &base};
  const tw::DecodeOptions decoding{.copy = true, .base = encoding.base};
  return seconds([&] {
    switch (cell.work) {
      case Work::wire:
        tw::wire::decode(tw::wire::encode_flat(message, registry, encoding), registry, decoding);
        break;
      case Work::protobuf:
        tw::protobuf::decode(tw::protobuf::encode_flat(message, registry, encoding), registry,
                             decoding);
        break;
      case Work::iobuf:
        tw::iobuf::decode(tw::iobuf::encode(message, registry, encoding), registry, decoding);
        break;
      case Work::clone:
        for (const auto& [name, tensor] : message) tensor.clone();
    }
  });
}

// As many plain copies of the bytes, on all threads, as the work cannot do without.
double time_limit(const Cell& cell, size_t bytes) {
  const tw::Buffer from = filled(tw::DType::uint8, {static_cast<int64_t>(bytes)}).bytes();
  const tw::Buffer to = tw::Buffer::allocate(bytes);
  const int copies = cell.work == Work::wire || cell.work == Work::protobuf ? 2 : 1;
  return copies * seconds([&] { tw::copy_bytes(to.mutable_data(), from.data(), bytes); });
}

// What a service does today: generated code with `bytes` fields, compressed by the bare library if
// the cell compresses.
double time_generated_code(const Cell& cell, const tw::Message& message) {
  const std::vector<Variable> variables = variables_of(message);
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> packer(ZSTD_createCCtx(),
                                                                    ZSTD_freeCCtx);
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> unpacker(ZSTD_createDCtx(),
                                                                      ZSTD_freeDCtx);
  std::string stored;
  return seconds([&] {
    tw::v1::Message sent;
    fill(sent, variables);
    std::string bytes = sent.SerializeAsString();
    if (cell.filter != Filter::none) stored.resize(2 * ZSTD_compressBound(bytes.size()));
    if (cell.filter == Filter::lz4) {
      const auto size = static_cast<int>(bytes.size());
      const int stored_size =
          LZ4_compress_default(bytes.data(), stored.data(), size, LZ4_compressBound(size));
      LZ4_decompress_safe(stored.data(), bytes.data(), stored_size, size);
    } else if (cell.filter != Filter::none) {
      const size_t stored_size = ZSTD_compressCCtx(packer.get(), stored.data(), stored.size(),
                                                   bytes.data(), bytes.size(), 1);
      ZSTD_decompressDCtx(unpacker.get(), bytes.data(), bytes.size(), stored.data(), stored_size);
    }
    tw::v1::Message().ParseFromString(bytes);
  });
}

void run_cell(int64_t index, Cell& cell) {
  const tw::Message message = cell.make_message();
  size_t bytes = 0;
  bool row_major = true;
  for (const auto& [name, tensor] : message) {
    bytes += tensor.byte_size();
    row_major &= tensor.kind() != tw::Kind::strided;
  }
  const bool has_peer = row_major && cell.work != Work::clone && cell.filter != Filter::checksums &&
                        cell.filter != Filter::delta;
  const double ours = time_ours(cell, message);
  fmt::print("{}\t{}\t{}\t{}\t{} {}\t{}\t{}\t{}\t{}\t{}\n", index,
             kWorkNames[static_cast<size_t>(cell.work)],
             kFilterNames[static_cast<size_t>(cell.filter)], cell.layout.name, cell.dtype.name(),
             tw::to_string(message[0].tensor.shape()), cell.tensors, bytes, ours,
             time_limit(cell, bytes), has_peer ? time_generated_code(cell, message) : HUGE_VAL);
}

}  // namespace
}  // namespace bench::sweep

int main(int argc, char** argv) { bench::sweep::for_each_cell(argc, argv, bench::sweep::run_cell); }
