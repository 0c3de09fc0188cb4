target_sources(faltung PRIVATE
  arguments.cpp
  explain.cpp
  packing_cache.cpp
  plan.cpp
  planner.cpp
  solvers.cpp
  survey.cpp
  weight_store.cpp)
