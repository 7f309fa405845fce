tensorwire_add_test(faults damage_test.cc disk_test.cc kill_test.cc mapping_test.cc savers.cc
  LIBRARIES tensorwire_frozen_samples)
if(TARGET tensorwire::protobuf)
  target_link_libraries(faults_test PRIVATE tensorwire::protobuf)
  set_source_files_properties(damage_test.cc PROPERTIES COMPILE_DEFINITIONS WITH_PROTOBUF)
endif()

# A program of its own, since it replaces the allocator.
tensorwire_add_test(allocation allocation_test.cc failing_allocator.cc
  LIBRARIES tensorwire_frozen_samples ${CMAKE_DL_LIBS})
