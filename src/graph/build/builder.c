// The builder's state: its first error, its count of steps, and what it knows of a view.
#include "graph/build/builder.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/budget.h"

rp_view rp_build_fail(rp_builder *b, rp_status status, const char *format, ...)
{
    if (b->status == RP_OK) {
        char message[RP_MESSAGE_CAPACITY];
        va_list arguments;
        va_start(arguments, format);
        vsnprintf(message, sizeof message, format, arguments);
        va_end(arguments);
        b->status = rp_fail(status, "%s", message);
    }
    return RP_NO_VIEW;
}

bool rp_build_take_steps(rp_builder *b, uint64_t count)
{
    b->steps += count;
    if (b->step_limit && b->steps > b->step_limit)
        rp_build_fail(b, RP_ERROR_LIMIT, "the model unrolls past the node limit of %" PRIu64,
                      b->step_limit);
    return rp_build_ok(b) && rp_build_check(b, rp_budget_check());
}

void *rp_build_alloc(rp_builder *b, size_t count, size_t element_size)
{
    void *memory = rp_build_ok(b) ? rp_alloc(count, element_size) : NULL;
    rp_build_check(b, memory ? RP_OK : RP_ERROR_MEMORY);
    return memory;
}
