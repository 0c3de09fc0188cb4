# What `cmake --install` copies. Every path is relative to the prefix, so the result can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/faltung)

set_target_properties(faltung_shared PROPERTIES EXPORT_NAME faltung)
set_target_properties(faltung_static PROPERTIES EXPORT_NAME static)
# ROCm seldom lies where the loader looks.
foreach(target faltung_shared faltung_cli)
  if(FALTUNG_HIP AND TARGET ${target})
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
endforeach()
install(TARGETS faltung_shared faltung_static EXPORT faltung
  INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/faltung TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)
if(TARGET faltung_cli)
  install(TARGETS faltung_cli)
endif()

install(EXPORT faltung NAMESPACE faltung:: FILE faltung-targets.cmake DESTINATION ${package_folder})
configure_file(cmake/faltung-config.cmake.in faltung-config.cmake @ONLY)
write_basic_package_version_file(faltung-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/faltung-config.cmake ${PROJECT_BINARY_DIR}/faltung-config-version.cmake
  DESTINATION ${package_folder})

# A C program that links the static library needs the C++ runtime by name.
set(runtime ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER runtime INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
list(APPEND runtime ${CMAKE_DL_LIBS})
list(REMOVE_DUPLICATES runtime)
list(TRANSFORM runtime PREPEND -l OUTPUT_VARIABLE runtime_flags)
get_property(gpu_runtimes TARGET faltung PROPERTY FALTUNG_GPU_RUNTIMES)
list(PREPEND runtime ${gpu_runtimes})
list(PREPEND runtime_flags ${gpu_runtimes})
target_link_libraries(faltung_static INTERFACE $<INSTALL_INTERFACE:${runtime}>)
list(JOIN runtime_flags " " private_libraries)

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}
  OUTPUT_VARIABLE headers_from_libraries)
configure_file(cmake/faltung.pc.in faltung.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/faltung.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
