faltung_add_test(planner_test allocations.cpp choice_test.cpp run_test.cpp weights_test.cpp)
