add_executable(tour tour.cc)
target_link_libraries(tour PRIVATE tensorwire::tensorwire)
add_test(NAME example_tour COMMAND tour tour.tw)
set_tests_properties(example_tour PROPERTIES FIXTURES_SETUP tour_file)
add_test(NAME example_read_wire COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/read_wire.py tour.tw)
set_tests_properties(example_read_wire PROPERTIES FIXTURES_REQUIRED tour_file PASS_REGULAR_EXPRESSION
  "'tied' strided float32 .3, 4. .1, 3..*float32 000000400000a0400000004100003041.*636174.*lod.0 int64")

# The README's C++ block, as the body of a program.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md)
file(READ ${PROJECT_SOURCE_DIR}/README.md readme)
string(REGEX MATCH "```cpp\n([^\n]*)\n([^`]*)```" block "${readme}")
file(CONFIGURE OUTPUT readme.cc CONTENT
  "${CMAKE_MATCH_1}\nint main() {\n${CMAKE_MATCH_2}return weights.size() == 4096 ? 0 : 1;\n}\n")
add_executable(readme ${CMAKE_CURRENT_BINARY_DIR}/readme.cc)
target_link_libraries(readme PRIVATE tensorwire::tensorwire)
add_test(NAME example_readme COMMAND readme)

add_executable(files files.cc)
target_link_libraries(files PRIVATE tensorwire::tensorwire)
add_test(NAME example_files COMMAND files .)

add_executable(foreign foreign.cc)
target_link_libraries(foreign PRIVATE tensorwire::tensorwire)
add_test(NAME example_foreign COMMAND foreign)
set_tests_properties(example_foreign PROPERTIES PASS_REGULAR_EXPRESSION
  "torch .1, 3, 5, 2, 4, 6.*TensorFlow .1, 2, 3, 4, 5, 6.*Paddle forward .3, 4, 5, 6.")
add_executable(demo demo.cc)
target_link_libraries(demo PRIVATE tensorwire::tensorwire)
add_test(NAME example_demo COMMAND demo demo.tw)
set_tests_properties(example_demo PROPERTIES PASS_REGULAR_EXPRESSION
  "'dense'.*'selected_rows'.*'sparse_coo'.*'strided'.*'string'.*Every bit came back")

if(TARGET tensorwire::grpc)
  add_executable(grpc_echo grpc_echo.cc)
  target_link_libraries(grpc_echo PRIVATE tensorwire::grpc)
  target_compile_options(grpc_echo PRIVATE -O0)
  add_test(NAME example_grpc_echo COMMAND grpc_echo)
  set_tests_properties(example_grpc_echo PROPERTIES PASS_REGULAR_EXPRESSION
    "row 1 is .4, 5, 6..*67108864 bytes came back")
endif()

# Not find_package: folly's own would mix its fmt and Boost into the rest of the build.
set(TENSORWIRE_FOLLY_PREFIX "" CACHE PATH "Where folly is installed, to build its example")
if(TENSORWIRE_FOLLY_PREFIX)
  add_executable(folly_iobuf folly_iobuf.cc)
  target_include_directories(folly_iobuf SYSTEM PRIVATE ${TENSORWIRE_FOLLY_PREFIX}/include)
  target_compile_definitions(folly_iobuf PRIVATE GLOG_USE_GLOG_EXPORT)
  target_link_directories(folly_iobuf PRIVATE ${TENSORWIRE_FOLLY_PREFIX}/lib)
  target_link_libraries(folly_iobuf PRIVATE tensorwire::tensorwire folly glog)
  add_test(NAME example_folly_iobuf COMMAND folly_iobuf)
endif()
# tests/install builds the same folder as a project of its own.
tensorwire_add_plugin(example_acme plugin/acme.cc)
add_test(NAME example_plugin COMMAND tensorwire_cli conformance $<TARGET_FILE:example_acme> --rounds 16)

if(TARGET tensorwire::transport)
  add_executable(parameter_server parameter_server.cc)
  target_link_libraries(parameter_server PRIVATE tensorwire::transport)
  # Optimising Asio's templates would take longer than all of the tests run.
  target_compile_options(parameter_server PRIVATE -O0)
  add_test(NAME example_parameter_server COMMAND parameter_server)

  add_executable(all_to_all all_to_all.cc)
  target_link_libraries(all_to_all PRIVATE tensorwire::transport)
  set(all_to_all_tests example_all_to_all_threads example_all_to_all_sockets)
  add_test(NAME example_all_to_all_threads COMMAND all_to_all)
  add_test(NAME example_all_to_all_sockets COMMAND sh -c
    "for rank in 0 1 2; do \"$0\" unix://ranks.sock $rank 3 & done; wait" $<TARGET_FILE:all_to_all>)
  if(TARGET tensorwire::mpi)
    target_link_libraries(all_to_all PRIVATE tensorwire::mpi)
    target_compile_definitions(all_to_all PRIVATE WITH_MPI)
    tensorwire_add_mpi_test(example_all_to_all_mpi 3 all_to_all mpi)
    list(APPEND all_to_all_tests example_all_to_all_mpi)
  endif()
  set_tests_properties(${all_to_all_tests} PROPERTIES
    PASS_REGULAR_EXPRESSION "rank 1 has .2, 5, 8. and 3 words")
endif()
