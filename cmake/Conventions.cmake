# Compiler settings, and how targets are laid out. The build tree mirrors the install, so that the
# library finds its plugins in the same way in both.
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/TensorwirePlugin.cmake)

set(TENSORWIRE_PACKAGE_FOLDER ${CMAKE_INSTALL_LIBDIR}/cmake/tensorwire)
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
  set_property(GLOBAL APPEND PROPERTY TENSORWIRE_PUBLIC_TARGETS ${target})
  set_property(GLOBAL APPEND PROPERTY TENSORWIRE_PUBLIC_FOLDERS ${CMAKE_CURRENT_SOURCE_DIR}/include)
endfunction()

# A shared library of the package, in the export set `export`. It is never unloaded, because its
# threads may be running.
function(tensorwire_ship_library target export)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN;${CMAKE_INSTALL_RPATH}")
  # The soname has the minor version, in which public structs may grow. A wheel has no symbolic
  # links, so each name of the library would be a copy.
  if(NOT SKBUILD)
    set_target_properties(${target} PROPERTIES
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  endif()
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(${target} PRIVATE $<BUILD_INTERFACE:tensorwire_internals>)
  target_link_options(${target} PRIVATE LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  install(TARGETS ${target} EXPORT ${export})
endfunction()

# Ships the library tensorwire_<name> and its headers as tensorwire::<name>. `package_file` is
# tensorwire-<name>.cmake, which finds its dependencies and includes tensorwire-<name>-targets.cmake.
function(tensorwire_ship_component name package_file)
  add_library(tensorwire::${name} ALIAS tensorwire_${name})
  set_target_properties(tensorwire_${name} PROPERTIES EXPORT_NAME ${name})
  tensorwire_ship_headers(tensorwire_${name} PUBLIC)
  tensorwire_ship_library(tensorwire_${name} tensorwire-${name})
  install(EXPORT tensorwire-${name} NAMESPACE tensorwire:: FILE tensorwire-${name}-targets.cmake
          DESTINATION ${TENSORWIRE_PACKAGE_FOLDER})
  install(FILES ${package_file} DESTINATION ${TENSORWIRE_PACKAGE_FOLDER})
endfunction()

# A plugin that the standard registry loads. Its target is tensorwire_plugin_<name>.
function(tensorwire_ship_plugin name)
  set(target tensorwire_plugin_${name})
  tensorwire_add_plugin(${target} ${ARGN})
  # A generator with several configurations puts the library in a folder for each.
  set(libraries ${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
  get_property(multi_config GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
  if(multi_config)
    string(APPEND libraries /$<CONFIG>)
  endif()
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME tensorwire_${name} LIBRARY_OUTPUT_DIRECTORY ${libraries}/${TENSORWIRE_PLUGIN_FOLDER})
  add_dependencies(tensorwire ${target})
  install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR}/${TENSORWIRE_PLUGIN_FOLDER})
endfunction()
