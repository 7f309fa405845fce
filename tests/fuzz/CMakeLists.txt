add_library(tensorwire_fuzz_targets STATIC
  codecs.cc filters.cc format_seeds.cc formats.cc registry.cc streams.cc targets.cc)
target_link_libraries(tensorwire_fuzz_targets PUBLIC tensorwire_test_support PRIVATE PkgConfig::hwy)

if(TARGET tensorwire::protobuf)
  target_link_libraries(tensorwire_fuzz_targets PRIVATE tensorwire::protobuf)
  target_compile_definitions(tensorwire_fuzz_targets PRIVATE TENSORWIRE_FUZZ_PROTOBUF)
endif()

if(TARGET tensorwire::transport)
  target_sources(tensorwire_fuzz_targets PRIVATE transport.cc)
  target_link_libraries(tensorwire_fuzz_targets PRIVATE tensorwire::transport)
  target_compile_definitions(tensorwire_fuzz_targets PRIVATE TENSORWIRE_FUZZ_TRANSPORT)
endif()

if(TARGET tensorwire_python)
  find_package(Python REQUIRED COMPONENTS Interpreter Development.Embed)
  target_sources(tensorwire_fuzz_targets PRIVATE python.cc)
  target_link_libraries(tensorwire_fuzz_targets PRIVATE Python::Python)
  target_compile_definitions(tensorwire_fuzz_targets PRIVATE TENSORWIRE_FUZZ_PYTHON)
  add_dependencies(tensorwire_fuzz_targets tensorwire_python)
  # Tells the embedded interpreter which environment it is, and where the modules are.
  file(GENERATE OUTPUT ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/fuzz.paths
    CONTENT "${Python_EXECUTABLE}\n${PROJECT_BINARY_DIR}/python:${CMAKE_CURRENT_SOURCE_DIR}\n")
endif()

tensorwire_add_test(fuzz_replay replay_test.cc LIBRARIES tensorwire_fuzz_targets)

# Every build compiles the entry points, so that they stay right. Only clang can link them.
add_library(tensorwire_fuzz_entry OBJECT fuzzer.cc)
target_link_libraries(tensorwire_fuzz_entry PUBLIC tensorwire_fuzz_targets)
if(TENSORWIRE_SANITIZE MATCHES fuzzer)
  # The fuzzer should spend its time in the library, and be guided by that alone.
  target_compile_options(tensorwire_fuzz_targets PRIVATE -O1 -fno-sanitize=fuzzer-no-link)
  add_executable(tensorwire_fuzz)
  target_link_libraries(tensorwire_fuzz PRIVATE tensorwire_fuzz_entry)
  target_link_options(tensorwire_fuzz PRIVATE -fsanitize=fuzzer)
endif()
