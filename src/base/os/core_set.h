// A set of a machine's cores, by the numbers that the system gives them.
#ifndef RP_BASE_OS_CORE_SET_H
#define RP_BASE_OS_CORE_SET_H

#include <stdbool.h>
#include <stdint.h>

enum {
    RP_MAX_CORES = 1024
};

typedef struct rp_core_set {
    uint64_t bits[RP_MAX_CORES / 64];
} rp_core_set;

static inline bool rp_core_set_has(const rp_core_set *set, unsigned core)
{
    return set->bits[core / 64] >> core % 64 & 1;
}

static inline void rp_core_set_add(rp_core_set *set, unsigned core)
{
    set->bits[core / 64] |= (uint64_t)1 << core % 64;
}

uint32_t rp_core_set_count(const rp_core_set *set);

// These give the cores of `a` that are in `b`, and those that are not.
rp_core_set rp_core_set_within(rp_core_set a, const rp_core_set *b);
rp_core_set rp_core_set_without(rp_core_set a, const rp_core_set *b);

// Reads a list such as "0,4-7", as Linux and `taskset -c` write one. Returns false for other text.
bool rp_core_set_parse(const char *text, rp_core_set *out_set);

// The set as such a list, which is cut short if it does not fit.
typedef struct rp_core_list {
    char text[96];
} rp_core_list;

rp_core_list rp_core_set_text(const rp_core_set *set);

#endif
