set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(NOT MPI_FOUND)
  return()
endif()

add_library(tensorwire_mpi SHARED link.cc)
tensorwire_ship_component(mpi tensorwire-mpi.cmake)
target_link_libraries(tensorwire_mpi PUBLIC tensorwire_transport MPI::MPI_CXX)
