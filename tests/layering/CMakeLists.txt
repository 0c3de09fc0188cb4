find_package(Python3 3.10 REQUIRED COMPONENTS Interpreter)
add_test(NAME layering_test
  COMMAND ${Python3_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/layering_test.py)
