find_package(benchmark REQUIRED)

# tensorwire_add_bench(<name> <source>... [LIBRARIES <library>...])
#
# Defines bin/<name>_bench, which is built only on request.
function(tensorwire_add_bench name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "LIBRARIES")
  add_executable(${name}_bench EXCLUDE_FROM_ALL ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name}_bench PRIVATE
    tensorwire tensorwire_internals benchmark::benchmark ${arg_LIBRARIES})
endfunction()

tensorwire_add_bench(filters filters_bench.cc)
tensorwire_add_bench(growth growth_bench.cc)
tensorwire_add_bench(wire wire_bench.cc)
tensorwire_add_bench(foreign foreign_bench.cc)
if(TARGET tensorwire::protobuf)
  tensorwire_add_bench(protobuf protobuf_bench.cc LIBRARIES tensorwire::protobuf_classes)
  tensorwire_add_bench(sweep sweep_bench.cc
    LIBRARIES tensorwire::protobuf_classes PkgConfig::lz4 PkgConfig::zstd)
endif()
if(TARGET tensorwire::grpc)
  tensorwire_add_bench(grpc grpc_bench.cc LIBRARIES tensorwire::grpc tensorwire::protobuf_classes)
endif()
tensorwire_add_bench(plugins plugins_bench.cc LIBRARIES PkgConfig::lz4 PkgConfig::zstd)
if(TARGET tensorwire_transport)
  tensorwire_add_bench(transport transport_bench.cc LIBRARIES tensorwire_transport)
  tensorwire_add_bench(ranks ranks_bench.cc LIBRARIES tensorwire_transport)
endif()
if(TARGET tensorwire_mpi)
  tensorwire_add_bench(mpi mpi_bench.cc LIBRARIES tensorwire_mpi)
endif()
