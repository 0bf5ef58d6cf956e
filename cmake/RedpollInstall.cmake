# What `cmake --install` puts in place, for `find_package(redpoll)`.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/redpoll")
set(dialect_dir "${CMAKE_INSTALL_INCLUDEDIR}/redpoll/dialect")
configure_package_config_file("${CMAKE_CURRENT_LIST_DIR}/redpoll-config.cmake.in"
    "${PROJECT_BINARY_DIR}/package/redpoll-config.cmake"
    INSTALL_DESTINATION "${package_dir}" PATH_VARS dialect_dir)
write_basic_package_version_file("${PROJECT_BINARY_DIR}/package/redpoll-config-version.cmake"
    COMPATIBILITY SameMinorVersion)

install(TARGETS redpoll redpoll_static EXPORT redpoll-targets
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT redpoll-targets NAMESPACE redpoll:: DESTINATION "${package_dir}")
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" TYPE INCLUDE)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" DESTINATION "${package_dir}")
install(FILES "${CMAKE_CURRENT_LIST_DIR}/RedpollKernels.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/RedpollEmbedKernel.cmake" DESTINATION "${package_dir}")
if(TARGET redpoll_tool)
    install(TARGETS redpoll_tool)
endif()
