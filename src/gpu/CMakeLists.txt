target_sources(faltung PRIVATE backend.cpp)
