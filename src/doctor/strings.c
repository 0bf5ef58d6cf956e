// Making texts and lists of them in a diagnosis's pool, from formats, files and variables.
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <string.h>
#include <unistd.h>

#include "base/os/environment.h"
#include "doctor/doctor.h"

enum {
    LONGEST_FILE = 256 << 10
};

static void *allocate(rp_diagnosis *d, size_t count, size_t element_size)
{
    void *memory = rp_pool_alloc(&d->pool, count, element_size);
    if (!memory)
        d->status = RP_ERROR_MEMORY;
    return memory;
}

const char *rp_doctor_format(rp_diagnosis *d, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const char *text = rp_pool_format_list(&d->pool, format, arguments);
    va_end(arguments);
    if (!text)
        d->status = RP_ERROR_MEMORY;
    return text ? text : "";
}

const char *rp_doctor_join(rp_diagnosis *d, const char *list, const char *item)
{
    return list ? rp_doctor_format(d, "%s, %s", list, item) : item;
}

void rp_doctor_append(rp_diagnosis *d, rp_text_list *list, const char *item)
{
    if (list->count == list->capacity) {
        const char **items = allocate(d, 2 * list->count + 8, sizeof *items);
        if (!items)
            return;
        for (size_t i = 0; i < list->count; i++)
            items[i] = list->items[i];
        *list = (rp_text_list){items, list->count, 2 * list->count + 8};
    }
    list->items[list->count++] = item;
}

rp_text_list rp_doctor_split(rp_diagnosis *d, const char *text, const char *separators)
{
    rp_text_list list = {0};
    for (size_t length; text && *(text += strspn(text, separators)); text += length) {
        length = strcspn(text, separators);
        rp_doctor_append(d, &list, rp_doctor_format(d, "%.*s", (int)length, text));
    }
    return list;
}

rp_text_list rp_doctor_glob(rp_diagnosis *d, const char *pattern)
{
    rp_text_list list = {0};
    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) == 0) {
        for (size_t i = 0; i < found.gl_pathc; i++)
            rp_doctor_append(d, &list, rp_doctor_format(d, "%s", found.gl_pathv[i]));
    }
    globfree(&found);
    return list;
}

const char *rp_doctor_read(rp_diagnosis *d, const char *path)
{
    char *buffer = rp_alloc_aligned(LONGEST_FILE);
    if (!buffer) {
        d->status = RP_ERROR_MEMORY;
        return NULL;
    }
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    ssize_t size = file < 0 ? -1 : read(file, buffer, LONGEST_FILE);
    int error = errno;
    if (file >= 0)
        close(file);
    const char *text = size < 0 ? NULL : rp_doctor_format(d, "%.*s", (int)size, buffer);
    rp_free(buffer);
    errno = error;
    return text;
}

const char *rp_doctor_variable(const char *name)
{
    const char *value = rp_environment(name);
    return value && *value ? value : NULL;
}
