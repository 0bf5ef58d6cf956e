#include "support.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "support/scratch.h"
#include "support/text.h"

// A large allocation fails, as on a small board. libFuzzer itself needs 20 MB.
// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizer chooses this name.
RP_API const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "allocator_may_return_null=1:max_allocation_size_mb=32";
}
// NOLINTEND(bugprone-reserved-identifier)

void promise(bool holds, const char *what)
{
    if (holds)
        return;
    fprintf(stderr, "broken promise: %s\nlatest message: %s\n", what, rp_last_error());
    abort();
}

const char *as_file(const void *data, size_t size)
{
    static int descriptor;
    static char path[32];
    if (!*path) {
        descriptor = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    promise(pwrite(descriptor, data, size, 0) == (ssize_t)size &&
                ftruncate(descriptor, (off_t)size) == 0,
            "a file in memory can be written");
    return path;
}

static bool has_no_control_character(const char *text)
{
    while ((unsigned char)*text >= ' ' && *text != 0x7f)
        text++;
    return !*text;
}

void read_as_input(const char *extension, bytes file, const rp_port *port)
{
    rp_tensor *tensor = NULL;
    const char *problem = find_format(extension)->read(file, port, &(file_settings){0}, &tensor);
    if (problem) {
        promise(*problem && !tensor, "a refusal has a reason and no tensor");
        promise(has_no_control_character(json_string(problem)) &&
                    has_no_control_character(dot_string(problem)),
                "quoted text is plain");
    } else {
        promise(rp_tensor_dtype(tensor) == port->dtype, "an input has its port's type");
    }
    rp_tensor_release(tensor);
    scratch_free_since(NULL);
}
