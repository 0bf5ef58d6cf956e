// Statuses. Only a failure has one, which its receiver releases.
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "objects.h"

struct OrtStatus {
    OrtErrorCode code;
    char *message;
};

// This one needs no memory, and is never freed.
static OrtStatus no_memory = {ORT_FAIL, "out of host memory"};

OrtStatus *ort_fail_memory(void)
{
    return &no_memory;
}

OrtStatus *ort_fail(OrtErrorCode code, const char *format, ...)
{
    OrtStatus *status = malloc(sizeof *status);
    if (!status)
        return &no_memory;
    status->code = code;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&status->message, format, arguments);
    va_end(arguments);
    if (length >= 0)
        return status;
    free(status);
    return &no_memory;
}

static OrtErrorCode code_of(rp_status status)
{
    switch (status) {
    case RP_ERROR_ARGUMENT: return ORT_INVALID_ARGUMENT;
    case RP_ERROR_IO: return ORT_NO_SUCHFILE;
    case RP_ERROR_FORMAT: return ORT_INVALID_GRAPH;
    case RP_ERROR_UNSUPPORTED: return ORT_NOT_IMPLEMENTED;
    case RP_ERROR_NO_DEVICE:
    case RP_ERROR_DEVICE:
    case RP_ERROR_DEVICE_LOST: return ORT_EP_FAIL;
    default: return ORT_FAIL;
    }
}

OrtStatus *ort_check(rp_status status)
{
    return status == RP_OK ? NULL : ort_fail(code_of(status), "%s", rp_last_error());
}

OrtStatus *ort_CreateStatus(OrtErrorCode code, const char *message)
{
    return ort_fail(code, "%s", message ? message : "");
}

OrtErrorCode ort_GetErrorCode(const OrtStatus *status)
{
    return status ? status->code : ORT_OK;
}

const char *ort_GetErrorMessage(const OrtStatus *status)
{
    return status ? status->message : "";
}

void ort_ReleaseStatus(OrtStatus *status)
{
    if (!status || status == &no_memory)
        return;
    free(status->message);
    free(status);
}
