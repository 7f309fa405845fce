# Sanitizers would add nothing to these.
if(TENSORWIRE_SANITIZE)
  return()
endif()

add_test(NAME layout COMMAND ${TENSORWIRE_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider
                             ${CMAKE_CURRENT_SOURCE_DIR})

# Compiles each public header alone, with only what its target gives to a user.
get_property(targets GLOBAL PROPERTY TENSORWIRE_PUBLIC_TARGETS)
get_property(folders GLOBAL PROPERTY TENSORWIRE_PUBLIC_FOLDERS)
foreach(target folder IN ZIP_LISTS targets folders)
  if(NOT TARGET ${target}_headers)
    add_library(${target}_headers OBJECT)
    target_link_libraries(${target}_headers PRIVATE ${target})
  endif()
  file(GLOB_RECURSE headers CONFIGURE_DEPENDS RELATIVE ${folder} ${folder}/*.h)
  foreach(header IN LISTS headers)
    file(CONFIGURE OUTPUT ${header}.cc CONTENT "#include <${header}>\n")
    target_sources(${target}_headers PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${header}.cc)
  endforeach()
endforeach()
target_link_libraries(tensorwire_conformance_headers PRIVATE GTest::gtest)
