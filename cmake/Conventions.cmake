# Compiler settings, and how targets are laid out. The build tree mirrors the install, so that the
# library finds its plugins in the same way in both.
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/TensorwirePlugin.cmake)

set(TENSORWIRE_PLUGIN_FOLDER tensorwire/plugins)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wall -Wextra -Wshadow -Wno-unknown-pragmas -fno-semantic-interposition)
if(TENSORWIRE_WERROR)
  add_compile_options(-Werror)
endif()
if(TENSORWIRE_SANITIZE)
  add_compile_options(-fsanitize=${TENSORWIRE_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TENSORWIRE_SANITIZE})
endif()

# What it takes to include the headers that are not installed, as in "core/output.h".
add_library(tensorwire_internals INTERFACE)
target_include_directories(tensorwire_internals INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
target_link_libraries(tensorwire_internals INTERFACE fmt::fmt)
# Older versions declare fmt::format in the light <fmt/core.h> without being asked.
if(fmt_VERSION VERSION_GREATER_EQUAL 12)
  target_compile_definitions(tensorwire_internals INTERFACE FMT_DEPRECATED_HEAVY_CORE)
endif()

# Makes the current folder's include/ the public headers of `target`.
function(tensorwire_ship_headers target scope)
  target_include_directories(${target} ${scope}
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
    $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  install(DIRECTORY include/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endfunction()

# A shared library of the package. It is never unloaded, because its threads may be running.
function(tensorwire_ship_library target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXPORT" "")
  if(NOT arg_EXPORT)
    set(arg_EXPORT tensorwire)
  endif()
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN")
  # A wheel has no symbolic links, so each name of the library would be a copy.
  if(NOT SKBUILD)
    set_target_properties(${target} PROPERTIES
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
  endif()
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:tensorwire_internals>)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  install(TARGETS ${target} EXPORT ${arg_EXPORT})
endfunction()

# A plugin that the standard registry loads. Its target is tensorwire_plugin_<name>.
function(tensorwire_ship_plugin name)
  set(target tensorwire_plugin_${name})
  tensorwire_add_plugin(${target} ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME tensorwire_${name}
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${TENSORWIRE_PLUGIN_FOLDER})
  add_dependencies(tensorwire ${target})
  install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR}/${TENSORWIRE_PLUGIN_FOLDER})
endfunction()
