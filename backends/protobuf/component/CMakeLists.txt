# The generated classes are a library of their own, so that a program that generates them itself
# can still use the rest.
set(schema ${PROJECT_SOURCE_DIR}/backends/protobuf/tensorwire.proto)
add_custom_command(OUTPUT tensorwire.pb.cc tensorwire.pb.h DEPENDS ${schema}
  COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/backends/protobuf --cpp_out=. ${schema})
add_library(tensorwire_protobuf_classes SHARED tensorwire.pb.cc)
add_library(tensorwire::protobuf_classes ALIAS tensorwire_protobuf_classes)
tensorwire_ship_library(tensorwire_protobuf_classes tensorwire-protobuf)
set_target_properties(tensorwire_protobuf_classes PROPERTIES
  EXPORT_NAME protobuf_classes CXX_VISIBILITY_PRESET default)
target_compile_options(tensorwire_protobuf_classes PRIVATE -w)
target_include_directories(tensorwire_protobuf_classes SYSTEM PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_BINARY_DIR}> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(tensorwire_protobuf_classes PUBLIC protobuf::libprotobuf)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tensorwire.pb.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

add_library(tensorwire_protobuf SHARED chain_streams.cc messages.cc stream_input.cc)
target_link_libraries(tensorwire_protobuf PUBLIC tensorwire protobuf::libprotobuf)

file(RELATIVE_PATH schema_from_package ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/tensorwire
     ${CMAKE_INSTALL_FULL_DATADIR}/tensorwire)
configure_file(tensorwire-protobuf.cmake.in tensorwire-protobuf.cmake @ONLY)
tensorwire_ship_component(protobuf ${CMAKE_CURRENT_BINARY_DIR}/tensorwire-protobuf.cmake)
