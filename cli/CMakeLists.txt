find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(tensorwire_cli
  codecs.cc
  command_line.cc
  conformance.cc
  convert.cc
  diff.cc
  input.cc
  inspect.cc
  main.cc
  progress.cc
  spill.cc
  text.cc
  verify.cc
)
target_link_libraries(tensorwire_cli PRIVATE
  tensorwire tensorwire_conformance tensorwire_internals CLI11::CLI11 nlohmann_json::nlohmann_json)
if(TARGET tensorwire_transport)
  target_sources(tensorwire_cli PRIVATE receive.cc send.cc transfer.cc)
  target_link_libraries(tensorwire_cli PRIVATE tensorwire_transport)
  set_source_files_properties(main.cc PROPERTIES COMPILE_DEFINITIONS TENSORWIRE_WITH_TRANSPORT)
endif()
# Parsing takes no time to speak of, and optimising CLI11 takes longer than the rest of the command.
set_source_files_properties(command_line.cc PROPERTIES COMPILE_OPTIONS -O0)

file(RELATIVE_PATH libraries_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(tensorwire_cli PROPERTIES
  OUTPUT_NAME tensorwire INSTALL_RPATH "$ORIGIN/${libraries_from_command};${CMAKE_INSTALL_RPATH}")
install(TARGETS tensorwire_cli)

add_subdirectory(conformance)
