#include "tests/limits/support.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <fstream>

#include "tests/support/child.h"

namespace tensorwire::test {
namespace {

// Little-endian numbers of `width` bytes each.
std::string numbers(size_t width, std::initializer_list<uint64_t> values) {
  std::string bytes;
  for (const uint64_t value : values) bytes.append(reinterpret_cast<const char*>(&value), width);
  return bytes;
}

void set_caps() {
#ifdef TENSORWIRE_TEST_SANITIZED
  // A sanitizer maps memory of its own as it goes, and is slower.
  constexpr rlim_t kSeconds = 30;
#else
  constexpr rlim_t kSeconds = 2;
  rlim_t pages = 0;
  ASSERT_TRUE(std::ifstream("/proc/self/statm") >> pages);
  const rlim_t bytes = (pages * static_cast<rlim_t>(getpagesize())) + (48 << 20);
  const rlimit memory{bytes, bytes};
  ASSERT_EQ(setrlimit(RLIMIT_AS, &memory), 0);
#endif
  const rlimit time{kSeconds, kSeconds};
  ASSERT_EQ(setrlimit(RLIMIT_CPU, &time), 0);
}

}  // namespace

void under_caps(const std::function<void()>& work) {
  // Both are set up once, and the budget would otherwise follow the cap.
  standard_registry();
  default_allocation_budget();
  in_child([&] {
    set_caps();
    work();
  });
}

Buffer write_as(std::string_view format, const Message& message, const EncodeOptions& options) {
  return encode(format_named(format), message, standard_registry(), options).flatten();
}

Message read_as(std::string_view format, const BufferChain& bytes, const Limits& limits) {
  return decode(format_named(format), bytes, standard_registry(), {.limits = limits});
}

Message only(const Tensor& tensor) { return message_of({{"0", tensor}}); }

std::string npy_of(std::string_view descr, std::string_view shape, size_t size) {
  std::string header =
      fmt::format("{{'descr': {}, 'fortran_order': False, 'shape': ({})}}", descr, shape);
  header.resize(std::max(size, header.size()), ' ');
  return "\x93NUMPY" + numbers(1, {2, 0}) + numbers(4, {header.size()}) + header;
}

std::string safetensors_of(std::string json, size_t size) {
  json.resize(std::max(size, json.size()), ' ');
  return numbers(8, {json.size()}) + json;
}

std::string zip_of(std::string_view deflated, uint64_t size, size_t copies) {
  const std::string name = "0.npy";
  // Version, flags, method, time and date; CRC and sizes; the lengths of the name and the extras.
  const std::string described = numbers(2, {45, 0, 8, 0, 33}) +
                                numbers(4, {0, deflated.size(), UINT32_MAX}) +
                                numbers(2, {name.size(), 12});
  const std::string name_and_size = name + numbers(2, {1, 8}) + numbers(8, {size});
  std::string members;
  std::string directory;
  for (size_t copy = 0; copy < copies; ++copy) {
    directory.append("PK\1\2").append(numbers(2, {45})).append(described);
    directory.append(numbers(2, {0, 0, 0})).append(numbers(4, {0, members.size()}));
    directory.append(name_and_size);
    members.append("PK\3\4").append(described).append(name_and_size).append(deflated);
  }
  return members + directory + "PK\5\6" + numbers(2, {0, 0, copies, copies}) +
         numbers(4, {directory.size(), members.size()}) + numbers(2, {0});
}

}  // namespace tensorwire::test
