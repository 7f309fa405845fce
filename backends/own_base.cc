#include "backends/own_base.h"

#include <set>
#include <vector>

#include "core/fail.h"

namespace tensorwire {
namespace {

// Goes by trying, since a base in memory shows nothing of the file that it came from. The tensors
// that `old` lacks do not count.
bool is_base_of(const Format& format, const BufferChain& old, const BufferChain& delta,
                const Registry& registry) {
  constexpr uint64_t kBatchBytes = uint64_t{32} << 20;
  std::vector<TensorInfo> tensors = list(format, delta, registry).tensors;
  std::erase_if(tensors,
                [](const TensorInfo& info) { return !info.needs_base || info.shares_with; });
  bool needed = false;
  for (size_t next = 0; next < tensors.size();) {
    std::set<std::string_view> batch;
    for (uint64_t bytes = 0; next < tensors.size() && bytes < kBatchBytes; ++next) {
      batch.insert(tensors[next].name);
      bytes += tensors[next].raw_size;
    }
    const Message base =
        decode(format, old, registry,
               {.only = [&](std::string_view name) { return batch.contains(name); }});
    decode(format, delta, registry,
           {.base = &base, .only = [&](std::string_view name) { return base.contains(name); }});
    needed |= !base.empty();
  }
  return needed;
}

}  // namespace

void refuse_replacing_base(const Format& format, const NewFile& delta, const std::string& path,
                           const Registry& registry) {
  try {
    if (delta.is_direct() || !is_base_of(format, map_file(path, 0), delta.map(), registry)) return;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    return;  // There is no such file, or it holds something else, such as an earlier delta.
  }
  fail(ErrorCode::invalid_argument,
       "a delta cannot replace its own base, which {} holds; if the base is kept elsewhere, "
       "remove that file first",
       quote(path));
}

}  // namespace tensorwire
