faltung_require(gtest)

# One GoogleTest program, which CTest runs whole: a process for each of its many small tests would
# take longer than they do.
function(faltung_add_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE faltung::internal GTest::gmock GTest::gtest_main)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

# The first Python that has the packages; Debian's are installed for its own.
function(faltung_has_pytest result python)
  execute_process(COMMAND ${python} -c "import numpy, pytest"
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(FALTUNG_PYTEST_PYTHON python3 HINTS /usr/bin VALIDATOR faltung_has_pytest)

# A file or a folder for pytest, and then the environment's NAME=VALUE pairs.
function(faltung_add_pytest name path)
  if(FALTUNG_PYTEST_PYTHON)
    add_test(NAME ${name} COMMAND ${FALTUNG_PYTEST_PYTHON} -B -m pytest -q -rs ${path})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "${ARGN}")
  else()
    add_test(NAME ${name}
      COMMAND ${CMAKE_COMMAND} -E echo "Skipped: needs python3-numpy and python3-pytest")
    set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  endif()
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list_file IN LISTS folders)
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
