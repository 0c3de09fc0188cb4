target_sources(faltung PRIVATE
  buffer.cpp
  code_pages.cpp
  lock.cpp
  machine.cpp
  pool.cpp
  system.cpp
  team.cpp
  workspace.cpp)
