# The libraries that several folders link. None is global, so a parent project sees none of them.
include(${CMAKE_CURRENT_LIST_DIR}/TensorwireFind.cmake)

find_package(fmt REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(hwy REQUIRED IMPORTED_TARGET libhwy)
pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(lz4 REQUIRED IMPORTED_TARGET liblz4)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

if(TENSORWIRE_WITH_PROTOBUF)
  tensorwire_find_protobuf()
endif()
