# Plugins for the tests alone, which no registry finds by itself.
add_custom_target(tensorwire_test_plugins)
function(tensorwire_add_test_plugin name)
  tensorwire_add_plugin(test_plugin_${name} ${ARGN})
  set_target_properties(test_plugin_${name} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/test_plugins)
  add_dependencies(tensorwire_test_plugins test_plugin_${name})
endfunction()

tensorwire_add_test_plugin(planar ${PROJECT_SOURCE_DIR}/plugins/example/planar.c)
tensorwire_add_test_plugin(broken_codecs broken/codecs.cc)
tensorwire_add_test_plugin(broken_filters broken/filters.cc)
foreach(fault no_entry unresolved newer_abi duplicate crashes hangs)
  tensorwire_add_test_plugin(${fault} broken/unloadable.c)
  string(TOUPPER ${fault} macro)
  target_compile_definitions(test_plugin_${fault} PRIVATE ${macro})
endforeach()

# It sees the frozen header alone, and is built as a stranger would build it.
add_library(test_plugin_frozen_v1 MODULE frozen_v1/plugin.c)
target_include_directories(test_plugin_frozen_v1 PRIVATE frozen_v1)
set_target_properties(test_plugin_frozen_v1 PROPERTIES C_STANDARD 99
  OUTPUT_NAME frozen_v1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/test_plugins)

tensorwire_add_plugin(linked_planar STATIC ${PROJECT_SOURCE_DIR}/plugins/example/planar.c)

tensorwire_add_test(plugins downcast_test.cc filters_test.cc sparse_csr_test.cc
  LIBRARIES PkgConfig::lz4 PkgConfig::zstd)

tensorwire_add_test(conformance conformance_test.cc
  LIBRARIES tensorwire::conformance linked_planar)
add_dependencies(conformance_test tensorwire_test_plugins)
tensorwire_add_test(plugin_abi abi_layout.cc abi_test.cc lying_test.cc
  LIBRARIES tensorwire::conformance ${CMAKE_DL_LIBS})
add_dependencies(plugin_abi_test test_plugin_frozen_v1)
tensorwire_add_test(compression delta_test.cc float_test.cc patch_test.cc
  LIBRARIES PkgConfig::hwy LABELS threads)
