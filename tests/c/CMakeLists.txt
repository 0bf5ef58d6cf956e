find_library(CMOCKA_LIBRARY cmocka REQUIRED)

# Each test_*.c is one program, and may use the library's insides. The other files support them.
file(GLOB tests CONFIGURE_DEPENDS */test_*.c)
file(GLOB support CONFIGURE_DEPENDS support/*.c)

add_compile_definitions(HAS_GPU_SUPPORT=$<BOOL:${REDPOLL_GPU}>)
add_subdirectory(kernels)
if(REDPOLL_GPU)
    add_subdirectory(fakes)
    add_subdirectory(rigging)
else()
    list(FILTER tests EXCLUDE REGEX "/test_(rigged_|device_|gpu|tuning)[^/]*$")
endif()
if(NOT REDPOLL_DOCTOR)
    list(FILTER tests EXCLUDE REGEX "/test_doctor.c$")
endif()

add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(test_support PUBLIC test_kernels redpoll_static redpoll_internal ${CMOCKA_LIBRARY})

# The device layer's tests need nothing above it, which keeps their ThreadSanitizer build short.
add_library(device_test_support STATIC support/devices.c support/testing.c
            $<TARGET_OBJECTS:redpoll_base> $<TARGET_OBJECTS:redpoll_device>)
target_include_directories(device_test_support PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(device_test_support PUBLIC test_kernels redpoll_internal ${CMOCKA_LIBRARY})

# LeakSanitizer can misjudge where a loaded driver's thread-local storage lies, and then crashes.
set(leak_options "suppressions=${PROJECT_SOURCE_DIR}/tests/leaks.supp:intercept_tls_get_addr=0")

foreach(source ${tests})
    get_filename_component(name ${source} NAME_WE)
    add_executable(${name} ${source})
    if(name MATCHES "^test_device_")
        target_link_libraries(${name} PRIVATE device_test_support)
    elseif(name MATCHES "^test_rigged_")
        target_link_libraries(${name} PRIVATE rigging test_support)
    else()
        target_link_libraries(${name} PRIVATE test_support)
    endif()
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "LSAN_OPTIONS=${leak_options}")
endforeach()
if(TARGET test_tuning)
    target_compile_definitions(test_tuning PRIVATE RP_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
endif()
# This test links the stand-in of a build without the doctor, whichever build this is.
target_sources(test_no_doctor PRIVATE "${PROJECT_SOURCE_DIR}/src/doctor/absent.c")
target_compile_definitions(test_operator_page PRIVATE RP_SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")

# Programs that take arguments, and that CTest does not run.
foreach(name check_models time_algorithms)
    add_executable(${name} programs/${name}.c)
    target_link_libraries(${name} PRIVATE test_support)
endforeach()
