add_executable(portable_bytes portable_bytes.cc)
target_link_libraries(portable_bytes PRIVATE tensorwire_test_support)

# Here both sides are this machine. `make test-arm64` checks on arm64 what this machine wrote.
add_test(NAME portable_bytes_write COMMAND portable_bytes write files)
add_test(NAME portable_bytes_check COMMAND portable_bytes check files)
set_tests_properties(portable_bytes_write PROPERTIES FIXTURES_SETUP portable_files)
set_tests_properties(portable_bytes_check PROPERTIES FIXTURES_REQUIRED portable_files)
