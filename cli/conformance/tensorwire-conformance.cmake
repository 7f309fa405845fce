include(${CMAKE_CURRENT_LIST_DIR}/tensorwire-conformance-targets.cmake)
