if(NOT TARGET faltung_cli)
  return()
endif()

faltung_add_test(cli_test expectation_test.cpp timing_test.cpp workload_test.cpp)
target_link_libraries(cli_test PRIVATE faltung_harness faltung_test_support)

faltung_add_pytest(program_test ${CMAKE_CURRENT_SOURCE_DIR} FALTUNG=$<TARGET_FILE:faltung_cli>)
