faltung_require(gtest)

# faltung_add_test(NAME SOURCE... [SHARDS COUNT])
# One GoogleTest program, which CTest runs whole, or in shards if it is long: a process for each of
# its many small tests would take longer than they do.
function(faltung_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" SHARDS "")
  add_executable(${name} ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PRIVATE faltung::internal GTest::gmock GTest::gtest_main)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # For a short wait: GoogleTest's headers are read once, and the heavy loops are in support/.
  set_target_properties(${name} PROPERTIES
    UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

  if(NOT arg_SHARDS)
    add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
    return()
  endif()
  math(EXPR last "${arg_SHARDS} - 1")
  foreach(shard RANGE ${last})
    add_test(NAME ${name}_${shard} COMMAND ${name} --gtest_brief=1)
    set_tests_properties(${name}_${shard} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=${arg_SHARDS};GTEST_SHARD_INDEX=${shard}")
  endforeach()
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
