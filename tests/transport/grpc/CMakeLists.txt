add_custom_command(OUTPUT echo.pb.cc echo.pb.h echo.grpc.pb.cc echo.grpc.pb.h DEPENDS echo.proto
  COMMAND protobuf::protoc -I ${CMAKE_CURRENT_SOURCE_DIR} -I ${PROJECT_SOURCE_DIR}/backends/protobuf
          --plugin=protoc-gen-grpc=${TENSORWIRE_GRPC_PLUGIN} --cpp_out=. --grpc_out=. echo.proto)
set_source_files_properties(echo.pb.cc echo.grpc.pb.cc PROPERTIES COMPILE_OPTIONS -w)

tensorwire_add_test(grpc buffers_test.cc calls_test.cc echo.pb.cc echo.grpc.pb.cc
  LIBRARIES tensorwire::grpc tensorwire::protobuf_classes)
target_include_directories(grpc_test SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})

# One program holds both, since gRPC's headers are slow to compile.
set_tests_properties(grpc PROPERTIES ENVIRONMENT GTEST_FILTER=-GrpcLarge.*)
add_test(NAME grpc_large COMMAND grpc_test --gtest_filter=GrpcLarge.*)
set_tests_properties(grpc_large PROPERTIES LABELS large TIMEOUT 900)
