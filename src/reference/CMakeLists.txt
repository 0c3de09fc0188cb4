target_sources(faltung PRIVATE
  columns.cpp
  epilogue.cpp
  forward.cpp
  grad_input.cpp
  grad_weight.cpp
  solver.cpp
  taps.cpp)
