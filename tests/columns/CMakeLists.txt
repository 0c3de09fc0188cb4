faltung_require(json)

faltung_add_test(columns_test
  ../cases/hard_cases.cpp
  algebra_test.cpp
  conversion_test.cpp
  convert_test.cpp
  reference_test.cpp
  specimen.cpp)
target_link_libraries(columns_test PRIVATE faltung_test_support nlohmann_json::nlohmann_json)
target_compile_definitions(columns_test PRIVATE
  FALTUNG_HARD_CASES="${PROJECT_SOURCE_DIR}/tests/cases/hard.jsonl")
