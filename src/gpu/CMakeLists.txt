target_sources(faltung PRIVATE backend.cpp)
if(NOT (FALTUNG_CUDA OR FALTUNG_HIP OR FALTUNG_BUILD_GPU_TESTS))
  return()
endif()

target_sources(faltung PRIVATE
  solvers/blocking.cpp
  solvers/describe.cpp
  solvers/forward.cpp
  solvers/gemm.cpp
  solvers/gradients.cpp
  solvers/moves.cpp
  solvers/routines.cpp
  solvers/small_stencil.cpp
  solvers/stencil.cpp)
set_source_files_properties(backend.cpp TARGET_DIRECTORY faltung PROPERTIES COMPILE_DEFINITIONS
  "FALTUNG_GPU;$<$<BOOL:${FALTUNG_CUDA}>:FALTUNG_CUDA>;$<$<BOOL:${FALTUNG_HIP}>:FALTUNG_HIP>")

# Compiles the kernels and the driver with a vendor's command, into the library. CMake 3.25's own
# support knows neither CUDA's C++20 nor Debian's layout of HIP.
function(faltung_add_kernels vendor)
  set(objects "")
  foreach(source kernels/gemm.cpp kernels/moves.cpp kernels/stencils.cpp vendor/driver.cu)
    cmake_path(GET source STEM name)
    set(object ${CMAKE_CURRENT_BINARY_DIR}/${vendor}_${name}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
      COMMAND ${ARGN} -std=c++20 -O3 -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_SOURCE_DIR}/src
        -MD -MF ${object}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${object}
      COMMENT "Building ${vendor} object ${source}" VERBATIM)
    list(APPEND objects ${object})
  endforeach()
  add_custom_target(faltung_${vendor} DEPENDS ${objects})
  add_dependencies(faltung faltung_${vendor})
  set_property(TARGET faltung APPEND PROPERTY FALTUNG_GPU_OBJECTS ${objects})
  target_sources(faltung PRIVATE ${objects})
endfunction()

# With the GPU tests, a kernel that spills registers or keeps an array in memory stops the build.
if(FALTUNG_CUDA)
  set(FALTUNG_CUDA_ARCHITECTURES sm_80 sm_90 CACHE STRING "NVIDIA chips to compile for")
  find_package(CUDAToolkit 12 REQUIRED GLOBAL)
  # One PTX serves all of them, and later chips through the driver's compiler.
  list(JOIN FALTUNG_CUDA_ARCHITECTURES , chips)
  if(FALTUNG_BUILD_GPU_TESTS)
    set(no_spills -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
  endif()
  faltung_add_kernels(cuda ${CUDAToolkit_NVCC_EXECUTABLE} -x cu --expt-relaxed-constexpr
    -arch=compute_80 -code=compute_80,${chips} -Xfatbin=-compress-all -Xcompiler=-fPIC ${no_spills})
  # Without its headers, the CPU's objects stay as they are.
  target_link_libraries(faltung PRIVATE $<LINK_ONLY:CUDA::cudart_static>)
  set_property(TARGET faltung APPEND PROPERTY FALTUNG_GPU_RUNTIMES
    ${CUDA_cudart_static_LIBRARY} -ldl -lrt)
endif()

if(FALTUNG_HIP)
  set(FALTUNG_HIP_ARCHITECTURES gfx90a gfx1030 CACHE STRING "AMD chips to compile for")
  find_program(FALTUNG_HIPCC hipcc HINTS /opt/rocm/bin REQUIRED)
  find_library(FALTUNG_HIP_RUNTIME amdhip64 HINTS /opt/rocm/lib REQUIRED)
  list(TRANSFORM FALTUNG_HIP_ARCHITECTURES PREPEND --offload-arch= OUTPUT_VARIABLE chips)
  set(no_spills "")
  if(FALTUNG_BUILD_GPU_TESTS)
    set(no_spills ${PROJECT_SOURCE_DIR}/scripts/hip-without-spills)
  endif()
  faltung_add_kernels(hip ${CMAKE_COMMAND} -E env HIP_PLATFORM=amd
    ${no_spills} ${FALTUNG_HIPCC} -x hip ${chips} -fPIC)
  target_link_libraries(faltung PRIVATE ${FALTUNG_HIP_RUNTIME})
  set_property(TARGET faltung APPEND PROPERTY FALTUNG_GPU_RUNTIMES ${FALTUNG_HIP_RUNTIME})
endif()
