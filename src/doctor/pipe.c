// A probe's end of the pipe to its parent. child.c reads the other end.
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/numbers.h"
#include "doctor/probe.h"

static unsigned step_seconds;

static void send_bytes(const void *bytes, size_t size)
{
    for (size_t sent = 0; sent < size;) {
        ssize_t written = write(RP_PROBE_DESCRIPTOR, (const char *)bytes + sent, size - sent);
        if (written < 0 && errno != EINTR)
            _exit(RP_CANNOT_PROBE);
        sent += (size_t)RP_MAX(written, 0);
    }
}

void rp_probe_send(rp_record_kind kind, const char *const *texts, size_t count)
{
    rp_record_header header = {kind};
    for (size_t i = 0; i < count; i++)
        header.size += (uint32_t)strlen(texts[i]) + 1;
    send_bytes(&header, sizeof header);
    for (size_t i = 0; i < count; i++)
        send_bytes(texts[i], strlen(texts[i]) + 1);
}

void rp_probe_set_step_limit(unsigned seconds)
{
    step_seconds = seconds;
}

void rp_probe_step(const char *step)
{
    alarm(2 * step_seconds + 60); // In case the parent is gone.
    rp_probe_send(RP_RECORD_STEP, &step, 1);
}

void rp_probe_send_device(const rp_device_info *info)
{
    send_bytes(&(rp_record_header){RP_RECORD_DEVICE, sizeof *info}, sizeof(rp_record_header));
    send_bytes(info, sizeof *info);
}
