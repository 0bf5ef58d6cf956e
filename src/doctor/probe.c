// What a probe does, in its own process.
#include "doctor/probe.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/numbers.h"

// Passes on the errors that the library logs, such as the validation layer's. They reach the parent
// as what the driver printed.
static void pass_on_error(void *unused, rp_log_level level, const char *message)
{
    (void)unused, (void)level;
    if (write(STDERR_FILENO, message, strlen(message)) < 0)
        _exit(RP_CANNOT_PROBE);
}

static void leave_at_once(void)
{
    _exit(EXIT_FAILURE);
}

// Resets the host program's signal handling and bypasses its exit handlers, since none of its code
// may run in a probe.
static void shed_host(void)
{
    static const int fatal[] = {SIGABRT, SIGALRM, SIGBUS,  SIGCHLD, SIGFPE,
                                SIGILL,  SIGINT,  SIGSEGV, SIGTERM};
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (size_t i = 0; i < RP_COUNT_OF(fatal); i++)
        signal(fatal[i], SIG_DFL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0});
    atexit(leave_at_once);
    fcntl(RP_PROBE_DESCRIPTOR, F_SETFD, FD_CLOEXEC);
#if defined(__x86_64__) || defined(__i386__)
    __builtin_cpu_init(); // Its constructor has not run.
#endif
}

_Noreturn void rp_probe_serve(void)
{
    char *order = getenv(RP_PROBE_VARIABLE);
    struct stat pipe;
    if (!order || fstat(RP_PROBE_DESCRIPTOR, &pipe) != 0 || !S_ISFIFO(pipe.st_mode))
        _exit(RP_CANNOT_PROBE);
    shed_host();

    const char *root = rp_doctor_variable("REDPOLL_DOCTOR_ROOT");
    rp_diagnosis d = {.is_probe = true, .root = root ? root : ""};
    rp_probe probe = {0};
    probe.kind = (rp_probe_kind)strtol(order, &order, 10);
    probe.api = (rp_api)strtol(order, &order, 10);
    rp_probe_set_step_limit((unsigned)strtoul(order, &order, 10));
    probe.argument = rp_doctor_format(&d, "%s", order + (*order == ' '));
    const char *answer = "";
    unsetenv(RP_PROBE_VARIABLE);
    rp_probe_step("starting");
    rp_log_set_callback(pass_on_error, NULL, RP_LOG_ERROR);

    if (probe.kind == RP_PROBE_SELF_TEST)
        rp_doctor_self_test(&d, probe.argument);
#ifdef RP_HAS_GPU
    else
        answer = rp_probe_drivers(&d, &probe);
#endif
    rp_probe_send(RP_RECORD_ANSWER, &answer, 1);
    _exit(EXIT_SUCCESS);
}

#if defined(__x86_64__) || defined(__i386__)
__attribute__((force_align_arg_pointer)) // An entry point has no return address on its stack.
#endif
_Noreturn void
rp_probe_main(void)
{
    // A program with privileges takes no such order from the environment that it started with.
    if (getauxval(AT_SECURE))
        _exit(RP_CANNOT_PROBE);
    rp_probe_serve();
}
