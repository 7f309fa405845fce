/* The tensorwire plugin ABI, in plain C99.
 *
 * Codecs describe, filters compute, and the host moves the bytes.
 *
 * Growth     Every struct starts with its size: set `struct_size` to sizeof the struct, and zero
 *            the fields that you do not use. A struct grows only past its old size, never into its
 *            padding. Neither side touches a field beyond the size that the other gave, and such a
 *            field counts as zero. Each addition raises TW_ABI_VERSION.
 * Ownership  What the host passes in lives until the call returns, except `tw_host` and dtypes,
 *            which live as long as the process. What the entry point returns must be static. A
 *            plugin is never unloaded.
 * Threads    One instance is called from many threads at once, and may be called in a forked child.
 *            A `tw_output` serves one thread at a time.
 * Errors     Return a status and describe the cause in `tw_error`. A status that the host does not
 *            know counts as TW_FAILED. Nothing may unwind into the host.
 */
#ifndef TENSORWIRE_PLUGIN_H
#define TENSORWIRE_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define TW_ABI_VERSION 1
#define TW_MAX_RANK 64

typedef int32_t tw_status;
enum {
  TW_OK = 0,
  TW_SKIP = 1,             /* A filter leaves this block as it is. Not an error. */
  TW_INVALID_ARGUMENT = 2, /* A bad option, or a malformed tensor. */
  TW_UNSUPPORTED = 3,      /* A well-formed tensor that this codec cannot hold. */
  TW_BAD_DATA = 4,         /* Bytes that no encoder wrote. */
  TW_WRONG_BASE = 5,       /* The block was encoded against another base. */
  TW_OUT_OF_MEMORY = 6,
  TW_FAILED = 7
};

/* The host's buffer for a NUL-terminated message in UTF-8. Write into it; change no field. */
typedef struct tw_error {
  uint32_t struct_size;
  uint32_t capacity;
  char* text;
} tw_error;

/* An element type. The host keeps one object per name, so compare its dtypes by address. */
typedef struct tw_dtype {
  uint32_t struct_size;
  uint32_t width;     /* Bytes, 1 to 65,535; 0 for "string" alone. */
  uint32_t alignment; /* A power of two up to 64 that divides the width. */
  uint32_t host_mark; /* 0 in a plugin's own declaration, which no array may use. */
  const char* name;
} tw_dtype;

enum {
  TW_ARRAY_ROW_MAJOR = 1 /* The elements lie in order with no gaps. */
};

/* Elements in memory. A plugin that returns an array fills the fields up to `strides`. */
typedef struct tw_array {
  uint32_t struct_size;
  uint32_t rank;
  const tw_dtype* dtype;
  const void* data; /* Element (0, 0, ...), aligned for the dtype; may be NULL if there is none. */
  const int64_t* shape;
  const int64_t* strides; /* In elements, of any sign. A plugin may pass NULL for row-major. */
  int64_t count;          /* The product of the shape. */
  const char* name;       /* Of an attribute; otherwise NULL. */
  uint32_t flags;
  int16_t device_type; /* As in DLPack. Plugins are shown host memory (1) alone. */
  int16_t device_id;
} tw_array;

/* A kind, a dtype, a shape, and the arrays that the kind defines. Attributes, such as LoD and
 * quantization parameters, are named vectors that the host carries for every codec. */
typedef struct tw_tensor {
  uint32_t struct_size;
  uint32_t rank;
  const char* kind;
  const tw_dtype* dtype;
  const int64_t* shape;
  const tw_array* arrays; /* The arrays, then the attributes. Index with tw_tensor_array. */
  uint32_t array_stride;  /* Bytes from one to the next. */
  uint32_t array_count;
  uint32_t attribute_count;
} tw_tensor;

static inline const tw_array* tw_tensor_array(const tw_tensor* tensor, uint32_t index) {
  return (const tw_array*)((const char*)tensor->arrays + ((size_t)index * tensor->array_stride));
}

