// Writes the samples that a folder lacks: a released file never changes. Usage: frozen_write FOLDER
#include <filesystem>

#include "core/file.h"
#include "tests/frozen/samples.h"

namespace tensorwire::frozen {
namespace {

Tensor as_tensor(const Buffer& bytes) {
  return Tensor::dense(bytes, DType::uint8, {static_cast<int64_t>(bytes.size())});
}

Buffer in_frames(const Message& message, const Registry& registry, const std::string& scratch) {
  wire::FileWriter writer(scratch, registry);
  for (const auto& [name, tensor] : message) writer.add(name, tensor);
  writer.set_payload(message.payload());
  writer.metadata() = message.metadata();
  writer.finish();
  Buffer bytes = map_file(scratch, 0);
  std::filesystem::remove(scratch);
  return bytes;
}

void write_all(const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder);
  for (const Sample& sample : samples()) {
    for (const Format& format : native_formats()) {
      const std::filesystem::path path = folder / file_name(sample, format);
      if (exists(path)) continue;
      save(format, path, sample.message, registry_for(sample),
           {.checksum = sample.checksum, .base = sample.base ? &*sample.base : nullptr});
    }
  }
  if (exists(folder / kPacked)) return;
  const Sample sample = large();
  const Registry registry = registry_for(sample);
  Message packed;
  for (const char* name : kPackedFormats) {
    const BufferChain bytes =
        encode(format_named(name), sample.message, registry, {.checksum = true});
    packed.add(name, as_tensor(bytes.flatten()));
  }
  packed.add(kFramed, as_tensor(in_frames(sample.message, registry, folder / kFramed)));
  save(folder / kPacked, packed, Registry::standard(), {.compress = true});
}

}  // namespace
}  // namespace tensorwire::frozen

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  tensorwire::frozen::write_all(argv[1]);
  return 0;
}
