faltung_require(gtest)

# One GoogleTest program, which CTest runs whole: a process for each of its many small tests would
# take longer than they do.
function(faltung_add_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE faltung::internal GTest::gmock GTest::gtest_main)
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list_file IN LISTS folders)
  cmake_path(GET list_file PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