/* What `encode` produced, as `decode` receives it. All of it is untrusted, except that the shape
 * has no negative length and that each array is an aligned vector of `count` readable elements. */
typedef struct tw_encoded {
  uint32_t struct_size;
  uint32_t version;        /* Of the codec that wrote it. */
  const tw_tensor* tensor; /* The original's kind, dtype and shape, with the encoded arrays. */
  const int64_t* parameters;
  uint32_t parameter_count;
} tw_encoded;

/* Where a codec puts its result. When one of these calls fails, return any error: the host reports
 * its own cause. */
typedef struct tw_output tw_output;
struct tw_output {
  uint32_t struct_size;
  /* Adds an array that lies inside one of the input's, or inside memory from this struct. The
   * description is copied; the elements are not. */
  tw_status (*add_array)(tw_output* self, const tw_array* array);
  /* Adds numbers that `decode` will receive. For `encode` alone. */
  tw_status (*add_parameters)(tw_output* self, const int64_t* values, uint32_t count);
  /* Zeroed memory that the host owns, aligned for the standard dtypes and the tensor's; NULL on
   * failure. */
  void* (*allocate)(tw_output* self, uint64_t size);
  /* The elements of `array` in row-major order, copied only if need be; NULL on failure. It must
   * come from tw_tensor_array: a copy of the struct will not do. */
  const void* (*row_major)(tw_output* self, const tw_array* array);
};

typedef struct tw_host {
  uint32_t struct_size;
  uint32_t abi_version;
  /* A standard dtype, or one that a loaded plugin declared; NULL if there is none. */
  const tw_dtype* (*find_dtype)(const char* name);
} tw_host;

/* Options of a rule in the registry file, as text. Names are among those the plugin declared. */
typedef struct tw_options {
  uint32_t struct_size;
  uint32_t count;
  const char* const* names;
  const char* const* values;
} tw_options;

/* For each finite value, |decoded - original| <= absolute + relative * |original|. */
typedef struct tw_error_bound {
  uint32_t struct_size;
  double absolute;
  double relative;
} tw_error_bound;

/* The type and shape of a sample tensor, whose arrays go to a tw_output. */
typedef struct tw_sample {
  uint32_t struct_size;
  uint32_t rank;
  const char* kind;
  const tw_dtype* dtype;
  int64_t shape[TW_MAX_RANK];
} tw_sample;

enum {
  /* May change values; needs `error_bound`, and runs only where a rule names it. */
  TW_CODEC_LOSSY = 1,
  /* Row-major input is referred to, never copied, in both directions. */
  TW_CODEC_ZERO_COPY = 2,
  /* A dense or strided tensor encodes to no parameters and one array of its dtype, which holds its
   * values unchanged and in row-major order. The host may then do so itself, in either direction,
   * without calling the codec. */
  TW_CODEC_VERBATIM = 4
};

/* Turns a tensor into a few parameters and arrays, and back. Lists end with NULL. */
typedef struct tw_codec {
  uint32_t struct_size;
  uint32_t flags;
  const char* name;           /* With your prefix, as in "acme.rle". */
  uint16_t version;           /* The encoding that it writes; 1 or more. */
  uint16_t oldest_version;    /* The oldest that it reads; 0 for `version` alone. */
  const char* const* kinds;   /* A name that the host does not know defines a new kind. */
  const char* const* dtypes;  /* NULL for every dtype of fixed width. */
  const char* const* options; /* NULL for none. */
  /* Both optional. `create` must work with no options: that instance does the decoding. `destroy`
   * follows only a `create` that succeeded, on any thread. */
  tw_status (*create)(const tw_host* host, const tw_options* options, void** self, tw_error* error);
  void (*destroy)(void* self);
  tw_status (*encode)(const void* self, const tw_tensor* tensor, tw_output* out, tw_error* error);
  /* Adds the arrays of the original's kind. The host validates the standard kinds; a codec
   * validates a kind of its own. */
  tw_status (*decode)(const void* self, const tw_encoded* encoded, tw_output* out, tw_error* error);
  void (*error_bound)(const void* self, tw_error_bound* bound);
  /* For the conformance suite, and required with a new kind: makes a valid tensor that depends on
   * `seed` alone. */
  tw_status (*sample)(const void* self, uint64_t seed, tw_sample* sample, tw_output* out,
                      tw_error* error);
} tw_codec;

