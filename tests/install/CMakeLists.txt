# A sanitized install cannot be used by a program that is built in the ordinary way.
if(NOT TENSORWIRE_SANITIZE)
  add_test(NAME install COMMAND ${TENSORWIRE_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider
                                -m "not large" ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(install PROPERTIES TIMEOUT 900 ENVIRONMENT TENSORWIRE_BUILD=${PROJECT_BINARY_DIR})
endif()
