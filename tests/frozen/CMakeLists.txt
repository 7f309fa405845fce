add_library(tensorwire_frozen_samples STATIC samples.cc)
target_link_libraries(tensorwire_frozen_samples PUBLIC tensorwire tensorwire_internals)

tensorwire_add_test(frozen frozen_test.cc LIBRARIES tensorwire_frozen_samples)

add_executable(frozen_write write.cc)
target_link_libraries(frozen_write PRIVATE tensorwire_frozen_samples)
add_test(NAME frozen_write COMMAND sh -ec [[
  rm -rf files && mkdir files && touch files/kinds.tw files/packed.tw
  "$0" files
  test -s files/kinds.twpb -a ! -s files/kinds.tw -a ! -s files/packed.tw
  ]] $<TARGET_FILE:frozen_write>)

# Writes the files that are missing.
if(TENSORWIRE_BUILD_PYTHON)
  find_package(Python REQUIRED COMPONENTS Interpreter)
  set(folder ${CMAKE_CURRENT_SOURCE_DIR}/1.0)
  add_custom_target(freeze
    COMMAND frozen_write ${folder}
    COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
            ${Python_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tests/python/test_frozen.py ${folder})
  add_dependencies(freeze tensorwire_python)
endif()
