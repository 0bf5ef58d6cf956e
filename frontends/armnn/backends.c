#include <string.h>

#include "armnn/armnn.h"
#include "support/console.h"
#include "support/text.h"

static const struct {
    const char *backend;
    const char *device; // NULL stands for the best GPU.
} translations[] = {{"GpuAcc", NULL}, {"CpuAcc", "cpu"}, {"CpuRef", "reference"}};

// A GPU that is emulated in software is slower than any other back end, so it is the last resort.
static const char *find_gpu(bool is_alone, rp_device **gpu)
{
    if (*gpu || rp_device_open("auto", NULL, gpu) == RP_OK)
        return rp_device_get_info(*gpu)->spec;
    const char *reason = format("%s", rp_last_error());
    if (!is_alone) {
        warning("going on without GpuAcc: %s", reason);
        return NULL;
    }
    if (rp_device_open("vulkan", NULL, gpu) != RP_OK &&
        rp_device_open("opencl", NULL, gpu) != RP_OK)
        fail("GpuAcc has no device: %s. Add CpuAcc to go on without it", reason);
    const rp_device_info *info = rp_device_get_info(*gpu);
    warning("GpuAcc is %s (%s), which is emulated in software", info->spec, info->name);
    return info->spec;
}

static const char *translate(const char *backend, bool is_alone, rp_device **gpu)
{
    const char *best = NULL;
    for (size_t i = 0; i < COUNT_OF(translations); i++) {
        if (strcmp(backend, translations[i].backend) == 0)
            return translations[i].device ? translations[i].device : find_gpu(is_alone, gpu);
        best = rp_suggest(backend, best, translations[i].backend);
    }
    // Our own names have no capitals, and the library judges those.
    if (best || (*backend >= 'A' && *backend <= 'Z'))
        fail_usage("expected the back end GpuAcc, CpuAcc or CpuRef, but got '%s'%s", backend,
                   did_you_mean(best));
    return backend;
}

const char *choose_devices(const word_list *backends, rp_device **gpu)
{
    word_list distinct = {0};
    for (size_t i = 0; i < backends->count; i++) {
        if (find_word(&distinct, backends->words[i]) == distinct.count)
            add_word(&distinct, backends->words[i]);
    }
    word_list devices = {0};
    for (size_t i = 0; i < distinct.count; i++) {
        const char *device = translate(distinct.words[i], distinct.count == 1, gpu);
        if (device)
            add_word(&devices, device);
    }
    return join(&devices, ",");
}
