if(NOT TARGET faltung_harness)
  message(FATAL_ERROR "The benchmarks share code with the program: set FALTUNG_BUILD_CLI=ON")
endif()

function(faltung_add_benchmark name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE faltung_bench_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endfunction()

add_library(faltung_bench_support STATIC channel.cpp layouts.cpp side.cpp)
target_include_directories(faltung_bench_support PUBLIC .)
target_link_libraries(faltung_bench_support PUBLIC faltung_harness nlohmann_json::nlohmann_json)

faltung_add_benchmark(faltung_candidates candidates.cpp)
faltung_add_benchmark(faltung_columns columns.cpp)
faltung_add_benchmark(faltung_cores cores.cpp)
faltung_add_benchmark(faltung_winograd_error winograd_error.cpp)

set(FALTUNG_ONEDNN "" CACHE PATH "The prefix under which oneDNN 3.13 or later is installed")
find_package(dnnl 3.13 CONFIG QUIET HINTS ${FALTUNG_ONEDNN})
if(NOT dnnl_FOUND)
  message(STATUS "No oneDNN 3.13, so no faltung_compare; bench/compare.sh installs it")
  return()
endif()

faltung_add_benchmark(faltung_side faltung_side.cpp)
faltung_add_benchmark(onednn_side onednn_layer.cpp onednn_side.cpp)
target_link_libraries(onednn_side PRIVATE DNNL::dnnl)
# conda's oneDNN needs conda's newer C++ runtime, which is found when the program starts.
target_link_options(onednn_side PRIVATE LINKER:--allow-shlib-undefined)

faltung_add_benchmark(faltung_compare bars.cpp compare.cpp duel.cpp process.cpp)
add_dependencies(faltung_compare faltung_side onednn_side)
target_compile_definitions(faltung_compare PRIVATE
  FALTUNG_BARS="${CMAKE_CURRENT_SOURCE_DIR}/bars.json"
  FALTUNG_OUR_SIDE="$<TARGET_FILE:faltung_side>"
  FALTUNG_PEER_SIDE="$<TARGET_FILE:onednn_side>")
