// The diagnosis, and the texts and lists that it is made of.
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/os/environment.h"
#include "doctor/probe.h"

enum {
    DEFAULT_SECONDS = 20,
    MOST_SECONDS = 86400,
    LONGEST_FILE = 256 << 10,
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

void rp_doctor_add(rp_diagnosis *d, rp_check_outcome outcome, const char *code, const char *subject,
                   const char *message, const char *remedy)
{
    if (d->is_probe) {
        const char *texts[] = {rp_check_outcome_name(outcome), code, subject, message,
                               remedy ? remedy : ""};
        rp_probe_send(RP_RECORD_CHECK, texts, RP_COUNT_OF(texts));
    } else if (rp_reserve(&d->checks, &d->check_capacity, d->check_count + 1, sizeof(rp_check))) {
        subject = rp_doctor_format(d, "%s", subject);
        d->checks[d->check_count++] = (rp_check){outcome, d->part, code, subject, message, remedy};
    } else {
        d->status = RP_ERROR_MEMORY;
    }
}

void rp_doctor_pass(rp_diagnosis *d, const char *code, const char *subject, const char *message)
{
    rp_doctor_add(d, RP_CHECK_PASSED, code, subject, message, NULL);
}

bool rp_doctor_has_failed(const rp_diagnosis *d, size_t first)
{
    for (size_t i = first; i < d->check_count; i++) {
        if (d->checks[i].outcome == RP_CHECK_FAILED)
            return true;
    }
    return false;
}

// As rp_device_open() chooses: the best of the first API that has a GPU to use.
static const rp_examined_device *find_default(const rp_diagnosis *d)
{
    const rp_examined_device *best = NULL, *next;
    for (size_t i = 0; (next = rp_diagnosis_get_device(d, i)); i++) {
        const rp_device_info *info = next->info;
        if (next->is_tested && info->kind != RP_DEVICE_SOFTWARE &&
            (!best || (info->api == best->info->api && info->kind < best->info->kind)))
            best = next;
    }
    return best;
}

static void conclude(rp_diagnosis *d)
{
    const rp_examined_device *gpu = find_default(d);
    d->part = "auto";
    if (!gpu)
        rp_doctor_pass(d, "default", "cpu", "no GPU is usable, so models run on the CPU");
    else if (gpu->works)
        rp_doctor_pass(d, "default", gpu->info->spec,
                       "a model runs on this GPU, or on the CPU where that measures faster");
    else
        rp_doctor_add(
            d, RP_CHECK_FAILED, "default-failed", gpu->info->spec,
            "models would run on this GPU, but it fails the self-test",
            rp_doctor_format(d, "Until it is mended, use -d cpu, or: export REDPOLL_DENY='%s'",
                             gpu->info->name));
}

static rp_status examine(rp_diagnosis *d, const rp_diagnosis_options *options)
{
    RP_TRY(rp_options_read(options, &d->options, sizeof d->options, "rp_diagnosis_options"));
    double seconds = d->options.timeout;
    if (!(seconds >= 0))
        return rp_fail(RP_ERROR_ARGUMENT, "expected a time from 0 up, but got %g seconds", seconds);
    d->options.timeout = seconds > 0 ? RP_MIN(seconds, MOST_SECONDS) : DEFAULT_SECONDS;
    const char *root = rp_doctor_variable("REDPOLL_DOCTOR_ROOT");
    d->root = root ? root : "";

    rp_doctor_check_system(d);
    rp_doctor_walk(d, &rp_vulkan_driver);
    rp_doctor_walk(d, &rp_opencl_driver);
    rp_doctor_check_cpu(d);
    conclude(d);
    rp_doctor_write_text(d);
    return d->status == RP_OK ? RP_OK : rp_fail_memory();
}

rp_status rp_diagnosis_create(const rp_diagnosis_options *options, rp_diagnosis **out_diagnosis)
{
    if (!out_diagnosis)
        return rp_fail(RP_ERROR_ARGUMENT, "out_diagnosis is NULL");
    *out_diagnosis = NULL;
    rp_diagnosis *d = rp_alloc(1, sizeof *d);
    if (!d)
        return RP_ERROR_MEMORY;
    rp_status status = examine(d, options);
    if (status == RP_OK)
        *out_diagnosis = d;
    else
        rp_diagnosis_release(d);
    return status;
}

void rp_diagnosis_release(rp_diagnosis *diagnosis)
{
    if (!diagnosis)
        return;
    for (size_t i = 0; i < diagnosis->device_count; i++)
        rp_free(diagnosis->devices[i].details);
    rp_free(diagnosis->devices);
    rp_free(diagnosis->checks);
    rp_pool_free(&diagnosis->pool);
    rp_free(diagnosis);
}

const char *rp_diagnosis_get_text(const rp_diagnosis *diagnosis)
{
    return diagnosis->text;
}

const rp_check *rp_diagnosis_get_check(const rp_diagnosis *diagnosis, size_t index)
{
    return index < diagnosis->check_count ? &diagnosis->checks[index] : NULL;
}

const rp_examined_device *rp_diagnosis_get_device(const rp_diagnosis *diagnosis, size_t index)
{
    return index < diagnosis->device_count ? &diagnosis->devices[index].base : NULL;
}

const char *rp_check_outcome_name(rp_check_outcome outcome)
{
    switch (outcome) {
    case RP_CHECK_PASSED: return "passed";
    case RP_CHECK_WARNING: return "warning";
    default: return "failed";
    }
}
