# How every file of the project is compiled.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# A project that embeds Faltung makes these choices itself.
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release, RelWithDebInfo or MinSizeRel" FORCE)
  endif()
  find_program(FALTUNG_CCACHE ccache)
  if(FALTUNG_CCACHE AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${FALTUNG_CCACHE})
  endif()
endif()

# Apart from the library, so that the object libraries that go into it can link this too.
add_library(faltung_settings INTERFACE)
add_library(faltung::settings ALIAS faltung_settings)
target_include_directories(faltung_settings INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(faltung_settings INTERFACE FALTUNG_VERSION="${PROJECT_VERSION}")
target_compile_options(faltung_settings INTERFACE
  -Wall -Wextra -Wshadow
  # Leaving members at their defaults is what designated initialisers are for.
  -Wno-missing-field-initializers
  # Lets position-independent code inline its own functions.
  -fno-semantic-interposition
  $<$<BOOL:${FALTUNG_WARNINGS_AS_ERRORS}>:-Werror>)
