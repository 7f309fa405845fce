#include <algorithm>

#include "backends/npy/deflate.h"
#include "backends/npy/format.h"
#include "backends/npy/zip.h"
#include "backends/refusal.h"
#include "core/threads.h"
#include "core/utf8.h"

namespace tensorwire::npz {
namespace {

using npy::Header;
using zip::Member;

constexpr Refusal kRefuse("npz");
constexpr std::string_view kSuffix = ".npy";

std::string_view tensor_name(const Member& member) {
  const std::string_view name = member.name;
  return name.substr(0, name.size() - (name.ends_with(kSuffix) ? kSuffix.size() : 0));
}

// What Finder adds when it zips a folder.
bool is_from_macos(std::string_view name) {
  return name.starts_with("__MACOSX/") || name == ".DS_Store" || name.ends_with("/.DS_Store");
}

std::vector<Member> array_members(ChainReader& input, const Limits& limits) {
  std::vector<Member> members = zip::read_directory(input, limits);
  std::erase_if(members, [](const Member& each) { return is_from_macos(each.name); });
  return members;
}

void check_name(std::string_view name) {
  if (!is_utf8(name) || name.find('\0') != std::string_view::npos) {
    kRefuse.other("a name that has a NUL or is not UTF-8");
  }
  if (name.size() + kSuffix.size() > zip::Writer::kLongestName) kRefuse.other("so long a name");
  if (is_from_macos(std::string(name).append(kSuffix))) {
    kRefuse.other("a name that would be read as macOS's metadata");
  }
}

// Checks a member's CRC, once it has been inflated into `inflated` if it is deflated.
void unpack(const ChainReader& input, const Member& member, const Buffer& inflated) {
  if (member.deflated && !zip::inflate(input, member.offset, member.stored_size,
                                       {inflated.mutable_data(), inflated.size()})) {
    fail(ErrorCode::bad_data, "it inflates to more than its {} bytes", member.size);
  }
  const uint32_t crc = member.deflated ? zip::crc32(inflated, 0, member.size)
                                       : zip::crc32(input, member.offset, member.size);
  if (crc != member.crc) fail(ErrorCode::checksum_mismatch, "its checksum does not match");
}

Tensor read_array(ChainReader& input, uint64_t begin, const Member& member, Delivery& delivery) {
  const uint64_t end = begin + member.size;
  npy::ArrayReader array(input, begin, end, delivery.options().limits);
  if (array.end() != end) fail(ErrorCode::bad_data, "{} bytes follow it", end - array.end());
  return array.read(tensor_name(member), delivery, member.deflated);
}

Header read_header(ChainReader& input, const Member& member, const Limits& limits) {
  if (!member.deflated) {
    return Header::read(input, member.offset, member.offset + member.size, limits);
  }
  constexpr uint64_t kUsualHeader = 128;
  for (uint64_t size = std::min(kUsualHeader, member.size);;) {
    const Buffer start = Buffer::allocate(size);
    zip::inflate(input, member.offset, member.stored_size, {start.mutable_data(), size});
    ChainReader inflated(start);
    size = Header::measure(inflated, 0, member.size, limits);
    if (size <= start.size()) return Header::read(inflated, 0, size, limits);
  }
}

TensorInfo describe(const Member& member, const Header& header) {
  TensorInfo info;
  info.name = tensor_name(member);
  info.kind = Kind(header.fortran_order ? Kind::strided : Kind::dense).name();
  try {
    const DType dtype = npy::Descr::parse(header.descr).dtype;
    info.dtype = dtype.name();
    if (dtype == DType::string) info.kind = Kind(Kind::string).name();
  } catch (const Error&) {
    // It cannot be read, but the others can. A few deflated bytes can spell megabytes of fields.
    constexpr size_t kLongestShown = 200;
    info.dtype = header.descr.substr(0, kLongestShown);
    if (header.descr.size() > kLongestShown) info.dtype += "...";
  }
  info.shape = header.shape;
  info.raw_size = member.size - header.size;
  info.stored_size = member.deflated ? member.stored_size : info.raw_size;
  if (member.deflated) info.filters = {"deflate"};
  return info;
}

}  // namespace

void write(const Message& message, const EncodeOptions& options, Output& out) {
  kRefuse.options({.base = options.base});
  kRefuse.payload(message);
  kRefuse.metadata(message);
  // Every refusal comes before the first byte, which a pipe cannot take back.
  std::vector<npy::ArrayWriter> arrays;
  arrays.reserve(message.size());
  for (const Message::Entry entry : message) {
    naming("tensor", entry.name, [&] {
      check_name(entry.name);
      kRefuse.attributes(entry.tensor);
      arrays.emplace_back(entry.tensor);
    });
  }
  zip::Writer archive(out, options.compress);
  for (size_t index = 0; index < arrays.size(); ++index) {
    archive.add(std::string(message[index].name).append(kSuffix), arrays[index].size(),
                [&](Output& to) { arrays[index].write(to); });
  }
  archive.finish();
}

BufferChain encode(const Message& message, const EncodeOptions& options) {
  Output out;
  write(message, options, out);
  return out.take();
}

Message decode(const BufferChain& bytes, const DecodeOptions& options) {
  ChainReader input(bytes);
  Delivery delivery(options);
  std::vector<Member> members = array_members(input, options.limits);
  std::erase_if(members, [&](const Member& each) { return !delivery.wants(tensor_name(each)); });
  delivery.expect(members.size());

  struct Work {
    ChainReader input;  // At the member, so that no thread has to search the slices for it.
    Buffer inflated;
  };
  std::vector<Work> work(members.size());
  uint64_t total = 0;
  for (size_t index = 0; index < members.size(); ++index) {
    const Member& member = members[index];
    input.piece(member.offset);
    work[index].input = input;
    total += member.size;
    if (!member.deflated) continue;
    naming("tensor", tensor_name(member),
           [&] { work[index].inflated = delivery.allocate(tensor_name(member), member.size); });
  }
  parallel_for(
      members.size(),
      [&](size_t index) {
        naming("tensor", tensor_name(members[index]),
               [&] { unpack(work[index].input, members[index], work[index].inflated); });
      },
      total >= kParallelBytes);

  Message message;
  message.reserve(members.size());
  for (size_t index = 0; index < members.size(); ++index) {
    const Member& member = members[index];
    const Buffer inflated = std::move(work[index].inflated);
    ChainReader source = member.deflated ? ChainReader(inflated) : work[index].input;
    naming("tensor", tensor_name(member), [&] {
      delivery.add(message, tensor_name(member),
                   read_array(source, member.deflated ? 0 : member.offset, member, delivery));
    });
  }
  delivery.finish(message);
  return message;
}

Listing list(const BufferChain& bytes, const Limits& limits) {
  ChainReader input(bytes);
  Listing listing;
  listing.has_checksums = true;
  for (const Member& member : array_members(input, limits)) {
    naming("tensor", tensor_name(member), [&] {
      listing.tensors.push_back(describe(member, read_header(input, member, limits)));
    });
  }
  return listing;
}

}  // namespace tensorwire::npz
