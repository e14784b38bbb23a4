# Installs the headers, and the files that find_package(GemmOpt) reads.

include(CMakePackageConfigHelpers)
set(package lib/cmake/GemmOpt)

install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ DESTINATION include
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.def PATTERN *.td
  PATTERN CMakeFiles EXCLUDE PATTERN reference EXCLUDE)
install(EXPORT GemmOptTargets NAMESPACE GemmOpt:: DESTINATION ${package})
configure_package_config_file(cmake/GemmOptConfig.cmake.in GemmOptConfig.cmake
  INSTALL_DESTINATION ${package})
write_basic_package_version_file(GemmOptConfigVersion.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/GemmOptConfig.cmake
  ${PROJECT_BINARY_DIR}/GemmOptConfigVersion.cmake DESTINATION ${package})
