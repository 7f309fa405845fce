option(TENSORWIRE_WITH_TRANSPORT "Build channels and groups, which need OpenSSL" ON)
option(TENSORWIRE_WITH_MPI "Build groups over MPI, if it is found" ON)
option(TENSORWIRE_WITH_GRPC "Build tensorwire::grpc, if gRPC and protobuf are found" ON)

if(TENSORWIRE_WITH_TRANSPORT)
  find_package(Boost 1.81 REQUIRED CONFIG)
  find_package(OpenSSL REQUIRED)
  find_package(Threads REQUIRED)

  add_library(tensorwire_transport SHARED
    acceptor.cc
    address.cc
    async.cc
    channel.cc
    connection.cc
    connector.cc
    exchange_link.cc
    group.cc
    linger.cc
    notice.cc
    receiver.cc
    rendezvous.cc
    socket_link.cc
    stream.cc
    thread_link.cc
    tls.cc
    waiting.cc
  )
  tensorwire_ship_component(transport tensorwire-transport.cmake)
  target_link_libraries(tensorwire_transport
    PUBLIC tensorwire Boost::headers Threads::Threads
    PRIVATE OpenSSL::SSL)
  target_compile_definitions(tensorwire_transport INTERFACE
    $<INSTALL_INTERFACE:TENSORWIRE_BOOST_VERSION=${Boost_VERSION_MACRO}>)

  if(TENSORWIRE_WITH_MPI)
    add_subdirectory(mpi)
  endif()
  if(TENSORWIRE_WITH_GRPC)
    add_subdirectory(grpc)
  endif()
endif()

# GCC warns of Asio's fences, which only repeat the ordering of its mutexes.
if(TENSORWIRE_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(tensorwire_transport PUBLIC -Wno-tsan)
endif()
