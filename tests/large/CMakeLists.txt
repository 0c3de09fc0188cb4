# For `make test-large`. It takes minutes and 10 GiB, so CTest does not know it.
add_executable(large_test EXCLUDE_FROM_ALL large_test.cpp)
target_link_libraries(large_test PRIVATE faltung_test_support GTest::gtest_main)
