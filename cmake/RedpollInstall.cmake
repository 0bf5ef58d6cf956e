# What `cmake --install` puts in place. The result can be moved to another prefix.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/redpoll")
set(dialect_dir "${CMAKE_INSTALL_INCLUDEDIR}/redpoll/dialect")
configure_package_config_file("${CMAKE_CURRENT_LIST_DIR}/redpoll-config.cmake.in"
    "${PROJECT_BINARY_DIR}/package/redpoll-config.cmake"
    INSTALL_DESTINATION "${package_dir}" PATH_VARS dialect_dir)
write_basic_package_version_file("${PROJECT_BINARY_DIR}/package/redpoll-config-version.cmake"
    COMPATIBILITY SameMajorVersion)

install(TARGETS redpoll redpoll_static EXPORT redpoll-targets
        INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(EXPORT redpoll-targets NAMESPACE redpoll:: DESTINATION "${package_dir}")
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" TYPE INCLUDE)
install(DIRECTORY "${PROJECT_BINARY_DIR}/package/" DESTINATION "${package_dir}")
install(FILES "${CMAKE_CURRENT_LIST_DIR}/RedpollKernels.cmake"
              "${CMAKE_CURRENT_LIST_DIR}/RedpollEmbedKernel.cmake" DESTINATION "${package_dir}")

file(RELATIVE_PATH prefix_from_pc "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
file(RELATIVE_PATH include_from_prefix "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
string(REGEX REPLACE "/$" "" prefix_from_pc "${prefix_from_pc}")
configure_file("${CMAKE_CURRENT_LIST_DIR}/redpoll.pc.in" redpoll.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/redpoll.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

install(FILES README.md CHANGELOG.md CONTRIBUTING.md TYPE DOC)
install(FILES LICENSE TYPE DOC RENAME copyright)
install(DIRECTORY docs examples demo TYPE DOC PATTERN __pycache__ EXCLUDE)

if(NOT TARGET redpoll_tool)
    return()
endif()

install(TARGETS redpoll_tool)
file(CREATE_LINK redpoll "${PROJECT_BINARY_DIR}/ExecuteNetwork" SYMBOLIC)
install(FILES "${PROJECT_BINARY_DIR}/ExecuteNetwork" TYPE BIN)

# Bash looks for a command's completion under that command's name.
foreach(name redpoll ExecuteNetwork)
    install(FILES cli/completion/redpoll.bash RENAME ${name}
            DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
endforeach()
set(REDPOLL_ZSH_FOLDER "${CMAKE_INSTALL_DATADIR}/zsh/site-functions" CACHE STRING
    "Where zsh's completion is installed")
install(FILES cli/completion/_redpoll DESTINATION "${REDPOLL_ZSH_FOLDER}")
install(FILES cli/completion/redpoll.fish
        DESTINATION "${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d")

# The tool writes its own man page, so a cross build has one only if it can run the tool.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
    add_custom_command(OUTPUT redpoll.1 COMMAND redpoll_tool --manual > redpoll.1
                       DEPENDS redpoll_tool)
    add_custom_target(manual ALL DEPENDS redpoll.1)
    file(CONFIGURE OUTPUT ExecuteNetwork.1 CONTENT ".so man1/redpoll.1\n")
    install(FILES "${PROJECT_BINARY_DIR}/redpoll.1" "${PROJECT_BINARY_DIR}/ExecuteNetwork.1"
            DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
endif()
