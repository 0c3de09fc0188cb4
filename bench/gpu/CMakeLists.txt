find_package(CUDAToolkit 12 QUIET)
if(CUDAToolkit_FOUND)
  find_path(FALTUNG_CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(FALTUNG_CUDNN_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
if(NOT FALTUNG_CUDNN_INCLUDE_DIR OR NOT FALTUNG_CUDNN_LIBRARY OR NOT TARGET faltung_harness)
  set(reason "No CUDA toolkit with cuDNN, or no program, so no faltung_gpu_compare")
  message(STATUS ${reason})
  add_test(NAME gpu_compare_dry_run COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${reason}")
  set_tests_properties(gpu_compare_dry_run PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

add_executable(faltung_gpu_compare compare.cpp)
target_include_directories(faltung_gpu_compare SYSTEM PRIVATE ${FALTUNG_CUDNN_INCLUDE_DIR})
target_link_libraries(faltung_gpu_compare PRIVATE
  faltung_harness CUDA::cudart_static ${FALTUNG_CUDNN_LIBRARY})
# The host's time counts for nothing, so it is built for a short wait.
set_target_properties(faltung_gpu_compare PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} COMPILE_OPTIONS -O0)
add_test(NAME gpu_compare_dry_run COMMAND faltung_gpu_compare --dry-run)
if(TARGET gpu_tests)
  add_dependencies(gpu_tests faltung_gpu_compare)
endif()
