#include "tests/fuzz/formats.h"

#include "backends/wire/parser.h"
#include "core/checksum.h"
#include "tests/fuzz/findings.h"
#include "tests/fuzz/targets.h"
#include "tests/support/support.h"

namespace tensorwire::fuzz {
namespace {

using test::standard_registry;

BufferChain in_slices(std::string_view input, size_t size) {
  BufferChain chain;
  for (size_t at = 0; at < input.size(); at += size) {
    chain.append(exact_copy(input.substr(at, size)));
  }
  return chain;
}

// A delta that is refused must leave its base as it was.
void update_in_place(const Format& format, const BufferChain& bytes, const Message& base,
                     const std::optional<Message>& expected) {
  Message live;
  for (const auto& [name, tensor] : base) live.add(name, tensor.clone());
  std::optional<Message> updated;
  try {
    updated = decode(format, bytes, standard_registry(),
                     {.limits = kLimits, .into = &live, .base = &live});
  } catch (const Error&) {
    require_same(live, base, "after a refused update");
  }
  if (updated && expected) require_same(*updated, *expected, "in place");
}

// Of an input that was accepted: one tensor alone, into a target where it can have one.
void read_last_alone(const Format& format, const BufferChain& bytes, const Message& all,
                     DecodeOptions options) {
  const Message::Entry last = all[all.size() - 1];
  Message target;
  if (last.tensor.kind().is_plain()) {
    target.add(last.name, Tensor::zeros(last.tensor.dtype(), last.tensor.shape()));
    options.into = &target;
  }
  options.only = [&](std::string_view name) { return name == last.name; };
  options.limits.max_allocation *= 4;
  const Message alone = decode(format, bytes, standard_registry(), options);
  require(alone.size() == 1, "it does not give the one tensor that was asked for");
  require_same(alone[0].tensor, last.tensor, "alone");
}

bool read_format(const Format& format, std::string_view input) {
  static const Message base = new_base();
  const Registry& registry = standard_registry();
  const bool native = format.family == Format::Family::native;
  DecodeOptions options{.limits = kLimits, .base = native ? &base : nullptr};
  const BufferChain whole = in_slices(input, input.size());
  if (format.list != nullptr) unless_refused([&] { return format.list(whole, kLimits); });
  if (format.verify != nullptr) {
    unless_refused([&] {
      format.verify(whole, kLimits);
      return true;
    });
  }
  const auto message = unless_refused([&] { return decode(format, whole, registry, options); });
  if (native) update_in_place(format, whole, base, message);

  if (message && !message->empty()) read_last_alone(format, whole, *message, options);

  options.copy = true;
  options.allocator = exact_allocator;
  const size_t slice_size = 3 + (input.size() / 16);
  const BufferChain sliced = in_slices(input, slice_size);
  for (const std::optional<Message>& copy :
       {unless_refused([&] { return decode(format, sliced, registry, options); }),
        read_from_stream(format, input, slice_size, options)}) {
    require(message || !copy, "it is accepted only in slices, or from a stream");
    if (copy) require_same(*message, *copy, "in slices, or from a stream");
  }
  if (!message) return false;

  for (const auto& [name, tensor] : *message) preview(tensor);
  require_same(wire::decode(wire::encode(*message, registry), registry), *message, "through wire");
  if (const auto again = unless_refused([&] { return encode(format, *message, registry); })) {
    require_same(decode(format, *again, registry), *message, "written again");
  }
  return true;
}

void repair_header_sum(std::span<char> frame) {
  if (frame.size() < sizeof(wire::Prefix)) return;
  auto prefix = load_unaligned<wire::Prefix>(frame.data());
  if (prefix.magic != wire::kMagic || prefix.header_size > frame.size() - sizeof prefix) return;
  prefix.sum = prefix.compute_sum(frame.data());
  store_unaligned(frame.data(), prefix);
}

void repair_block_sums(const Contents& contents, std::string& bytes) {
  const Buffer whole = Buffer::borrow(bytes.data(), bytes.size());
  for (uint32_t part = 0; part < contents.stored.size(); ++part) {
    if (!contents.stored[part].summed()) continue;
    const bool filtered = contents.description.parts[part].chain != 0;
    uint64_t next_sum = contents.stored[part].sums;
    contents.for_each_block(part, whole, [&](const StoredBlock& block) {
      const size_t size = block.header.stored_size;
      const uint32_t start = filtered ? crc32c(&block.header, sizeof block.header) : 0;
      store_unaligned(bytes.data() + (filtered ? block.offset + size : next_sum),
                      crc32c(bytes.data() + block.offset, size, start));
      next_sum += sizeof block.sum;
    });
  }
}

}  // namespace

// Feeds the parser as a socket would, to learn where each checksum is.
std::string with_repaired_sums(std::string_view input) {
  std::string bytes(input);
  wire::Parser parser;
  unless_refused([&] {
    for (uint64_t size = 0; size <= bytes.size(); size = parser.needed()) {
      const Buffer received = Buffer::borrow(bytes.data(), size);
      ChainReader reader(received);
      if (parser.advance(reader, kLimits)) break;
      repair_header_sum(std::span(bytes).subspan(parser.position()));
    }
    repair_block_sums(parser.contents(), bytes);
    return true;
  });
  return bytes;
}

std::vector<Target> format_targets() {
  std::vector<Target> all;
  for (const Format& format : formats()) {
    all.push_back({std::string(format.name),
                   [&format](std::string_view input) { return read_format(format, input); },
                   [&format] { return format_seeds(format); }});
  }
  const Format& native = format_named("wire");
  all.push_back(
      {"wire-repaired",
       [&native](std::string_view input) { return read_format(native, with_repaired_sums(input)); },
       [&native] { return format_seeds(native); }});
  return all;
}

}  // namespace tensorwire::fuzz
