# These start themselves again as new processes, which an emulated program cannot.
if(CMAKE_CROSSCOMPILING)
  return()
endif()

faltung_add_test(faults_test allocation_test.cpp sandbox_test.cpp)
target_link_libraries(faults_test PRIVATE
  faltung_c_api faltung_test_support faltung_test_allocations)
if(TARGET faltung_cli)
  add_dependencies(faults_test faltung_cli)
  target_compile_definitions(faults_test PRIVATE FALTUNG_PROGRAM="$<TARGET_FILE:faltung_cli>")
endif()
