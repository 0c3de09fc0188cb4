add_library(faltung_test_support STATIC
  crash_note.cpp
  guarded_memory.cpp
  judge.cpp
  kinds.cpp
  random_problem.cpp
  solver_test.cpp
  strides.cpp
  tensor.cpp
  trial.cpp
  values.cpp
  wild_values.cpp)
target_link_libraries(faltung_test_support PUBLIC faltung::internal GTest::gmock)
target_include_directories(faltung_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)

add_library(faltung_test_allocations OBJECT allocations.cpp)
target_link_libraries(faltung_test_allocations PRIVATE faltung::settings)
target_include_directories(faltung_test_allocations PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_options(faltung_test_allocations INTERFACE LINKER:--wrap=mmap,--wrap=munmap)
