cmake_minimum_required(VERSION 3.25)
project(tensorwire VERSION 1.0.0 LANGUAGES C CXX
        DESCRIPTION "Exact, fast tensor serialization with codec plugins")

option(TENSORWIRE_BUILD_TESTS "Build the tests" OFF)
option(TENSORWIRE_BUILD_BENCH "Build the benchmarks" OFF)
option(TENSORWIRE_BUILD_PYTHON "Build the Python module, which needs nanobind and NumPy" OFF)
option(TENSORWIRE_INSTALL "Build and install everything, not only what a parent project links"
       ${PROJECT_IS_TOP_LEVEL})
option(TENSORWIRE_WITH_PROTOBUF "Build tensorwire::protobuf if protobuf is found" ON)
option(TENSORWIRE_WERROR "Treat compiler warnings as errors" OFF)
set(TENSORWIRE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()

# CMake skips the install rules of a folder that is excluded.
if(NOT PROJECT_IS_TOP_LEVEL AND NOT TENSORWIRE_INSTALL)
  set_directory_properties(PROPERTIES EXCLUDE_FROM_ALL TRUE)
endif()

include(cmake/Dependencies.cmake)
include(cmake/Conventions.cmake)

# The core, the registry and the backends make one library.
add_library(tensorwire SHARED)
add_library(tensorwire::tensorwire ALIAS tensorwire)
tensorwire_ship_library(tensorwire tensorwire)

add_subdirectory(core)
add_subdirectory(plugins)
add_subdirectory(codecs)
add_subdirectory(registry)
add_subdirectory(backends)
add_subdirectory(transport)
add_subdirectory(cli)

if(TENSORWIRE_BUILD_PYTHON)
  add_subdirectory(python)
endif()

if(TENSORWIRE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(docs/examples)
endif()

if(TENSORWIRE_BUILD_BENCH)
  add_subdirectory(bench)
endif()

include(cmake/Package.cmake)
