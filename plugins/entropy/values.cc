#include "plugins/entropy/values.h"

#include <algorithm>
#include <bit>
#include <string_view>

#include "plugins/entropy/bitmap.h"
#include "plugins/entropy/bytes.h"

namespace tensorwire::entropy {
namespace {

// A segment has codes of its own, and stays in the second-level cache with its planes.
constexpr size_t kSegmentBytes = size_t{256} << 10;

// Zeros are taken out in two passes, because pruning by a mask leaves both +0 and -0.
constexpr size_t kZeroPasses = 2;

uint64_t zero_of(size_t pass, size_t width) { return uint64_t{pass} << (8 * width - 1); }

// Planes that were a power of two apart would compete for the same cache sets.
size_t plane_stride(size_t count) { return (count + 63) / 64 * 64 + 192; }

void encode_planes(Bytes values, Layout layout, Writer& out) {
  if (layout.width == 1) return encode_bytes(values, out);
  const size_t count = values.size() / layout.width;
  const size_t stride = plane_stride(count);
  thread_local Scratch scratch;
  uint8_t* planes = scratch.get(layout.width * stride);
  kernels::split(values.data(), count, layout.width, layout.rotation, planes, stride);
  for (size_t plane = 0; plane < layout.width; ++plane) {
    encode_bytes({planes + (plane * stride), count}, out);
  }
}

void decode_planes(Reader& in, Layout layout, std::span<uint8_t> values, bool bypass) {
  if (layout.width == 1) return decode_bytes_into(in, values);
  const size_t count = values.size() / layout.width;
  const size_t stride = plane_stride(count);
  thread_local Scratch scratch;
  uint8_t* room = scratch.get(layout.width * stride);
  std::array<const uint8_t*, sizeof(uint64_t)> planes{};
  for (size_t plane = 0; plane < layout.width; ++plane) {
    planes[plane] = decode_bytes(in, {room + (plane * stride), count});
  }
  kernels::merge(planes.data(), count, layout.width, layout.rotation, values.data(), bypass);
  if (bypass) kernels::end_bypassing();
}

// Whether leaving out the zeros saves as much as a bitmap can cost.
bool repays_bitmap(size_t zeros, size_t count, size_t width) { return zeros * width * 8 > count; }

template <class T>
Bytes remove_zeros(Bytes values, size_t pass, Writer& out) {
  constexpr size_t kGlance = 128;
  const size_t count = values.size() / sizeof(T);
  const auto zero = static_cast<T>(zero_of(pass, sizeof(T)));
  size_t seen = 0;
  size_t zeros = 0;
  for (size_t index = 0; index < count; index += (count / kGlance) | 1, ++seen) {
    zeros += load<T>(values.data() + (index * sizeof(T))) == zero ? 1 : 0;
  }
  if (sizeof(T) > 1 && repays_bitmap(zeros, seen, sizeof(T))) {
    thread_local Scratch bits;
    Bitmap kept(count, bits);
    kept.mark_other_than(values.data(), sizeof(T), zero);
    if (repays_bitmap(count - kept.marks(), count, sizeof(T))) {
      out.put<uint8_t>(1);
      kept.encode(out);
      thread_local Scratch scratch[kZeroPasses];
      uint8_t* rest = scratch[pass].get(kept.marks() * sizeof(T));
      kept.for_each([from = values.data(), to = rest](size_t index) mutable {
        store(to, load<T>(from + (index * sizeof(T))));
        to += sizeof(T);
      });
      return {rest, kept.marks() * sizeof(T)};
    }
  }
  out.put<uint8_t>(0);
  return values;
}

template <class T>
void decode_segment(Reader& in, Layout layout, size_t pass, std::span<uint8_t> values,
                    bool bypass) {
  if (pass == kZeroPasses) return decode_planes(in, layout, values, bypass);
  const auto removed = in.get<uint8_t>();
  sdk::require(removed <= 1, "a flag is neither 0 nor 1");
  if (removed == 0) return decode_segment<T>(in, layout, pass + 1, values, bypass);

  thread_local Scratch bits[kZeroPasses];
  thread_local Scratch scratch[kZeroPasses];
  Bitmap kept(values.size() / sizeof(T), bits[pass]);
  kept.decode(in);
  uint8_t* rest = scratch[pass].get(kept.marks() * sizeof(T));
  decode_segment<T>(in, layout, pass + 1, {rest, kept.marks() * sizeof(T)}, false);
  const auto zero = static_cast<T>(zero_of(pass, sizeof(T)));
  for (size_t at = 0; at < values.size(); at += sizeof(T)) store(values.data() + at, zero);
  kept.for_each([from = rest, to = values.data()](size_t index) mutable {
    store(to + (index * sizeof(T)), load<T>(from));
    from += sizeof(T);
  });
}

}  // namespace

std::optional<Layout> Layout::of_floats(const tw_dtype& dtype) {
  const std::string_view name = dtype.name;
  if (name == "bfloat16") return Layout{2, 1};
  if (name == "float16" || name == "complex32") return Layout{2, 0};
  if (name == "float32" || name == "complex64") return Layout{4, 1};
  if (name == "float64" || name == "complex128") return Layout{8, 4};
  if (name.starts_with("float") && dtype.width == 1) return Layout{1, 0};
  return std::nullopt;
}

void Layout::encode(Writer& out) const {
  out.put(static_cast<uint8_t>(width | static_cast<size_t>(rotation) << 4));
}

Layout Layout::decode(Reader& in) {
  const auto byte = in.get<uint8_t>();
  const Layout layout{byte & 15U, byte >> 4};
  sdk::require(std::has_single_bit(layout.width) && (layout.width > 1 || layout.rotation == 0),
               "the values have an unknown layout");
  return layout;
}

void encode_values(Bytes values, Layout layout, Writer& out) {
  for (size_t done = 0; done < values.size(); done += kSegmentBytes) {
    Bytes segment = values.subspan(done, std::min(kSegmentBytes, values.size() - done));
    for (size_t pass = 0; pass < kZeroPasses; ++pass) {
      segment =
          with_width(layout.width, [&]<class T>(T) { return remove_zeros<T>(segment, pass, out); });
    }
    if (values.size() > kSegmentBytes) {
      out.ahead = {values.data() + std::min(done + kSegmentBytes, values.size()),
                   out.next() + segment.size(), 0, kSegmentBytes};
    }
    encode_planes(segment, layout, out);
  }
}

void decode_values(Reader& in, Layout layout, std::span<uint8_t> values, bool bypass) {
  sdk::require(values.size() % layout.width == 0, "the block is no whole number of values");
  for (size_t done = 0; done < values.size(); done += kSegmentBytes) {
    const std::span<uint8_t> segment =
        values.subspan(done, std::min(kSegmentBytes, values.size() - done));
    // Output that bypasses the caches needs no fetching, which leaves time for the next input.
    const Bytes later =
        in.rest().last(in.rest().size() - std::min(in.rest().size(), kSegmentBytes));
    in.ahead = {in.rest().data(), bypass ? later.data() : segment.data(), 0, segment.size()};
    with_width(layout.width,
               [&]<class T>(T) { decode_segment<T>(in, layout, 0, segment, bypass); });
  }
}

}  // namespace tensorwire::entropy
