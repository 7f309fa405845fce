// The opcodes, globals and storage classes that occur in a message's pickle.
#pragma once

#include <tensorwire/dtype.h>

#include <array>
#include <cstdint>
#include <string_view>

namespace tensorwire::torch_rpc {

enum class Opcode : uint8_t {
  mark = '(',
  empty_tuple = ')',
  stop = '.',
  real = 'G',
  int32 = 'J',
  uint8 = 'K',
  uint16 = 'M',
  none = 'N',
  persistent_id = 'Q',
  reduce = 'R',
  text = 'X',
  empty_list = ']',
  append = 'a',
  global = 'c',
  dict = 'd',
  appends = 'e',
  get = 'h',
  long_get = 'j',
  list = 'l',
  put = 'q',
  long_put = 'r',
  tuple = 't',
  set_items = 'u',
  empty_dict = '}',
  protocol = 0x80,
  tuple1 = 0x85,
  tuple2 = 0x86,
  tuple3 = 0x87,
  true_value = 0x88,
  false_value = 0x89,
  long1 = 0x8a,
};

inline constexpr uint8_t kProtocol = 2;

enum class Global : uint8_t {
  tensor_list,
  rebuild_tensor,
  ordered_dict,
  rebuild_quantized,
  rebuild_sparse,
  type_tag,
  per_tensor,
  per_channel,
  per_channel_float,
};

/// Each as it is pickled: the module, a line feed, the name.
inline constexpr std::array<std::string_view, 9> kGlobals = {
    "torch.jit._pickle\nbuild_tensorlist",
    "torch._utils\n_rebuild_tensor_v2",
    "collections\nOrderedDict",
    "torch._utils\n_rebuild_qtensor",
    "torch._utils\n_rebuild_sparse_tensor",
    "torch.jit._pickle\nrestore_type_tag",
    "torch\nper_tensor_affine",
    "torch\nper_channel_affine",
    "torch\nper_channel_affine_float_qparams",
};

/// By `DType::Id`; empty where torch has no such dtype. Its `Int4` and `UInt4` are placeholders
/// with no stated layout, so they are not ours.
inline constexpr auto kStorageClasses = [] {
  std::array<std::string_view, DType::custom + 1> classes;
  classes.fill("");
  classes[DType::boolean] = "torch\nBoolStorage";
  classes[DType::int8] = "torch\nCharStorage";
  classes[DType::int16] = "torch\nShortStorage";
  classes[DType::int32] = "torch\nIntStorage";
  classes[DType::int64] = "torch\nLongStorage";
  classes[DType::uint8] = "torch\nByteStorage";
  classes[DType::uint16] = "torch\nUInt16Storage";
  classes[DType::uint32] = "torch\nUInt32Storage";
  classes[DType::uint64] = "torch\nUInt64Storage";
  classes[DType::float16] = "torch\nHalfStorage";
  classes[DType::bfloat16] = "torch\nBFloat16Storage";
  classes[DType::float32] = "torch\nFloatStorage";
  classes[DType::float64] = "torch\nDoubleStorage";
  classes[DType::complex32] = "torch\nComplexHalfStorage";
  classes[DType::complex64] = "torch\nComplexFloatStorage";
  classes[DType::complex128] = "torch\nComplexDoubleStorage";
  classes[DType::qint8] = "torch\nQInt8Storage";
  classes[DType::quint8] = "torch\nQUInt8Storage";
  classes[DType::qint32] = "torch\nQInt32Storage";
  classes[DType::float8_e4m3fn] = "torch\nFloat8_e4m3fnStorage";
  classes[DType::float8_e4m3fnuz] = "torch\nFloat8_e4m3fnuzStorage";
  classes[DType::float8_e5m2] = "torch\nFloat8_e5m2Storage";
  classes[DType::float8_e5m2fnuz] = "torch\nFloat8_e5m2fnuzStorage";
  classes[DType::float8_e8m0fnu] = "torch\nFloat8_e8m0fnuStorage";
  classes[DType::float4_e2m1fn_x2] = "torch\nFloat4_e2m1fn_x2Storage";
  return classes;
}();

/// The values of `c10::Layout` that the pickle can hold.
enum class Layout : uint8_t { coo = 1, csr = 2 };

inline bool can_require_grad(DType dtype) {
  return dtype.category() == DType::Category::floating ||
         dtype.category() == DType::Category::complex || dtype == DType::float4_e2m1fn_x2;
}

}  // namespace tensorwire::torch_rpc
