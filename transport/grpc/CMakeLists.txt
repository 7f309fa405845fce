if(TARGET tensorwire_protobuf)
  tensorwire_find_grpc()
endif()
if(NOT TARGET tensorwire_protobuf OR NOT TARGET gRPC::grpc++)
  return()
endif()

add_library(tensorwire_grpc SHARED buffers.cc calls.cc status.cc streams.cc)
tensorwire_ship_component(grpc tensorwire-grpc.cmake)
target_link_libraries(tensorwire_grpc
  PUBLIC tensorwire_protobuf gRPC::grpc++
  PRIVATE $<BUILD_INTERFACE:tensorwire_transport>)
