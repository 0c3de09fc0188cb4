target_sources(faltung PRIVATE
  arguments.cpp
  columns.cpp
  convert.cpp
  explain.cpp
  matrix_format.cpp
  packing_cache.cpp
  plan.cpp
  planner.cpp
  scaled_taps.cpp
  solvers.cpp
  survey.cpp
  venue.cpp
  weight_store.cpp)
