# Programs for another processor, or without the library's sanitizers, could not be run.
if(NOT FALTUNG_INSTALL OR CMAKE_CROSSCOMPILING OR CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()

find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME install_test
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/install_test.py)
set_tests_properties(install_test PROPERTIES ENVIRONMENT
  "FALTUNG_BUILD=${PROJECT_BINARY_DIR};CMAKE=${CMAKE_COMMAND};CXX=${CMAKE_CXX_COMPILER}")
