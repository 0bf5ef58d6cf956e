#include "backend/cpu/support/cores.h"

#include <stdio.h>
#include <string.h>

#include "backend/cpu/support/processor.h"
#include "base/numbers.h"

enum {
    ARM = 0x41,
    QUALCOMM = 0x51,
    USUAL_CACHE_SIZE = 256 << 10, // For a system that does not say.
    LEAST_CACHE_SIZE = 128 << 10,
    MOST_CACHE_SIZE = 2 << 20,
};

typedef struct core_model {
    unsigned implementer, part;
    const char *name;
    bool is_little; // Whether it is the small core of the chips that pair it with another.
} core_model;

// Names are part of tuning keys, so a name that changes loses its users' tuning results.
static const core_model models[] = {
    {ARM, 0xb76, "ARM1176"},
    {ARM, 0xc05, "Cortex-A5", true},
    {ARM, 0xc07, "Cortex-A7", true},
    {ARM, 0xc08, "Cortex-A8"},
    {ARM, 0xc09, "Cortex-A9"},
    {ARM, 0xc0d, "Cortex-A17"}, // It was first sold as the A12.
    {ARM, 0xc0e, "Cortex-A17"},
    {ARM, 0xc0f, "Cortex-A15"},
    {ARM, 0xd03, "Cortex-A53", true},
    {ARM, 0xd04, "Cortex-A35", true},
    {ARM, 0xd05, "Cortex-A55", true},
    {ARM, 0xd07, "Cortex-A57"},
    {ARM, 0xd08, "Cortex-A72"},
    {ARM, 0xd09, "Cortex-A73"},
    {ARM, 0xd0a, "Cortex-A75"},
    {ARM, 0xd0b, "Cortex-A76"},
    {ARM, 0xd0c, "Neoverse-N1"},
    {ARM, 0xd0d, "Cortex-A77"},
    {ARM, 0xd40, "Neoverse-V1"},
    {ARM, 0xd41, "Cortex-A78"},
    {ARM, 0xd42, "Cortex-A78AE"},
    {ARM, 0xd44, "Cortex-X1"},
    {ARM, 0xd46, "Cortex-A510", true},
    {ARM, 0xd47, "Cortex-A710"},
    {ARM, 0xd48, "Cortex-X2"},
    {ARM, 0xd49, "Neoverse-N2"},
    {ARM, 0xd4b, "Cortex-A78C"},
    {ARM, 0xd4d, "Cortex-A715"},
    {ARM, 0xd4e, "Cortex-X3"},
    {ARM, 0xd4f, "Neoverse-V2"},
    {ARM, 0xd80, "Cortex-A520", true},
    {ARM, 0xd81, "Cortex-A720"},
    {ARM, 0xd82, "Cortex-X4"},
    {ARM, 0xd84, "Neoverse-V3"},
    {ARM, 0xd85, "Cortex-X925"},
    {ARM, 0xd87, "Cortex-A725"},
    {QUALCOMM, 0x800, "Kryo 2xx Gold"},
    {QUALCOMM, 0x801, "Kryo 2xx Silver", true},
    {QUALCOMM, 0x802, "Kryo 3xx Gold"},
    {QUALCOMM, 0x803, "Kryo 3xx Silver", true},
    {QUALCOMM, 0x804, "Kryo 4xx Gold"},
    {QUALCOMM, 0x805, "Kryo 4xx Silver", true},
};

static const core_model *model_of(const rp_core_kind *kind)
{
    for (size_t i = 0; i < RP_COUNT_OF(models); i++)
        if (models[i].implementer == kind->implementer && models[i].part == kind->part)
            return &models[i];
    return NULL;
}

// A model that the table lacks is little if the system rates it under 60% of the fastest core.
static bool is_little(const rp_core_kind *kind)
{
    const core_model *model = model_of(kind);
    return model ? model->is_little : kind->capacity && kind->capacity < RP_FULL_CAPACITY * 0.6;
}

// The cores that the process may use, less the little ones. Where all of a machine's cores are of
// little models, they count as big.
static rp_core_set big_cores(const rp_processor *processor)
{
    rp_core_set big = processor->allowed;
    bool has_big_kind = false;
    for (size_t i = 0; i < processor->kind_count; i++) {
        if (is_little(&processor->kinds[i]))
            big = rp_core_set_without(big, &processor->kinds[i].cores);
        else
            has_big_kind = true;
    }
    return has_big_kind ? big : processor->allowed;
}

