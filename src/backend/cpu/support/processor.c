#include "backend/cpu/support/processor.h"

#include <stdio.h>
#include <string.h>

#include "backend/cpu/simd/simd_narrow.h"
#include "base/numbers.h"
#include "base/os/environment.h"
#include "base/os/processor.h"

#if defined(__x86_64__)

#include <cpuid.h>

// Every processor with AVX2 and FMA has F16C too.
static bool has_avx2(void)
{
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
}

static bool has_avx_vnni(void)
{
    unsigned features, unused;
    return has_avx2() && __get_cpuid_count(7, 1, &features, &unused, &unused, &unused) &&
           (features >> 4 & 1);
}

static bool has_avx512(void)
{
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

static bool has_avx512_vnni(void)
{
    return has_avx512() && __builtin_cpu_supports("avx512vnni");
}

static const rp_cpu_level levels[] = {
    {"sse2", NULL, &rp_simd_baseline, &rp_integer_baseline, &rp_narrow_baseline},
    {"avx2", has_avx2, &rp_simd_avx2, &rp_integer_avx2, &rp_narrow_avx2},
    {"avxvnni", has_avx_vnni, &rp_simd_avx2, &rp_integer_avx_vnni, &rp_narrow_avx_vnni},
    {"avx512", has_avx512, &rp_simd_avx512, &rp_integer_avx512, &rp_narrow_avx512},
    {"avx512vnni", has_avx512_vnni, &rp_simd_avx512, &rp_integer_avx512_vnni,
     &rp_narrow_avx512_vnni},
};

#elif defined(__aarch64__)

static bool has_dot_product(void)
{
    return rp_processor_has(RP_PROCESSOR_DOT_PRODUCT);
}

static bool has_int8_matrices(void)
{
    return has_dot_product() && rp_processor_has(RP_PROCESSOR_INT8_MATRICES);
}

static const rp_cpu_level levels[] = {
    {"neon", NULL, &rp_simd_baseline, &rp_integer_baseline, &rp_narrow_baseline},
    {"neondot", has_dot_product, &rp_simd_baseline, &rp_integer_neon_dot, &rp_narrow_neon_dot,
     &rp_half_neon},
    {"neoni8mm", has_int8_matrices, &rp_simd_baseline, &rp_integer_neon_i8mm, &rp_narrow_neon_i8mm,
     &rp_half_neon},
};

#elif defined(__arm__)

static bool has_neon(void)
{
    return rp_processor_has(RP_PROCESSOR_NEON);
}

static const rp_cpu_level levels[] = {
    {"portable", NULL, &rp_simd_baseline, &rp_integer_baseline, &rp_narrow_baseline},
    {"neon", has_neon, &rp_simd_neon, &rp_integer_neon, &rp_narrow_neon},
};

#else

static const rp_cpu_level levels[] = {
    {"portable", NULL, &rp_simd_baseline, &rp_integer_baseline, &rp_narrow_baseline},
};

#endif

static bool is_present(const rp_cpu_level *level)
{
    return !level->is_present || level->is_present();
}

const rp_cpu_level *rp_cpu_level_at(size_t index)
{
    for (size_t i = 0; i < RP_COUNT_OF(levels); i++)
        if (is_present(&levels[i]) && index-- == 0)
            return &levels[i];
    return NULL;
}

rp_status rp_cpu_level_choose(const rp_cpu_level **out_level)
{
    const char *cap = rp_environment("REDPOLL_CPU_LEVEL");
    *out_level = &levels[0];
    char names[128] = "";
    for (size_t i = 0; i < RP_COUNT_OF(levels); i++) {
        if (is_present(&levels[i]))
            *out_level = &levels[i];
        if (cap && strcmp(cap, levels[i].name) == 0)
            return RP_OK;
        size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "", levels[i].name);
    }
    if (cap && *cap)
        return rp_fail(RP_ERROR_ARGUMENT, "REDPOLL_CPU_LEVEL is '%s': expected one of %s", cap,
                       names);
    return RP_OK;
}

rp_cpu_name_string rp_cpu_name(void)
{
    rp_cpu_name_string name = {"CPU"};
#if defined(__x86_64__)
    unsigned words[13] = {0};
    for (unsigned i = 0, *word = words; i < 3; i++, word += 4)
        __get_cpuid(0x80000002 + i, word, word + 1, word + 2, word + 3);
    const char *brand = (const char *)words + strspn((const char *)words, " ");
    size_t length = strlen(brand);
    while (length && brand[length - 1] == ' ')
        length--;
    if (length)
        snprintf(name.text, sizeof name.text, "%.*s", (int)length, brand);
#endif
    return name;
}
