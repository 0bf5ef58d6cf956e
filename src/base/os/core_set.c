#include "base/os/core_set.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

uint32_t rp_core_set_count(const rp_core_set *set)
{
    uint32_t count = 0;
    for (size_t i = 0; i < RP_COUNT_OF(set->bits); i++)
        count += (uint32_t)__builtin_popcountll(set->bits[i]);
    return count;
}

rp_core_set rp_core_set_within(rp_core_set a, const rp_core_set *b)
{
    for (size_t i = 0; i < RP_COUNT_OF(a.bits); i++)
        a.bits[i] &= b->bits[i];
    return a;
}

rp_core_set rp_core_set_without(rp_core_set a, const rp_core_set *b)
{
    for (size_t i = 0; i < RP_COUNT_OF(a.bits); i++)
        a.bits[i] &= ~b->bits[i];
    return a;
}

// Takes a core's number off the front of `*text`. Gives RP_MAX_CORES if there is no such number.
static unsigned take_number(const char **text)
{
    size_t digits = strspn(*text, "0123456789");
    unsigned long number = digits ? strtoul(*text, NULL, 10) : RP_MAX_CORES;
    *text += digits;
    return (unsigned)RP_MIN(number, RP_MAX_CORES);
}

bool rp_core_set_parse(const char *text, rp_core_set *out_set)
{
    *out_set = (rp_core_set){0};
    for (;; text++) {
        unsigned first = take_number(&text), last = first;
        if (*text == '-') {
            text++;
            last = take_number(&text);
        }
        if (first > last || last == RP_MAX_CORES)
            return false;
        for (unsigned core = first; core <= last; core++)
            rp_core_set_add(out_set, core);
        if (*text != ',')
            return *text == '\0';
    }
}

rp_core_list rp_core_set_text(const rp_core_set *set)
{
    rp_core_list list = {""};
    for (unsigned core = 0; core < RP_MAX_CORES; core++) {
        if (!rp_core_set_has(set, core))
            continue;
        bool follows = core > 0 && rp_core_set_has(set, core - 1);
        if (follows && core + 1 < RP_MAX_CORES && rp_core_set_has(set, core + 1))
            continue;
        size_t length = strlen(list.text);
        const char *separator = follows ? "-" : length ? "," : "";
        snprintf(list.text + length, sizeof list.text - length, "%s%u", separator, core);
    }
    return list;
}
