#include <sys/mman.h>

#include <atomic>
#include <chrono>
#include <cstring>
#include <thread>

#include "core/chain_reader.h"
#include "core/checksum.h"
#include "tests/support/random_tensors.h"
#include "tests/support/support.h"

namespace tensorwire::test {
namespace {

TEST(Buffer, AdoptedMemoryIsReleasedOnceAfterItsLastView) {
  std::string memory = "outside";
  int releases = 0;
  BufferChain chain = Buffer::adopt(memory.data(), memory.size(), [&] { ++releases; });
  Buffer tail = chain.share(3, 4).flatten();
  chain = {};
  EXPECT_EQ(releases, 0);
  EXPECT_EQ(tail.text().data(), memory.data() + 3);
  tail = {};
  EXPECT_EQ(releases, 1);
}

TEST(Buffer, ConstMemoryStaysReadOnly) {
  const std::string memory = "fixed";
  EXPECT_ERROR(Buffer::borrow(memory.data(), 5).slice(1).mutable_data(), invalid_argument,
               "read-only");
  const Buffer block = Buffer::copy("abcd");
  BufferChain chain = block.slice(0, 2);
  chain.append(block.slice(2).read_only());
  EXPECT_FALSE(chain.slices().back().writable());
}

TEST(Buffer, RangesPastTheEndAreRefused) {
  EXPECT_ERROR(Buffer::copy("abc").slice(2, SIZE_MAX), invalid_argument, "do not fit");
  EXPECT_ERROR(Buffer::copy("abc").slice(4), invalid_argument, "do not fit");
  EXPECT_ERROR(BufferChain(Buffer::copy("abc")).cut(4), invalid_argument, "do not fit");
  EXPECT_ERROR(Buffer::allocate(size_t{1} << 60), out_of_memory, "cannot allocate");
}

TEST(Buffer, ReusedBlocksAreAlignedAndZeroedOnRequest) {
  for (const size_t size : {1U, 1000U, 200000U, 5000000U}) {
    std::memset(Buffer::allocate(size).mutable_data(), 0xff, size);
    const Buffer zeros = Buffer::zeros(size);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(zeros.data()) % Buffer::kAlignment, 0U);
    EXPECT_EQ(zeros.text().find_first_not_of('\0'), std::string::npos);
  }
}

TEST(Buffer, IdleBlocksAreReusedAndThenGivenBack) {
  constexpr size_t kSize = size_t{24} << 20;
  std::byte* block = Buffer::allocate(kSize).mutable_data();
  EXPECT_EQ(Buffer::allocate(kSize - 100).data(), block);
  const auto mapped = [&] { return msync(block + (kSize / 2), 1, MS_ASYNC) == 0; };
  for (int waits = 0; waits < 600 && mapped(); ++waits)
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  EXPECT_FALSE(mapped());
}

TEST(Buffer, ABlockJustPastAHugePageDoesNotTakeASecondOne) {
  release_idle_memory();
  const Buffer block = Buffer::allocate(size_t{768} * 768 * sizeof(float));
  std::memset(block.mutable_data(), 1, block.size());
  unsigned char resident = 0;
  mincore(block.mutable_data() + (size_t{3} << 20), 1, &resident);
  EXPECT_EQ(resident & 1, 0);
}

TEST(BufferChain, CuttingAndJoiningCopyNothing) {
  const Buffer block = Buffer::copy("0123456789");
  BufferChain rest = block;
  BufferChain front = rest.cut(4);
  EXPECT_EQ(rest.flatten().data(), block.data() + 4);
  front.append(rest);
  ASSERT_EQ(front.slices().size(), 1U);
  EXPECT_EQ(front.flatten().data(), block.data());
}

TEST(BufferChain, BehavesLikeAString) {
  for (uint64_t seed = 0; seed < 50; ++seed) {
    RandomTensors random(seed);
    BufferChain chain;
    std::string model;
    for (int step = 0; step < 100; ++step) {
      const Buffer piece =
          random.dense(DType::uint8, {random.number(0, step % 9 == 0 ? 5000 : 9)}).bytes();
      const auto at = static_cast<size_t>(random.number(0, std::ssize(model)));
      BufferChain snapshot = chain;
      const std::string before = model;
      const int64_t action = random.number(0, 3);
      if (action == 0) chain.append(piece);
      if (action == 1) chain.append_copy(piece.bytes());
      if (action <= 1) model += piece.text();
      if (action == 2) {
        ASSERT_EQ(chain.cut(at).copy_to_string(), model.substr(0, at));
        model.erase(0, at);
      } else if (action == 3) {
        chain.append(chain.share(at / 2, at - (at / 2)));
        model += model.substr(at / 2, at - (at / 2));
      }
      snapshot.append_copy("!");
      ASSERT_EQ(snapshot.flatten().text(), before + "!");
      ASSERT_EQ(chain.flatten().text(), model);
    }
  }
}

TEST(ChainReader, ReadsThousandsOfSlicesInAnyOrder) {
  const Tensor values = iota<int32_t>({5000});
  const BufferChain chain = sliced(values.bytes(), 3);
  ChainReader reader(chain);
  for (int32_t turn = 0; turn < 5000; ++turn) {
    const int32_t index = turn * 2503 % 5000;
    ASSERT_EQ(reader.load<int32_t>(sizeof index * static_cast<size_t>(index)), index);
  }
}

TEST(Checksum, IsTheStandardCrc32c) {
  EXPECT_EQ(crc32c("123456789", 9), 0xe3069283U);
  EXPECT_EQ(crc32c("6789", 4, crc32c("12345", 5)), 0xe3069283U);
}

TEST(Threads, CallersShareOneRegistryAndThePools) {
  set_thread_count(3);
  const Message message =
      message_of({{"t", RandomTensors(1).dense(DType::int32, {700, 900}).slice(1, 0, 899)}});
  std::atomic<int> exact = 0;
  {
    std::vector<std::jthread> callers(4);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int round = 0; round < 5; ++round) {
          const Buffer bytes = wire::encode_flat(message, standard_registry(), {.checksum = true});
          exact += same(wire::decode(bytes, standard_registry(), {.copy = true}), message) ? 1 : 0;
        }
      });
    }
  }
  EXPECT_EQ(exact, 20);
  set_thread_count(0);
}

}  // namespace
}  // namespace tensorwire::test
