// Compiles only while every field and constant of ABI version 1 is where and what it was.
#include <tensorwire/plugin.h>

#include <cstddef>
#include <type_traits>

constexpr int kMaxRank = TW_MAX_RANK;

#undef TENSORWIRE_PLUGIN_H
#undef TW_ABI_VERSION
#undef TW_MAX_RANK
#undef TW_PLUGIN_ENTRY
#define TW_PLUGIN_ENTRY frozen_entry
#define tw_tensor_array frozen_tensor_array  // C functions share one namespace.
namespace v1 {
struct tw_output;  // Or the header would mean the outer one.
#include "tests/plugins/frozen_v1/tensorwire/plugin.h"
}  // namespace v1

#define SAME_FIELD(type, field)                                       \
  static_assert(offsetof(type, field) == offsetof(v1::type, field) && \
                sizeof(decltype(type::field)) == sizeof(decltype(v1::type::field)))
#define SAME_START(type)         \
  SAME_FIELD(type, struct_size); \
  static_assert(sizeof(type) >= sizeof(v1::type) && alignof(type) == alignof(v1::type))
#define SAME_VALUE(name) static_assert(int{name} == int{v1::name})

// NOLINTBEGIN(misc-redundant-expression, bugprone-sizeof-expression): both sides must be alike.
static_assert(kMaxRank == TW_MAX_RANK);
static_assert(std::is_same_v<tw_status, v1::tw_status>);

SAME_START(tw_error);
SAME_FIELD(tw_error, capacity);
SAME_FIELD(tw_error, text);

SAME_START(tw_dtype);
SAME_FIELD(tw_dtype, width);
SAME_FIELD(tw_dtype, alignment);
SAME_FIELD(tw_dtype, host_mark);
SAME_FIELD(tw_dtype, name);

SAME_START(tw_array);
SAME_FIELD(tw_array, rank);
SAME_FIELD(tw_array, dtype);
SAME_FIELD(tw_array, data);
SAME_FIELD(tw_array, shape);
SAME_FIELD(tw_array, strides);
SAME_FIELD(tw_array, count);
SAME_FIELD(tw_array, name);
SAME_FIELD(tw_array, flags);
SAME_FIELD(tw_array, device_type);
SAME_FIELD(tw_array, device_id);

SAME_START(tw_tensor);
SAME_FIELD(tw_tensor, rank);
SAME_FIELD(tw_tensor, kind);
SAME_FIELD(tw_tensor, dtype);
SAME_FIELD(tw_tensor, shape);
SAME_FIELD(tw_tensor, arrays);
SAME_FIELD(tw_tensor, array_stride);
SAME_FIELD(tw_tensor, array_count);
SAME_FIELD(tw_tensor, attribute_count);

SAME_START(tw_encoded);
SAME_FIELD(tw_encoded, version);
SAME_FIELD(tw_encoded, tensor);
SAME_FIELD(tw_encoded, parameters);
SAME_FIELD(tw_encoded, parameter_count);

SAME_START(tw_output);
SAME_FIELD(tw_output, add_array);
SAME_FIELD(tw_output, add_parameters);
SAME_FIELD(tw_output, allocate);
SAME_FIELD(tw_output, row_major);

SAME_START(tw_host);
SAME_FIELD(tw_host, abi_version);
SAME_FIELD(tw_host, find_dtype);

SAME_START(tw_options);
SAME_FIELD(tw_options, count);
SAME_FIELD(tw_options, names);
SAME_FIELD(tw_options, values);

SAME_START(tw_error_bound);
SAME_FIELD(tw_error_bound, absolute);
SAME_FIELD(tw_error_bound, relative);

SAME_START(tw_sample);
SAME_FIELD(tw_sample, rank);
SAME_FIELD(tw_sample, kind);
SAME_FIELD(tw_sample, dtype);
SAME_FIELD(tw_sample, shape);

SAME_START(tw_codec);
SAME_FIELD(tw_codec, flags);
SAME_FIELD(tw_codec, name);
SAME_FIELD(tw_codec, version);
SAME_FIELD(tw_codec, oldest_version);
SAME_FIELD(tw_codec, kinds);
SAME_FIELD(tw_codec, dtypes);
SAME_FIELD(tw_codec, options);
SAME_FIELD(tw_codec, create);
SAME_FIELD(tw_codec, destroy);
SAME_FIELD(tw_codec, encode);
SAME_FIELD(tw_codec, decode);
SAME_FIELD(tw_codec, error_bound);
SAME_FIELD(tw_codec, sample);

SAME_START(tw_block);
SAME_FIELD(tw_block, version);
SAME_FIELD(tw_block, dtype);
SAME_FIELD(tw_block, input);
SAME_FIELD(tw_block, input_size);
SAME_FIELD(tw_block, output);
SAME_FIELD(tw_block, output_capacity);
SAME_FIELD(tw_block, base);
SAME_FIELD(tw_block, base_size);

SAME_START(tw_filter);
SAME_FIELD(tw_filter, flags);
SAME_FIELD(tw_filter, name);
SAME_FIELD(tw_filter, version);
SAME_FIELD(tw_filter, oldest_version);
SAME_FIELD(tw_filter, options);
SAME_FIELD(tw_filter, create);
SAME_FIELD(tw_filter, destroy);
SAME_FIELD(tw_filter, encode);
SAME_FIELD(tw_filter, decode);
SAME_FIELD(tw_filter, check);
SAME_FIELD(tw_filter, patch);

SAME_START(tw_plugin);
SAME_FIELD(tw_plugin, abi_version);
SAME_FIELD(tw_plugin, codecs);
SAME_FIELD(tw_plugin, filters);
SAME_FIELD(tw_plugin, dtypes);

SAME_VALUE(TW_OK);
SAME_VALUE(TW_SKIP);
SAME_VALUE(TW_INVALID_ARGUMENT);
SAME_VALUE(TW_UNSUPPORTED);
SAME_VALUE(TW_BAD_DATA);
SAME_VALUE(TW_WRONG_BASE);
SAME_VALUE(TW_OUT_OF_MEMORY);
SAME_VALUE(TW_FAILED);
SAME_VALUE(TW_ARRAY_ROW_MAJOR);
SAME_VALUE(TW_CODEC_LOSSY);
SAME_VALUE(TW_CODEC_ZERO_COPY);
SAME_VALUE(TW_CODEC_VERBATIM);
SAME_VALUE(TW_FILTER_REARRANGES);
SAME_VALUE(TW_FILTER_USES_BASE);
SAME_VALUE(TW_FILTER_FILLS_OUTPUT);
// NOLINTEND(misc-redundant-expression, bugprone-sizeof-expression)
