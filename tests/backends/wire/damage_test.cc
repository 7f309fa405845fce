#include <cstring>

#include "backends/wire/frame.h"
#include "tests/support/random_tensors.h"
#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

Message every_kind() {
  RandomTensors random(5);
  Message message =
      message_of({{"dense", iota<float>({3, 2}).with_lod({{0, 1, 3}})},
                  {"strided", iota<int16_t>({3, 2}).transpose()},
                  {"coo", random.sparse_coo(DType::int8)},
                  {"rows", Tensor::selected_rows(iota<int32_t>({2}), iota<double>({2, 1}), 9)},
                  {"text", random.strings({3})}});
  message.set_payload("step");
  message.metadata()["key"] = "value";
  return message;
}

Buffer encoded(bool checksum) {
  return wire::encode_flat(every_kind(), standard_registry(), {.checksum = checksum});
}

Message decoded(std::string_view bytes) {
  return wire::decode(Buffer::copy(bytes), standard_registry());
}

void repair_header_sum(std::string& bytes) {
  auto prefix = load_unaligned<wire::Prefix>(bytes.data());
  prefix.sum = prefix.compute_sum(bytes.data());
  store_unaligned(bytes.data(), prefix);
}

TEST(WireDamage, EveryTruncationIsAnError) {
  const Buffer bytes = encoded(false);
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_ERROR(decoded(bytes.text().substr(0, size)), truncated,
                 "ends at byte " + std::to_string(size));
  }
}

TEST(WireDamage, DamagedDataNamesItsTensorAndSparesTheOthers) {
  const Message message = message_of({{"good", iota<float>({9})}, {"bad", iota<float>({900000})}});
  const Buffer bytes = wire::encode_flat(message, standard_registry(), {.checksum = true});
  bytes.mutable_data()[3000000] ^= std::byte{1};
  EXPECT_ERROR(wire::decode(bytes, standard_registry()), checksum_mismatch, "'bad'",
               "at byte 2097");
  EXPECT_ERROR(wire::decode(bytes, standard_registry(), {.copy = true}), checksum_mismatch,
               "'bad'");
  EXPECT_EQ(wire::decode(bytes, standard_registry(),
                         {.only = [](std::string_view name) { return name == "good"; }})
                .size(),
            1U);
}

TEST(WireDamage, OtherFilesExtraBytesAndNewerVersionsAreNamed) {
  EXPECT_ERROR(decoded("PK"), bad_data, "does not start a tensorwire message");
  std::string bytes(encoded(false).text());
  EXPECT_ERROR(decoded(bytes + "abc"), bad_data, "3 more follow");
  EXPECT_ERROR(
      wire::decode(Buffer::copy(bytes), standard_registry(), {.limits = {.max_header_bytes = 100}}),
      limit_exceeded, "max_header_bytes");
  bytes[offsetof(wire::Prefix, version)] = 2;
  repair_header_sum(bytes);
  EXPECT_ERROR(decoded(bytes), unsupported, "version 2");
}

// With the checksum repaired, a change may leave a valid message. It must then be a sound one.
TEST(WireDamage, AlteredHeadersAreRefusedOrSound) {
  const std::string original(encoded(false).text());
  const size_t header_size = load_unaligned<wire::Prefix>(original.data()).header_size;
  size_t refused = 0;
  for (size_t at = sizeof(wire::Prefix); at < sizeof(wire::Prefix) + header_size; ++at) {
    for (const int change : {1, 2, 0x40, 0x80, 0xff}) {
      std::string bytes = original;
      bytes[at] = static_cast<char>(bytes[at] + change);
      repair_header_sum(bytes);
      Message message;
      try {
        wire::list(Buffer::copy(bytes));
        message = wire::decode(Buffer::copy(bytes), standard_registry(),
                               {.limits = {.max_allocation = 1 << 20}});
      } catch (const Error&) {
        ++refused;
        continue;
      }
      ASSERT_TRUE(same(decoded(wire::encode_flat(message, standard_registry()).text()), message));
    }
  }
  EXPECT_GT(refused, header_size);
}

TEST(WireDamage, AHeaderThatWasJustAcceptedIsStillCheckedForChangesAndLimits) {
  const Buffer good = encoded(false);
  std::string damaged(good.text());
  damaged[sizeof(wire::Prefix) + 90] ^= 1;
  const auto after_good = [&](const Buffer& bytes, const Limits& limits) {
    EXPECT_TRUE(same(wire::decode(good, standard_registry()), every_kind()));
    wire::decode(bytes, standard_registry(), {.limits = limits});
  };
  EXPECT_ERROR(after_good(Buffer::copy(damaged), {}), checksum_mismatch, "header");
  EXPECT_ERROR(after_good(good.slice(0, 50), {}), truncated, "header");
  EXPECT_ERROR(after_good(good, {.max_rank = 1}), limit_exceeded, "rank");
  EXPECT_ERROR(after_good(good, {.max_tensors = 4}), limit_exceeded, "max_tensors");
}

TEST(WireDamage, RecycledMemoryNeverReachesTheOutput) {
  const Message message = every_kind();
  std::string dirty(4096, '\xff');
  dirty.resize(
      wire::encode_into(message, standard_registry(), std::as_writable_bytes(std::span(dirty))));
  EXPECT_EQ(dirty, encoded(false).text());
  EXPECT_EQ(
      wire::encode_into(message, standard_registry(), std::as_writable_bytes(std::span(dirty))),
      dirty.size());
  dirty.pop_back();
  EXPECT_ERROR(
      wire::encode_into(message, standard_registry(), std::as_writable_bytes(std::span(dirty))),
      invalid_argument, "does not fit");
}

}  // namespace
}  // namespace tensorwire::test
