#include <stdio.h>
#include <stdlib.h>

#include "objects.h"

TfLiteStatus report(const reporter *to, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (to && to->callback) {
        to->callback(to->user_data, format, arguments);
    } else {
        fputs("ERROR: ", stderr);
        vfprintf(stderr, format, arguments);
        fputc('\n', stderr);
    }
    va_end(arguments);
    return kTfLiteError;
}

TfLiteStatus report_status(const reporter *to, rp_status status)
{
    if (status == RP_OK)
        return kTfLiteOk;
    report(to, "%s", rp_last_error());
    return status == RP_ERROR_CANCELLED ? kTfLiteCancelled : kTfLiteError;
}

void *allocate(const reporter *to, size_t count, size_t size)
{
    void *memory = calloc(count ? count : 1, size);
    if (!memory)
        report(to, "out of memory");
    return memory;
}
