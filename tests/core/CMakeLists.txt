faltung_require(rapidcheck)

faltung_add_test(core_test element_test.cpp problem_test.cpp property_test.cpp text_test.cpp)
target_link_libraries(core_test PRIVATE rapidcheck)
