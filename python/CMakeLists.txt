# The wheel holds the libraries, the tool, and cffi's tables of the headers' declarations.
find_package(Python REQUIRED COMPONENTS Interpreter)
set(tables "${CMAKE_CURRENT_BINARY_DIR}/_ffi.py")
execute_process(COMMAND "${Python_EXECUTABLE}" "${CMAKE_CURRENT_SOURCE_DIR}/redpoll/_headers.py"
                        "${PROJECT_SOURCE_DIR}/include" "${tables}"
                RESULT_VARIABLE failure)
if(failure)
    message(FATAL_ERROR "Python could not read the headers. It needs the package cffi.")
endif()
# The package opens the library by its path, and a wheel can hold no links.
set_property(TARGET redpoll PROPERTY VERSION)
set_property(TARGET redpoll PROPERTY SOVERSION)
set_property(TARGET tensorflowlite_c PROPERTY INSTALL_RPATH "$ORIGIN")
install(TARGETS redpoll tensorflowlite_c DESTINATION redpoll COMPONENT python)
install(FILES "${tables}" DESTINATION redpoll COMPONENT python)
install(TARGETS redpoll_tool DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT python)
install(PROGRAMS ExecuteNetwork DESTINATION "${SKBUILD_SCRIPTS_DIR}" COMPONENT python)
