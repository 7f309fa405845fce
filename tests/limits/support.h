// Refusals under a cap on memory and time, and inputs that our own writers would not make.
#pragma once

#include "backends/protobuf/encoding.h"
#include "tests/support/support.h"

namespace tensorwire::test {

/// Runs `work` in a child that may take 48 MiB more than it has, and two seconds of CPU time.
void under_caps(const std::function<void()>& work);

/// As EXPECT_ERROR, under those caps.
#define EXPECT_REFUSAL(statement, code, ...) \
  ::tensorwire::test::under_caps([&] { EXPECT_ERROR(statement, code, __VA_ARGS__); })

Buffer write_as(std::string_view format, const Message& message, const EncodeOptions& options = {});
Message read_as(std::string_view format, const BufferChain& bytes, const Limits& limits = {});
Message only(const Tensor& tensor);

/// With the header padded by spaces to `size`, if that is more.
std::string npy_of(std::string_view descr, std::string_view shape, size_t size = 0);
std::string safetensors_of(std::string json, size_t size = 0);

/// A ZIP archive that lists one deflated member `copies` times, each said to hold `size` bytes.
std::string zip_of(std::string_view deflated, uint64_t size, size_t copies = 1);

template <class Fields>
Buffer protobuf_of(const Fields& fields) {
  Output out;
  pb::write_message(out, fields);
  return out.take().flatten();
}

}  // namespace tensorwire::test
