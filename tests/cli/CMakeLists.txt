if(NOT TARGET faltung_cli)
  return()
endif()

faltung_add_test(cli_test expectation_test.cpp timing_test.cpp workload_test.cpp)
target_link_libraries(cli_test PRIVATE faltung_harness faltung_test_support)

# The first Python that has the packages; Debian's are installed for its own.
function(faltung_has_pytest result python)
  execute_process(COMMAND ${python} -c "import numpy, pytest"
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
find_program(FALTUNG_PYTEST_PYTHON python3 HINTS /usr/bin VALIDATOR faltung_has_pytest)

if(FALTUNG_PYTEST_PYTHON)
  add_test(NAME program_test
    COMMAND ${FALTUNG_PYTEST_PYTHON} -B -m pytest -q -rs ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(program_test PROPERTIES ENVIRONMENT FALTUNG=$<TARGET_FILE:faltung_cli>)
else()
  add_test(NAME program_test
    COMMAND ${CMAKE_COMMAND} -E echo "Skipped: needs python3-numpy and python3-pytest")
  set_tests_properties(program_test PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endif()
