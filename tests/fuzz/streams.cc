// The formats that are also read from a stream whose blocks do not last.
#ifdef TENSORWIRE_FUZZ_PROTOBUF
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <tensorwire/protobuf_io.h>
#endif

#include "tests/fuzz/findings.h"
#include "tests/fuzz/formats.h"
#include "tests/support/support.h"

namespace tensorwire::fuzz {
namespace {

Message read_tensorflow(const Format& format, std::string_view rest, size_t block_size,
                        const DecodeOptions& options) {
  Buffer block;
  const tf::Blocks stream = [&] {
    block = exact_copy(rest.substr(0, block_size));
    rest.remove_prefix(block.size());
    return block.bytes();
  };
  tf::Response response;
  if (format.name == "tf-tensor") {
    response.tensor = tf::decode_tensor(stream, options);
  } else {
    response.parse(stream, options);
  }
  return response.to_message();
}

}  // namespace

std::optional<Message> read_from_stream(const Format& format, std::string_view input,
                                        size_t block_size, const DecodeOptions& options) {
  if (format.name.starts_with("tf-")) {
    return unless_refused([&] { return read_tensorflow(format, input, block_size, options); });
  }
#ifdef TENSORWIRE_FUZZ_PROTOBUF
  if (format.name == "protobuf") {
    google::protobuf::io::ArrayInputStream stream(input.data(), static_cast<int>(input.size()),
                                                  static_cast<int>(block_size));
    return unless_refused(
        [&] { return protobuf::decode(stream, test::standard_registry(), options); });
  }
#endif
  return std::nullopt;
}

}  // namespace tensorwire::fuzz
