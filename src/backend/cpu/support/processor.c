#include "backend/cpu/support/processor.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/numbers.h"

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
    {"sse2", NULL, &rp_simd_baseline, &rp_integer_baseline},
    {"avx2", has_avx2, &rp_simd_avx2, &rp_integer_avx2},
    {"avxvnni", has_avx_vnni, &rp_simd_avx2, &rp_integer_avx_vnni},
    {"avx512", has_avx512, &rp_simd_avx512, &rp_integer_avx512},
    {"avx512vnni", has_avx512_vnni, &rp_simd_avx512, &rp_integer_avx512_vnni},
};

#elif defined(__aarch64__)

static bool has_dot_product(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}

static const rp_cpu_level levels[] = {
    {"neon", NULL, &rp_simd_baseline, &rp_integer_baseline},
    {"neondot", has_dot_product, &rp_simd_baseline, &rp_integer_neon_dot},
};

#elif defined(__arm__)

static bool has_neon(void)
{
    return getauxval(AT_HWCAP) & HWCAP_ARM_NEON;
}

static const rp_cpu_level levels[] = {
    {"portable", NULL, &rp_simd_baseline, &rp_integer_baseline},
    {"neon", has_neon, &rp_simd_neon, &rp_integer_neon},
};

#else

static const rp_cpu_level levels[] = {
    {"portable", NULL, &rp_simd_baseline, &rp_integer_baseline},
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

static bool read_cache_file(const char *name, char *line, int capacity)
{
    char path[96];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index2/%s", name);
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    bool has_line = fgets(line, capacity, file);
    fclose(file);
    return has_line;
}

// On Arm, a cluster's cores may share it. They are listed as "0" or "0-3".
static long cache_size_from_kernel(void)
{
    char size[32], cores[32];
    if (!read_cache_file("size", size, sizeof size) ||
        !read_cache_file("shared_cpu_list", cores, sizeof cores))
        return 0;
    const char *last = strchr(cores, '-');
    return strtol(size, NULL, 10) * 1024 / (last ? strtol(last + 1, NULL, 10) + 1 : 1);
}

size_t rp_cpu_cache_size(void)
{
    long size = 0;
#ifdef _SC_LEVEL2_CACHE_SIZE
    size = sysconf(_SC_LEVEL2_CACHE_SIZE);
#endif
    if (size <= 0)
        size = cache_size_from_kernel();
    return size > 0 ? (size_t)RP_CLAMP(size, 128 << 10, 2 << 20) : 256 << 10;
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
