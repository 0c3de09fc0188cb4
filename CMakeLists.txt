cmake_minimum_required(VERSION 3.25)
project(faltung VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

add_library(faltung)
add_library(faltung::faltung ALIAS faltung)
target_include_directories(faltung PUBLIC include PRIVATE src)
target_compile_features(faltung PUBLIC cxx_std_20)

foreach(folder core reference runtime cpu planner)
  add_subdirectory(src/${folder})
endforeach()
