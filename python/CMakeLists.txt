find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(tensorwire_python NB_DOMAIN tensorwire NB_SUPPRESS_WARNINGS NOMINSIZE
                    PROTECT_STACK
  native/arrays.cc
  native/bind_formats.cc
  native/bind_tensor.cc
  native/bind_transport.cc
  native/bytes.cc
  native/calls.cc
  native/interpreter.cc
  native/module.cc
  native/tree_reader.cc
  native/tree_writer.cc
  native/values.cc
)
target_link_libraries(tensorwire_python PRIVATE
  tensorwire::transport tensorwire_internals Python::NumPy)
# With an RPATH in place of a RUNPATH, a Python that brings its own OpenSSL, as conda's does, gets
# that one. The system's may be too old for its ssl module, and a process loads only one.
target_link_options(tensorwire_transport PRIVATE LINKER:--disable-new-dtags)
# nanobind's own sources are not held to this project's warnings, and are not linted.
target_compile_options(nanobind-static-ps PRIVATE -w)
set_target_properties(nanobind-static-ps PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
# These do little but declare functions.
set_source_files_properties(native/bind_tensor.cc native/bind_transport.cc native/module.cc
  PROPERTIES COMPILE_OPTIONS -Os)

# With this folder's build directory on PYTHONPATH, the package runs from its sources.
set(package ${CMAKE_CURRENT_BINARY_DIR}/tensorwire)
set_target_properties(tensorwire_python PROPERTIES
  OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package} INSTALL_RPATH "$ORIGIN/lib")
file(MAKE_DIRECTORY ${package})
file(GLOB modules CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/tensorwire tensorwire/*.py)
foreach(module IN LISTS modules)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/tensorwire/${module} ${package}/${module} SYMBOLIC)
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/core/include ${package}/include SYMBOLIC)

if(SKBUILD)
  install(FILES _tensorwire_command.py DESTINATION ${SKBUILD_PLATLIB_DIR})
  install(TARGETS tensorwire_python DESTINATION .)
endif()
