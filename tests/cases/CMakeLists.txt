faltung_require(json)

faltung_add_test(cases_test
  hard_cases.cpp
  process_test.cpp
  shapes_test.cpp
  values_test.cpp)
target_link_libraries(cases_test PRIVATE faltung_test_support nlohmann_json::nlohmann_json)
target_compile_definitions(cases_test PRIVATE
  FALTUNG_HARD_CASES="${CMAKE_CURRENT_SOURCE_DIR}/hard.jsonl")
