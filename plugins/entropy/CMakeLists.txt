# What the float and delta filters share. Each links its own copy.
add_library(tensorwire_entropy STATIC
  bitmap.cc
  bytes.cc
  huffman.cc
  mark_kernels.cc
  plane_kernels.cc
  tree_kernels.cc
  values.cc
)
set_target_properties(tensorwire_entropy PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(tensorwire_entropy PUBLIC tensorwire::sdk tensorwire_simd)
