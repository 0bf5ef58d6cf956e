#include "runtime/devices.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/budget.h"
#include "base/numbers.h"
#include "base/spelling.h"

typedef rp_status (*backend_opener)(const char *spec, const rp_backend_options *options,
                                    rp_backend **out_backend);

typedef struct device_kind {
    const char *name;
    backend_opener open;
    bool has_index;
} device_kind;

static rp_status open_cpu(const char *spec, const rp_backend_options *options,
                          rp_backend **out_backend)
{
    (void)spec;
    return rp_cpu_backend_create(options, out_backend);
}

static rp_status open_reference(const char *spec, const rp_backend_options *options,
                                rp_backend **out_backend)
{
    (void)spec;
    return rp_reference_backend_create(options, out_backend);
}

static rp_status open_gpu(const char *spec, const rp_backend_options *options,
                          rp_backend **out_backend)
{
    return options->terms.preview ? rp_preview_backend_create(spec, options, out_backend)
                                  : rp_gpu_backend_create(spec, options, out_backend);
}

static const device_kind kinds[] = {
    {"auto", open_gpu, false},  {"cpu", open_cpu, false},   {"reference", open_reference, false},
    {"vulkan", open_gpu, true}, {"opencl", open_gpu, true},
};

static const device_kind *const automatic = &kinds[0];
static const device_kind *const cpu = &kinds[1];

typedef struct request {
    const device_kind *kind;
    char spec[32];
} request;

static bool is_index(const char *text, bool any_number)
{
    size_t digits = strspn(text, any_number ? "0123456789" : "0");
    return digits > 0 && text[digits] == '\0';
}

static rp_hint suggest_kind(const char *spec)
{
    // What other runtimes call a GPU.
    static const char *const foreign_names[] = {"gpu", "GpuAcc", "cuda"};
    char name[sizeof(request)];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(spec, ":"), spec);
    for (size_t i = 0; i < RP_COUNT_OF(foreign_names); i++) {
        if (strcasecmp(name, foreign_names[i]) == 0)
            return rp_did_you_mean(automatic->name);
    }
    const char *best = NULL;
    for (size_t i = 0; i < RP_COUNT_OF(kinds); i++)
        best = rp_suggest(name, best, kinds[i].name);
    return rp_did_you_mean(best);
}

static rp_status parse_request(const char *text, size_t length, request *out_request)
{
    for (; length && *text == ' '; length--)
        text++;
    while (length && text[length - 1] == ' ')
        length--;
    snprintf(out_request->spec, sizeof out_request->spec, "%.*s", (int)length, text);

    const char *spec = out_request->spec;
    size_t name_length = strcspn(spec, ":");
    for (size_t i = 0; i < RP_COUNT_OF(kinds) && length < sizeof out_request->spec; i++) {
        out_request->kind = &kinds[i];
        if (strlen(kinds[i].name) == name_length && !strncmp(spec, kinds[i].name, name_length) &&
            (!spec[name_length] || is_index(spec + name_length + 1, kinds[i].has_index)))
            return RP_OK;
    }
    return rp_fail(
        RP_ERROR_ARGUMENT,
        "expected the device auto, cpu, reference, vulkan[:N] or opencl[:N], got '%.*s'%s",
        (int)length, text, suggest_kind(spec).text);
}

// A device that is named again, as the CPU is in "auto,cpu", would only be opened twice.
static void add_request(request *requests, size_t *count, request added)
{
    for (size_t i = 0; i < *count; i++) {
        if (strcmp(requests[i].spec, added.spec) == 0)
            return;
    }
    requests[(*count)++] = added;
}

static rp_status parse_requests(const char *devices, request *requests, size_t *out_count)
{
    *out_count = 0;
    for (const char *text = devices;; text++) {
        if (*out_count + 2 > RP_MAX_SESSION_DEVICES)
            return rp_fail(RP_ERROR_LIMIT, "'%s' names too many devices", devices);
        size_t length = strcspn(text, ",");
        request next;
        RP_TRY(parse_request(text, length, &next));
        add_request(requests, out_count, next);
        if (next.kind == automatic)
            add_request(requests, out_count, (request){cpu, "cpu"});
        text += length;
        if (!*text)
            return RP_OK;
    }
}

