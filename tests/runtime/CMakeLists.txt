faltung_add_test(runtime_test system_test.cpp team_test.cpp)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(runtime_test PRIVATE FALTUNG_EMULATED)
endif()
