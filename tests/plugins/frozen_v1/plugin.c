/* A plugin of ABI version 1, which every later host must load and run. Neither this file nor the
 * header beside it may change. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorwire/plugin.h>

static tw_status refuse(tw_status status, const char* reason, tw_error* error) {
  snprintf(error->text, error->capacity, "%s", reason);
  return status;
}

/* Both have one option, a number from 1 to 255. */
typedef struct instance {
  const tw_dtype* uint8;
  long number;
} instance;

static tw_status create(const tw_host* host, const tw_options* options, void** self,
                        tw_error* error) {
  long number = 255;
  if (options->count != 0) {
    char* end = NULL;
    number = strtol(options->values[0], &end, 10);
    if (*end != '\0' || number < 1 || number > 255) {
      snprintf(error->text, error->capacity, "%s must be from 1 to 255", options->names[0]);
      return TW_INVALID_ARGUMENT;
    }
  }
  instance* made = malloc(sizeof *made);
  if (made == NULL) return TW_OUT_OF_MEMORY;
  made->uint8 = host->find_dtype("uint8");
  made->number = number;
  *self = made;
  return TW_OK;
}

static tw_status add(tw_output* out, const tw_dtype* dtype, const void* data, uint32_t rank,
                     const int64_t* shape) {
  const tw_array array = {
      .struct_size = sizeof(tw_array), .rank = rank, .dtype = dtype, .data = data, .shape = shape};
  return out->add_array(out, &array);
}

/* The codec: an array of the low bytes and one of the high bytes, XORed with a parameter. */

static tw_status encode_halves(const void* self, const tw_tensor* tensor, tw_output* out,
                               tw_error* error) {
  const instance* own = self;
  const tw_array* array = tw_tensor_array(tensor, 0);
  const uint8_t* values = out->row_major(out, array);
  const int64_t key = own->number;
  if (values == NULL) return refuse(TW_FAILED, "there are no values", error);
  for (int64_t half = 0; half < 2; ++half) {
    uint8_t* bytes = out->allocate(out, (uint64_t)array->count);
    if (bytes == NULL) return TW_FAILED;
    for (int64_t at = 0; at < array->count; ++at) {
      bytes[at] = (uint8_t)(values[(2 * at) + half] ^ key);
    }
    if (add(out, own->uint8, bytes, 1, &array->count) != TW_OK) return TW_FAILED;
  }
  return out->add_parameters(out, &key, 1);
}

/* -1 if it overflows. */
static int64_t count_of(const tw_tensor* tensor) {
  int64_t count = 1;
  for (uint32_t axis = 0; axis < tensor->rank; ++axis) {
    if (__builtin_mul_overflow(count, tensor->shape[axis], &count)) return -1;
  }
  return count;
}

static tw_status decode_halves(const void* self, const tw_encoded* encoded, tw_output* out,
                               tw_error* error) {
  const instance* own = self;
  const tw_tensor* tensor = encoded->tensor;
  const int64_t count = count_of(tensor);
  if (tensor->array_count != 2 || encoded->parameter_count != 1) {
    return refuse(TW_BAD_DATA, "it needs two halves and a key", error);
  }
  for (uint32_t half = 0; half < 2; ++half) {
    const tw_array* array = tw_tensor_array(tensor, half);
    if (array->dtype != own->uint8 || array->count != count) {
      return refuse(TW_BAD_DATA, "a half does not fill the shape", error);
    }
  }
  uint8_t* values = out->allocate(out, 2 * (uint64_t)count);
  if (values == NULL) return TW_FAILED;
  for (uint32_t half = 0; half < 2; ++half) {
    const uint8_t* bytes = tw_tensor_array(tensor, half)->data;
    for (int64_t at = 0; at < count; ++at) {
      values[(2 * at) + half] = (uint8_t)(bytes[at] ^ encoded->parameters[0]);
    }
  }
  return add(out, tensor->dtype, values, tensor->rank, tensor->shape);
}

/* The filter: pairs of a length and a byte. */

static tw_status encode_runs(const void* self, const tw_block* block, uint64_t* written,
                             tw_error* error) {
  const uint64_t longest = (uint64_t)((const instance*)self)->number;
  const uint8_t* from = block->input;
  uint8_t* to = block->output;
  (void)error;
  *written = 0;
  for (uint64_t at = 0, length = 0; at < block->input_size; at += length) {
    if (*written + 2 >= block->input_size) return TW_SKIP;
    length = 1;
    while (length < longest && at + length < block->input_size && from[at + length] == from[at]) {
      ++length;
    }
    to[(*written)++] = (uint8_t)length;
    to[(*written)++] = from[at];
  }
  return TW_OK;
}

static tw_status decode_runs(const void* self, const tw_block* block, uint64_t* written,
                             tw_error* error) {
  const uint8_t* from = block->input;
  (void)self;
  if (block->input_size % 2 != 0) return refuse(TW_BAD_DATA, "a run is cut", error);
  *written = 0;
  for (uint64_t at = 0; at < block->input_size; at += 2) {
    if (from[at] > block->output_capacity - *written) {
      return refuse(TW_BAD_DATA, "a run is too long", error);
    }
    memset((uint8_t*)block->output + *written, from[at + 1], from[at]);
    *written += from[at];
  }
  return TW_OK;
}

static const tw_codec kHalves = {.struct_size = sizeof(tw_codec),
                                 .name = "frozen.halves",
                                 .version = 1,
                                 .kinds = (const char* const[]){"dense", "strided", NULL},
                                 .dtypes = (const char* const[]){"int16", "uint16", NULL},
                                 .options = (const char* const[]){"key", NULL},
                                 .create = create,
                                 .destroy = free,
                                 .encode = encode_halves,
                                 .decode = decode_halves};

static const tw_filter kRuns = {.struct_size = sizeof(tw_filter),
                                .name = "frozen.runs",
                                .version = 1,
                                .options = (const char* const[]){"longest", NULL},
                                .create = create,
                                .destroy = free,
                                .encode = encode_runs,
                                .decode = decode_runs};

static const tw_plugin kPlugin = {.struct_size = sizeof(tw_plugin),
                                  .abi_version = TW_ABI_VERSION,
                                  .codecs = (const tw_codec* const[]){&kHalves, NULL},
                                  .filters = (const tw_filter* const[]){&kRuns, NULL}};

const tw_plugin* tensorwire_plugin(uint32_t host_abi_version) {
  (void)host_abi_version;
  return &kPlugin;
}
