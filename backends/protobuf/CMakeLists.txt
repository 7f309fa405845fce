target_sources(tensorwire PRIVATE
  description_sum.cc
  encoding.cc
  parser.cc
  parser_tensors.cc
  protobuf.cc
  tables.cc
  writer.cc
)
install(FILES tensorwire.proto DESTINATION ${CMAKE_INSTALL_DATADIR}/tensorwire)

if(TENSORWIRE_WITH_PROTOBUF AND TARGET protobuf::libprotobuf AND TARGET protobuf::protoc)
  add_subdirectory(component)
endif()
