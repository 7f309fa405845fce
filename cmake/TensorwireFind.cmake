# Finds the components' libraries, in the same way for this build and for the installed package.

# From version 22, only protobuf's own package links Abseil. Older ones may have no package.
macro(tensorwire_find_protobuf)
  if(NOT TARGET protobuf::libprotobuf)
    find_package(Protobuf QUIET CONFIG)
  endif()
  if(NOT TARGET protobuf::libprotobuf)
    find_package(Protobuf QUIET MODULE)
  endif()
endmacro()

# Debian's package of gRPC stops the configuration unless the compiler plugins are installed too.
macro(tensorwire_find_grpc)
  find_program(TENSORWIRE_GRPC_PLUGIN grpc_cpp_plugin)
  if(TENSORWIRE_GRPC_PLUGIN AND NOT TARGET gRPC::grpc++)
    find_package(gRPC QUIET CONFIG)
  endif()
endmacro()