static rp_status pass_over(const request *absent, rp_memory_pool *pool, rp_backend_list *list)
{
    if (absent->kind == automatic)
        rp_log(RP_LOG_INFO, "using no GPU: %s", rp_last_error());
    else
        rp_log(RP_LOG_WARNING, "going on without %s: %s", absent->spec, rp_last_error());
    // "auto" does not ask for a GPU, so going without one is no fallback.
    if (list->count > 0 || list->fallback || absent->kind == automatic)
        return RP_OK;
    list->fallback = rp_pool_format(pool, "%s", rp_last_error());
    return list->fallback ? RP_OK : RP_ERROR_MEMORY;
}

rp_status rp_backend_list_open(const char *devices, const rp_backend_options *options,
                               rp_memory_pool *pool, rp_backend_list *out_list)
{
    *out_list = (rp_backend_list){0};
    request requests[RP_MAX_SESSION_DEVICES];
    size_t count;
    RP_TRY(parse_requests(devices, requests, &count));

    bool is_automatic = requests[0].kind == automatic;
    for (size_t i = is_automatic; i < count; i++) {
        const request *next = &requests[i];
        rp_status status =
            next->kind->open(next->spec, options, &out_list->backends[out_list->count]);
        bool is_last_chance = out_list->count == 0 && i + 1 == count;
        if (status == RP_OK)
            out_list->count++;
        else if (next->kind->open != open_gpu || !rp_is_drivers_failure(status) || is_last_chance)
            return status;
        else
            RP_TRY(pass_over(next, pool, out_list));
    }
    RP_TRY(rp_reference_backend_create(options, &out_list->host));

    // A profile asks what a board's GPU would do, so there is nothing to put off.
    bool has_profile = options->terms.device_profile || options->terms.preview;
    out_list->defers_gpu = is_automatic && (has_profile || rp_device_may_exist());
    if (is_automatic && !out_list->defers_gpu)
        rp_log(RP_LOG_INFO, "using no GPU: the system has no GPU's device node" RP_DOCTOR_ADVICE);
    return has_profile ? rp_backend_list_open_deferred(out_list, options) : RP_OK;
}

rp_status rp_backend_list_open_deferred(rp_backend_list *list, const rp_backend_options *options)
{
    if (!list->defers_gpu)
        return RP_OK;
    rp_backend *gpu;
    rp_status status = open_gpu(automatic->name, options, &gpu);
    if (status != RP_OK) {
        RP_TRY(rp_budget_check());
        if (!rp_is_drivers_failure(status))
            return status;
        rp_log(RP_LOG_INFO, "using no GPU: %s", rp_last_error());
    } else {
        rp_backend_list_prefer(list, gpu);
        list->auto_gpu = gpu;
    }
    list->defers_gpu = false;
    return RP_OK;
}

void rp_backend_list_close(rp_backend_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        list->backends[i]->ops->destroy(list->backends[i]);
    if (list->host)
        list->host->ops->destroy(list->host);
    *list = (rp_backend_list){0};
}

void rp_backend_list_prefer(rp_backend_list *list, rp_backend *backend)
{
    rp_backend_list_remove(list, backend);
    memmove(list->backends + 1, list->backends, list->count++ * sizeof(rp_backend *));
    list->backends[0] = backend;
}

void rp_backend_list_remove(rp_backend_list *list, const rp_backend *backend)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        if (list->backends[i] != backend)
            list->backends[kept++] = list->backends[i];
    }
    list->count = kept;
    if (list->auto_gpu == backend)
        list->auto_gpu = NULL;
}

rp_status rp_backend_allocate(rp_backend *home, size_t size, rp_tensor **out_tensor)
{
    return home ? rp_backend_note(home, home->ops->allocate(home, size, out_tensor))
                : rp_tensor_create(RP_UINT8, 1, &(int64_t){(int64_t)size}, out_tensor);
}
