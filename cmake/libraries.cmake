# The two libraries that users link. Both are made of the same objects, so nothing compiles twice.

set(objects $<TARGET_OBJECTS:faltung> $<TARGET_OBJECTS:faltung_c_api>
  $<TARGET_PROPERTY:faltung,FALTUNG_GPU_OBJECTS>)
add_library(faltung_static STATIC ${objects})
add_library(faltung_shared SHARED ${objects})
add_library(faltung::faltung ALIAS faltung_static)
add_library(faltung::static ALIAS faltung_static)

foreach(library faltung_static faltung_shared)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${library} INTERFACE cxx_std_20)
  target_link_libraries(${library} PRIVATE Threads::Threads $<BUILD_INTERFACE:faltung>)
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME faltung
    LINKER_LANGUAGE CXX
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endforeach()

# Before 1.0, a minor release may change the C++ types.
set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
set_target_properties(faltung_shared PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LINK_DEPENDS ${exports})
target_link_options(faltung_shared PRIVATE
  LINKER:--version-script=${exports}
  # The pool's threads never end, so their code must outlast dlclose.
  LINKER:-z,nodelete)

if(NOT FALTUNG_INSTALL OR SKBUILD)
  set_target_properties(faltung_c_api faltung_static faltung_shared PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
