find_package(GTest REQUIRED)
find_program(TENSORWIRE_TEST_PYTHON python3 HINTS ${PROJECT_SOURCE_DIR}/build/venv/bin
             DOC "A Python with the packages of .ci/requirements.txt")

# Tests spend their time in the library, so optimising them would only slow the build.
add_compile_options(-O0)

add_library(tensorwire_test_support STATIC support/support.cc)
target_link_libraries(tensorwire_test_support PUBLIC tensorwire_random_tensors GTest::gtest_main)
target_compile_definitions(tensorwire_test_support PUBLIC _GLIBCXX_ASSERTIONS)

# tensorwire_add_test(<name> <source>... [LIBRARIES <library>...] [LABELS <label>...])
#
# Builds bin/<name>_test. It runs in its source folder. The label "threads" adds it to the
# ThreadSanitizer run, and "large" keeps it for `make test-large`.
add_custom_target(threads_tests)
function(tensorwire_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES;LABELS")
  add_executable(${name}_test ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}_test PRIVATE tensorwire_test_support ${arg_LIBRARIES})
  add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1 WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}" TIMEOUT 900)
  if(threads IN_LIST arg_LABELS)
    add_dependencies(threads_tests ${name}_test)
  endif()
endfunction()

# tensorwire_add_mpi_test(<name> <ranks> <target> <argument>...)
function(tensorwire_add_mpi_test name ranks target)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/tests/support/local-mpirun ${ranks}
           --mca btl self,vader $<TARGET_FILE:${target}> ${ARGN})
  # Open MPI does not free all that it allocates.
  set_tests_properties(${name} PROPERTIES
    SKIP_RETURN_CODE 77 TIMEOUT 900 PROCESSORS 2 ENVIRONMENT ASAN_OPTIONS=detect_leaks=0)
endfunction()

add_subdirectory(backends)
if(TENSORWIRE_BUILD_PYTHON)
  add_subdirectory(python)
endif()
add_subdirectory(plugins)
add_subdirectory(core)
add_subdirectory(faults)
add_subdirectory(frozen)
add_subdirectory(fuzz)
add_subdirectory(interop)
add_subdirectory(limits)
add_subdirectory(cli)
add_subdirectory(registry)
add_subdirectory(portability)
if(TARGET tensorwire::grpc)
  add_subdirectory(transport/grpc)
endif()
add_subdirectory(install)
add_subdirectory(layout)
add_subdirectory(transport)
