if(TARGET tensorwire_protobuf)
  tensorwire_find_grpc()
endif()
if(NOT TARGET tensorwire_protobuf OR NOT TARGET gRPC::grpc++)
  return()
endif()

add_library(tensorwire_grpc SHARED buffers.cc calls.cc status.cc streams.cc)
add_library(tensorwire::grpc ALIAS tensorwire_grpc)
set_target_properties(tensorwire_grpc PROPERTIES EXPORT_NAME grpc)
tensorwire_ship_headers(tensorwire_grpc PUBLIC)
tensorwire_ship_library(tensorwire_grpc EXPORT tensorwire-grpc)
target_link_libraries(tensorwire_grpc
  PUBLIC tensorwire_protobuf gRPC::grpc++
  PRIVATE $<BUILD_INTERFACE:tensorwire_transport>)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/tensorwire)
install(EXPORT tensorwire-grpc NAMESPACE tensorwire:: FILE tensorwire-grpc-targets.cmake
        DESTINATION ${package_folder})
install(FILES tensorwire-grpc.cmake DESTINATION ${package_folder})
