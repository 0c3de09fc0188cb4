# Through the shared library, which shows that it exports all that C and C++ callers need.
add_executable(c_api_test c_api_test.cpp)
target_link_libraries(c_api_test PRIVATE
  faltung_shared faltung::settings GTest::gmock GTest::gtest_main)
add_test(NAME c_api_test COMMAND c_api_test --gtest_brief=1)
