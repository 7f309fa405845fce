find_package(Boost 1.81 REQUIRED CONFIG)
find_package(Threads REQUIRED)
pkg_check_modules(xxhash REQUIRED libxxhash)

# Highway, with the targets that are worth their compile time and size.
add_library(tensorwire_simd INTERFACE)
target_link_libraries(tensorwire_simd INTERFACE PkgConfig::hwy)
target_include_directories(tensorwire_simd INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(tensorwire_simd INTERFACE
  "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")

target_sources(tensorwire PRIVATE
  attributes.cc
  brick_copy.cc
  buffer.cc
  buffer_chain.cc
  chain_reader.cc
  checksum.cc
  compare.cc
  copy.cc
  copy_kernels.cc
  delivery.cc
  dtype.cc
  envelope/catalog.cc
  envelope/codec_call.cc
  envelope/contents.cc
  envelope/decoder.cc
  envelope/description.cc
  envelope/encoder.cc
  envelope/filtering.cc
  envelope/part_reader.cc
  envelope/part_writer.cc
  envelope/patcher.cc
  envelope/resolver.cc
  envelope/share_table.cc
  error.cc
  file.cc
  hash.cc
  kinds.cc
  layout.cc
  limits.cc
  message.cc
  names.cc
  numbers.cc
  output.cc
  overwrite.cc
  pool.cc
  record.cc
  regions.cc
  scan_kernels.cc
  strided_copy.cc
  tensor.cc
  threads.cc
  to_dense.cc
  utf8.cc
  validate.cc
  version.cc
  views.cc
)
tensorwire_ship_headers(tensorwire PUBLIC)
target_include_directories(tensorwire SYSTEM PRIVATE ${xxhash_INCLUDE_DIRS})
target_link_libraries(tensorwire PRIVATE
  Boost::headers PkgConfig::isal Threads::Threads $<BUILD_INTERFACE:tensorwire_simd>)
# A small message makes many calls to libc, each a jump shorter without the PLT.
target_compile_options(tensorwire PRIVATE -fno-plt)
# These loop over a tensor's few axes, where vector code only adds set-up.
set_source_files_properties(record.cc envelope/codec_call.cc envelope/contents.cc
  TARGET_DIRECTORY tensorwire PROPERTIES COMPILE_OPTIONS -fno-tree-vectorize)
set_source_files_properties(version.cc TARGET_DIRECTORY tensorwire PROPERTIES
  COMPILE_DEFINITIONS TENSORWIRE_VERSION="${PROJECT_VERSION}")
