add_library(tensorwire_limits_support STATIC support.cc)
target_link_libraries(tensorwire_limits_support PUBLIC tensorwire_test_support)

tensorwire_add_test(limits claims_test.cc edges_test.cc
  LIBRARIES tensorwire_limits_support PkgConfig::isal)
tensorwire_add_test(limits_large large_test.cc LIBRARIES tensorwire_limits_support LABELS large)