static rp_status parse_list(const char *wanted, const rp_core_set *allowed, rp_core_set *out_set)
{
    if (!rp_core_set_parse(wanted, out_set))
        return rp_fail(RP_ERROR_ARGUMENT,
                       "expected the cores as big, little, all, or a list such as 0,4-7, but got "
                       "'%s'",
                       wanted);
    rp_core_set absent = rp_core_set_without(*out_set, allowed);
    if (rp_core_set_count(&absent))
        return rp_fail(RP_ERROR_ARGUMENT, "cannot run on cores %s: this process may use only %s",
                       rp_core_set_text(&absent).text, rp_core_set_text(allowed).text);
    return RP_OK;
}

static rp_status choose_set(const rp_processor *processor, const char *wanted, uint32_t threads,
                            rp_core_set *out_set)
{
    const rp_core_set *allowed = &processor->allowed;
    rp_core_set big = big_cores(processor);
    if (!wanted || !*wanted)
        *out_set = rp_core_set_count(&big) >= RP_MAX(threads, 1) ? big : *allowed;
    else if (strcmp(wanted, "all") == 0)
        *out_set = *allowed;
    else if (strcmp(wanted, "big") == 0)
        *out_set = big;
    else if (strcmp(wanted, "little") == 0)
        *out_set = rp_core_set_without(*allowed, &big);
    else
        return parse_list(wanted, allowed, out_set);

    if (rp_core_set_count(out_set) == 0 && rp_core_set_count(allowed) > 0)
        return rp_fail(RP_ERROR_ARGUMENT,
                       "none of the cores that this process may use (%s) is a %s one",
                       rp_core_set_text(allowed).text, wanted);
    return RP_OK;
}

// Adds a kind of core to the name, and lowers the cache's size to that kind's.
static void describe_kind(const rp_core_kind *kind, rp_cpu_cores *cores)
{
    size_t length = strlen(cores->name), room = sizeof cores->name - length;
    const char *separator = length ? " + " : "";
    const core_model *model = model_of(kind);
    if (model)
        snprintf(cores->name + length, room, "%s%s", separator, model->name);
    else
        snprintf(cores->name + length, room, "%sArm core %02x:%03x", separator, kind->implementer,
                 kind->part);
    size_t size = kind->cache_size ? kind->cache_size : USUAL_CACHE_SIZE;
    cores->cache_size = length ? RP_MIN(cores->cache_size, size) : size;
}

rp_status rp_cpu_cores_choose(const rp_processor *processor, const char *wanted, uint32_t threads,
                              rp_cpu_cores *out_cores)
{
    *out_cores = (rp_cpu_cores){.cache_size = processor->cache_size ? processor->cache_size
                                                                    : USUAL_CACHE_SIZE};
    RP_TRY(choose_set(processor, wanted, threads, &out_cores->set));
    out_cores->is_confined =
        rp_core_set_count(&out_cores->set) < rp_core_set_count(&processor->allowed);

    // Chips number their little cores first, as a rule, and the name begins with the biggest.
    for (size_t i = processor->kind_count; i-- > 0;) {
        rp_core_set used = rp_core_set_within(out_cores->set, &processor->kinds[i].cores);
        if (rp_core_set_count(&used))
            describe_kind(&processor->kinds[i], out_cores);
    }
    if (!*out_cores->name)
        snprintf(out_cores->name, sizeof out_cores->name, "%s", rp_cpu_name().text);
    out_cores->cache_size = RP_CLAMP(out_cores->cache_size, LEAST_CACHE_SIZE, MOST_CACHE_SIZE);
    return RP_OK;
}

// A thread that the application keeps away from all the chosen cores stays where it is.
rp_core_set rp_cpu_cores_enter(const rp_cpu_cores *cores)
{
    if (!cores->is_confined)
        return (rp_core_set){0};
    rp_core_set before = rp_thread_cores(), during = rp_core_set_within(before, &cores->set);
    if (rp_core_set_count(&during))
        rp_thread_set_cores(&during);
    return before;
}

void rp_cpu_cores_leave(const rp_cpu_cores *cores, const rp_core_set *before)
{
    if (cores->is_confined)
        rp_thread_set_cores(before);
}
