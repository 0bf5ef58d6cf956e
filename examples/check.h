// To stay short, the examples exit at the first failure.
#ifndef EXAMPLES_CHECK_H
#define EXAMPLES_CHECK_H

#include <redpoll/redpoll.h>
#include <stdio.h>
#include <stdlib.h>

static inline void require(bool holds, const char *message)
{
    if (!holds) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static inline void check(rp_status status)
{
    require(status == RP_OK, rp_last_error());
}

#endif
