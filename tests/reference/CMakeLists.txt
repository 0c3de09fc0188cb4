faltung_add_test(reference_test
  adjoint_test.cpp
  columns_examples_test.cpp
  columns_test.cpp
  examples_test.cpp
  integer_test.cpp)
target_link_libraries(reference_test PRIVATE faltung_test_support)

# ONNX's own vectors, read with its own library.
find_path(FALTUNG_ONNX_DATA node/test_qlinearconv PATHS /usr/share/libonnx-testdata/data)
find_path(FALTUNG_ONNX_INCLUDE_DIR onnx/onnx_pb.h)
find_library(FALTUNG_ONNX_LIBRARY onnx_proto)
find_package(Protobuf QUIET)
if(FALTUNG_ONNX_DATA AND FALTUNG_ONNX_INCLUDE_DIR AND FALTUNG_ONNX_LIBRARY AND Protobuf_FOUND)
  faltung_add_test(onnx_test onnx_test.cpp onnx_vector.cpp)
  target_include_directories(onnx_test SYSTEM PRIVATE ${FALTUNG_ONNX_INCLUDE_DIR})
  target_link_libraries(onnx_test PRIVATE
    faltung_test_support ${FALTUNG_ONNX_LIBRARY} protobuf::libprotobuf)
  target_compile_definitions(onnx_test PRIVATE
    ONNX_ML ONNX_NAMESPACE=onnx FALTUNG_ONNX_DATA="${FALTUNG_ONNX_DATA}")
else()
  add_test(NAME onnx_test COMMAND ${CMAKE_COMMAND} -E echo
    "Skipped: needs libonnx-testdata, and libonnx-dev and libprotobuf-dev for this processor")
  set_tests_properties(onnx_test PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()
