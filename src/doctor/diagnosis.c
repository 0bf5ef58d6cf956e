// The public calls: they run every check in order, draw the conclusion, and hand out the results.
#include "base/numbers.h"
#include "doctor/doctor.h"

enum {
    DEFAULT_SECONDS = 20,
    MOST_SECONDS = 86400,
};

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
