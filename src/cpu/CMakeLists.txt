faltung_require(highway)
target_link_libraries(faltung PRIVATE faltung::highway)
target_sources(faltung PRIVATE
  simd/simd.cpp
  backend.cpp
  code.cpp
  blocks/copy.cpp
  blocks/inlet.cpp
  blocks/outlet.cpp
  blocks/padding.cpp
  blocks/panels.cpp
  blocks/partition.cpp
  blocks/regions.cpp
  blocks/slider.cpp
  blocks/steps.cpp
  blocks/strided.cpp
  blocks/teams.cpp
  blocks/weights.cpp
  blocks/width_walk.cpp
  blocks/words.cpp
  columns/col2im.cpp
  columns/convert.cpp
  columns/im2col.cpp
  columns/pack_weights.cpp
  columns/stage.cpp
  columns/strips.cpp
  columns/tiling.cpp
  gradients/dense.cpp
  gradients/dense_scheme.cpp
  gradients/dots.cpp
  gradients/exact_zeros.cpp
  gradients/lanewise.cpp
  gradients/lanewise_scheme.cpp
  gradients/summation.cpp
  gradients/tour.cpp
  gradients/whole_numbers.cpp
  gradients/winograd.cpp
  gradients/winograd_scheme.cpp
  guard/guard.cpp
  guard/minorant.cpp
  guard/repair.cpp
  guard/weight_bounds.cpp
  solvers/depthwise.cpp
  solvers/direct.cpp
  solvers/few_outputs.cpp
  solvers/forward.cpp
  solvers/im2col.cpp
  solvers/integer.cpp
  solvers/planar.cpp
  solvers/shared_input.cpp
  solvers/winograd.cpp
  solvers/winograd_rows.cpp
  transposed/chunk_weights.cpp
  transposed/chunks.cpp
  transposed/col2im.cpp
  transposed/copy_tasks.cpp
  transposed/fold.cpp
  transposed/fold_scheme.cpp
  transposed/phases.cpp
  transposed/windows.cpp
  winograd/exchange.cpp
  winograd/guard_axis.cpp
  winograd/input.cpp
  winograd/matrices.cpp
  winograd/output.cpp
  winograd/product.cpp
  winograd/rows_guard.cpp
  winograd/rows_scheme.cpp
  winograd/rows_weights.cpp
  winograd/scheme.cpp
  winograd/split.cpp
  winograd/stages.cpp
  winograd/tile_choice.cpp
  winograd/tile_guard.cpp
)
# Their plain loops over weights are left to the compiler to vectorise.
set_source_files_properties(blocks/weights.cpp blocks/words.cpp TARGET_DIRECTORY faltung
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
set_source_files_properties(
  guard/guard.cpp guard/minorant.cpp guard/repair.cpp guard/weight_bounds.cpp
  TARGET_DIRECTORY faltung PROPERTIES COMPILE_OPTIONS "-fopenmp-simd;-fno-trapping-math;$<$<CONFIG:Release>:-O3>")

# Tensors need no alignment, and Highway's unaligned loads and stores take pointers to elements.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize=[a-z,]*undefined")
  set_source_files_properties(simd/simd.cpp TARGET_DIRECTORY faltung
    PROPERTIES COMPILE_OPTIONS -fno-sanitize=alignment)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  faltung_require(xbyak)
  target_link_libraries(faltung PRIVATE xbyak::xbyak)
  target_compile_definitions(faltung PRIVATE FALTUNG_JIT XBYAK_NO_OP_NAMES)
  target_sources(faltung PRIVATE jit/assembler.cpp jit/dot.cpp jit/slide.cpp jit/tile.cpp jit/transform.cpp)
endif()
