target_sources(faltung PRIVATE
  epilogue.cpp
  forward.cpp
  grad_input.cpp
  grad_weight.cpp
  solver.cpp
  taps.cpp)
