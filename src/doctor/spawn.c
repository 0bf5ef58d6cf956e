#include "doctor/spawn.h"

#include <errno.h>
#include <link.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

#include "doctor/probe.h"

// Which loaded object holds this code, and how that can be started as a process.
typedef struct home {
    size_t objects_seen;
    const char *loader; // The program's dynamic loader.
    // The shared library that holds the code, if its entry point is rp_probe_main().
    const char *library;
    bool is_program;
} home;

// In a program that is started anew, this takes over before the program's own constructors.
__attribute__((constructor(101))) static void become_probe_if_asked(void)
{
    if (getenv(RP_PROBE_VARIABLE))
        rp_probe_main();
}

static int look_at_object(struct dl_phdr_info *object, size_t size, void *data)
{
    (void)size;
    home *found = data;
    bool is_program = found->objects_seen++ == 0, is_home = false;
    uintptr_t code = (uintptr_t)rp_probe_main - object->dlpi_addr;
    const ElfW(Ehdr) *header = NULL;
    for (size_t i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as numbers.
        const void *start = (const void *)(object->dlpi_addr + segment->p_vaddr);
        if (segment->p_type == PT_INTERP && is_program)
            found->loader = start;
        if (segment->p_type == PT_LOAD && segment->p_offset == 0)
            header = start;
        is_home |= segment->p_type == PT_LOAD && code - segment->p_vaddr < segment->p_memsz;
    }
    found->is_program = is_home && is_program;
    if (is_home && header && header->e_entry == code)
        found->library = object->dlpi_name;
    return is_home;
}

static int start_anew(char **environment, const posix_spawn_file_actions_t *actions, pid_t *out_id)
{
    home found = {0};
    dl_iterate_phdr(look_at_object, &found);
    if (found.is_program)
        return posix_spawn(out_id, "/proc/self/exe", actions, NULL,
                           (char *[]){"redpoll-doctor", NULL}, environment);
    if (!found.loader || !found.library) // It is linked into some other shared library.
        return ENOEXEC;
    return posix_spawn(out_id, found.loader, actions, NULL,
                       (char *[]){(char *)found.loader, (char *)found.library, NULL}, environment);
}

pid_t rp_probe_spawn(char **environment, int records, int printed, bool forks)
{
    const int sources[] = {[STDOUT_FILENO] = printed, printed, [RP_PROBE_DESCRIPTOR] = records};
    pid_t id = forks ? fork() : -1;
    if (id == 0) {
        for (int target = STDOUT_FILENO; target <= RP_PROBE_DESCRIPTOR; target++)
            dup2(sources[target], target);
        environ = environment;
        rp_probe_serve();
    }
    if (forks)
        return id;

    posix_spawn_file_actions_t actions;
    if ((errno = posix_spawn_file_actions_init(&actions)))
        return -1;
    int error = 0;
    for (int target = STDOUT_FILENO; !error && target <= RP_PROBE_DESCRIPTOR; target++)
        error = posix_spawn_file_actions_adddup2(&actions, sources[target], target);
    if (!error)
        error = start_anew(environment, &actions, &id);
    posix_spawn_file_actions_destroy(&actions);
    errno = error;
    return error ? -1 : id;
}
