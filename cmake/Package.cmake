# The files that find_package and pkg-config read. Neither holds an absolute path.
include(CMakePackageConfigHelpers)

install(EXPORT tensorwire NAMESPACE tensorwire:: FILE tensorwire-targets.cmake
        DESTINATION ${TENSORWIRE_PACKAGE_FOLDER})
write_basic_package_version_file(tensorwire-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/tensorwire-config.cmake cmake/TensorwireFind.cmake cmake/TensorwirePlugin.cmake
              cmake/plugin.map ${PROJECT_BINARY_DIR}/tensorwire-config-version.cmake
        DESTINATION ${TENSORWIRE_PACKAGE_FOLDER})

file(RELATIVE_PATH includes_from_pkgconfig
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/tensorwire.pc.in tensorwire.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/tensorwire.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