/* One block of at most 1 MiB. Output overlaps neither input nor base, and none need be aligned. */
typedef struct tw_block {
  uint32_t struct_size;
  uint32_t version;      /* Of the filter that writes or wrote it. */
  const tw_dtype* dtype; /* Of the unfiltered side; uint8 once an earlier filter has changed it. */
  const void* input;
  uint64_t input_size;
  void* output;
  uint64_t output_capacity; /* When encoding, at least input_size + input_size / 64 + 1024. */
  const void*
      base; /* The same block of the base message, as long as the unfiltered side; or NULL. */
  uint64_t base_size;
} tw_block;

enum {
  /* Keeps the size, and only prepares the block for a later filter. Any other filter's output is
   * dropped unless it is smaller than its input. */
  TW_FILTER_REARRANGES = 1,
  /* Wants `base`. It gets one only if no earlier filter has changed the block. */
  TW_FILTER_USES_BASE = 2,
  /* Was checked to set every byte that it counts in `written`, as all filters must. Without this
   * claim the host zeroes the output before each call, so that recycled memory cannot leak. */
  TW_FILTER_FILLS_OUTPUT = 4
};

/* Turns a block of bytes into fewer bytes, and back, exactly. Fields are as in tw_codec. */
typedef struct tw_filter {
  uint32_t struct_size;
  uint32_t flags;
  const char* name;
  uint16_t version;
  uint16_t oldest_version;
  const char* const* options;
  tw_status (*create)(const tw_host* host, const tw_options* options, void** self, tw_error* error);
  void (*destroy)(void* self);
  /* May return TW_SKIP. */
  tw_status (*encode)(const void* self, const tw_block* block, uint64_t* written, tw_error* error);
  /* The input is untrusted. */
  tw_status (*decode)(const void* self, const tw_block* block, uint64_t* written, tw_error* error);
  /* Optional, as a pair, for a filter that uses a base. They let the host update the base in place
   * without copying it. `check` has no output: it fails unless `decode` would give as many bytes as
   * the base has. `patch` follows only a `check` that passed, and its output is the base itself:
   * it writes what differs, and must not fail. */
  tw_status (*check)(const void* self, const tw_block* block, tw_error* error);
  tw_status (*patch)(const void* self, const tw_block* block, tw_error* error);
} tw_filter;

/* What a library offers. Each list ends with NULL, or is NULL. */
typedef struct tw_plugin {
  uint32_t struct_size;
  /* The version that the plugin relies on; an older host refuses it. One that can do without later
   * additions may give the host's version, and the host then ignores their fields and flags. */
  uint32_t abi_version;
  const tw_codec* const* codecs;
  const tw_filter* const* filters;
  const tw_dtype* const* dtypes;
} tw_plugin;

/* The entry point, which may be called many times, on any thread. Returns NULL if it cannot work
 * with this host. */
typedef const tw_plugin* (*tw_plugin_entry)(uint32_t host_abi_version);

/* A plugin that is linked statically defines TW_PLUGIN_ENTRY to a name of its own. */
#ifndef TW_PLUGIN_ENTRY
#define TW_PLUGIN_ENTRY tensorwire_plugin
#endif
__attribute__((visibility("default"))) const tw_plugin* TW_PLUGIN_ENTRY(uint32_t host_abi_version);

#ifdef __cplusplus
}
#endif

#endif /* TENSORWIRE_PLUGIN_H */
