// What the frozen files hold. It is built by integer arithmetic alone, so that every compiler and
// library gives the same bits. Once a sample's files are released, it never changes.
#pragma once

#include <tensorwire/tensorwire.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

namespace tensorwire::frozen {

struct Sample {
  std::string name;
  Message message;
  std::vector<Rule> rules = {};
  bool checksum = true;
  std::optional<Message> base = {};
};

/// Every kind, with views, attributes, sharing, a payload and metadata, in about 2 KB.
Message kinds();

/// Each is kept in every native format.
std::vector<Sample> samples();

/// Plain and filtered tensors of several blocks. It takes megabytes, so the file `kPacked` keeps
/// its encodings compressed: a uint8 tensor for each of `kPackedFormats`, and `kFramed` from
/// `FileWriter`.
Sample large();
inline constexpr const char* kPacked = "packed.tw";
/// The native formats of 1.0. A later one cannot join them, since the file never changes.
inline constexpr std::array kPackedFormats = {"wire", "protobuf", "iobuf"};
inline constexpr const char* kFramed = "framed";

Registry registry_for(const Sample& sample);
std::vector<Format> native_formats();
std::string file_name(const Sample& sample, const Format& format);

}  // namespace tensorwire::frozen
