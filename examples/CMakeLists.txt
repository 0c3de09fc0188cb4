# A project of its own, which uses an installed Faltung:
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/examples
cmake_minimum_required(VERSION 3.25)
project(faltung_examples LANGUAGES C CXX)

find_package(faltung 0.1 REQUIRED)

add_executable(edges edges.c)
target_link_libraries(edges PRIVATE faltung::faltung)

add_executable(layer layer.cpp)
target_link_libraries(layer PRIVATE faltung::faltung)

find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
  add_executable(own_threads own_threads.c)
  target_link_libraries(own_threads PRIVATE faltung::static OpenMP::OpenMP_C)
endif()
