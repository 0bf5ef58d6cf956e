redpoll_add_part(redpoll_doctor outcome.c)
if(NOT REDPOLL_DOCTOR)
    target_sources(redpoll_doctor PRIVATE absent.c)
    return()
endif()

target_sources(redpoll_doctor PRIVATE
    chain.c checks.c child.c diagnosis.c libraries.c manifests.c nodes.c pipe.c probe.c report.c
    self_test.c spawn.c strings.c system.c)
if(REDPOLL_GPU)
    target_sources(redpoll_doctor PRIVATE loading.c)
    target_compile_definitions(redpoll_doctor PRIVATE RP_HAS_GPU)
    redpoll_add_kernel(redpoll_doctor rp_doctor_step_code step.kernel)
endif()

# The dynamic loader can then run the shared library as a probe.
target_link_options(redpoll PRIVATE "LINKER:--entry=rp_probe_main")
