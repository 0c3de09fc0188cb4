# Programs for another processor, or without the library's sanitizers, could not be run.
if(NOT FALTUNG_INSTALL OR CMAKE_CROSSCOMPILING OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME install_test
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/install_test.py)
# For `make test-gpu`: both libraries must bring the vendors' runtimes along.
if(FALTUNG_BUILD_GPU_TESTS)
  add_test(NAME gpu_install COMMAND ${Python3_EXECUTABLE}
    ${CMAKE_CURRENT_SOURCE_DIR}/install_test.py -k either_library)
endif()
get_directory_property(tests TESTS)
set_tests_properties(${tests} PROPERTIES ENVIRONMENT
  "FALTUNG_BUILD=${PROJECT_BINARY_DIR};CMAKE=${CMAKE_COMMAND};CXX=${CMAKE_CXX_COMPILER}")
