find_package(Threads REQUIRED)

# The tests draw from the same generator as the suite.
add_library(tensorwire_random_tensors STATIC random_tensors.cc)
set_target_properties(tensorwire_random_tensors PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(tensorwire_random_tensors PUBLIC tensorwire tensorwire_internals)

add_library(tensorwire_conformance SHARED
  backend_checks.cc
  backends.cc
  codec_checks.cc
  filter_checks.cc
  isolation.cc
  placement.cc
  report.cc
  samples.cc
  subjects.cc
  suite.cc
  trial.cc
)
tensorwire_ship_component(conformance tensorwire-conformance.cmake)
target_link_libraries(tensorwire_conformance
  PUBLIC tensorwire
  PRIVATE $<BUILD_INTERFACE:tensorwire_random_tensors> Threads::Threads ${CMAKE_DL_LIBS})
# Its time goes to the plugins and the library, so more optimising would only slow the build.
target_compile_options(tensorwire_conformance PRIVATE $<$<CONFIG:Release>:-O1>)
