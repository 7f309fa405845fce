file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  string(REPLACE test_ cli_ name ${name})
  add_test(NAME ${name} COMMAND ${TENSORWIRE_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT
    "TENSORWIRE_BUILD=${PROJECT_BINARY_DIR};TENSORWIRE_SANITIZE=${TENSORWIRE_SANITIZE}")
endforeach()
