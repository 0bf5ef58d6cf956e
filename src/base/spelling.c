#include "base/spelling.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"

enum {
    LONGEST_NAME = 255,
    MOST_SLIPS = 2,
    SHORTEST_ABBREVIATION = 3,
    UNLIKE = MOST_SLIPS + 2,
};

static bool is_same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

// Counts the fewest letters to add, drop, change or swap with the next that turn `a` into `b`. If
// that is more than `most`, it returns `most` + 1.
static size_t count_slips(const char *a, const char *b, size_t most)
{
    for (; *a && is_same_letter(*a, *b); a++)
        b++;
    if (!*a || !*b)
        return strnlen(*a ? a : b, most + 1);
    if (most == 0)
        return 1;
    bool is_swap = is_same_letter(a[0], b[1]) && is_same_letter(a[1], b[0]);
    size_t step = is_swap ? 2 : 1;
    size_t changed = count_slips(a + step, b + step, most - 1);
    size_t dropped = count_slips(a + 1, b, most - 1), added = count_slips(a, b + 1, most - 1);
    return 1 + RP_MIN(changed, RP_MIN(dropped, added));
}

static size_t unlikeness(const char *typed, const char *name)
{
    size_t length = strlen(typed), slips = count_slips(typed, name, MOST_SLIPS);
    if (slips <= MOST_SLIPS && 2 * slips <= length)
        return slips;
    bool abbreviates = length >= SHORTEST_ABBREVIATION && strncasecmp(typed, name, length) == 0;
    return abbreviates ? MOST_SLIPS + 1 : UNLIKE;
}

const char *rp_suggest(const char *typed, const char *best, const char *candidate)
{
    if (!typed || !candidate)
        return best;
    return unlikeness(typed, candidate) < (best ? unlikeness(typed, best) : UNLIKE) ? candidate
                                                                                    : best;
}

rp_hint rp_did_you_mean(const char *name)
{
    rp_hint hint = {""};
    if (name)
        snprintf(hint.text, sizeof hint.text, " (did you mean '%.*s'?)", LONGEST_NAME, name);
    return hint;
}
