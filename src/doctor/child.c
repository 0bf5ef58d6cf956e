// Running a probe, and taking in what it sends.
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/os/clock.h"
#include "doctor/probe.h"
#include "doctor/spawn.h"

enum {
    RECORDS,
    PRINTED,
    STREAM_COUNT,

    MOST_BYTES = 4 << 20, // The most that is kept of a stream. The rest is dropped.
    MOST_QUOTED_BYTES = 400,
    MOST_TEXTS = 5,
    POLL_MILLISECONDS = 20,
    // These reads empty a pipe. The limit is there since a driver's own child may go on writing.
    MOST_LAST_READS = 256,
};

// A process that is stuck in its driver's kernel module does not even die when it is killed.
static const double grace_seconds = 1;

typedef struct stream {
    int descriptor; // -1 once it has ended.
    char *bytes;
    size_t size, capacity;
} stream;

typedef struct child {
    pid_t id;
    stream streams[STREAM_COUNT];
    int start_error;
    bool is_hung;
    int wait_status; // 0 if the host program reaped it first.
    const char *step;
    const char *answer;
} child;

static bool sets_same_name(const char *a, const char *b)
{
    size_t length = strcspn(a, "=");
    return strncmp(a, b, length) == 0 && (!b[length] || b[length] == '=');
}

static char **make_environment(rp_diagnosis *d, const rp_probe *probe)
{
    rp_text_list changes = {0}, all = {0};
    for (const char *const *setting = probe->settings; setting && *setting; setting++)
        rp_doctor_append(d, &changes, *setting);
    rp_doctor_append(d, &changes,
                     rp_doctor_format(d, RP_PROBE_VARIABLE "=%d %d %.0f %s", (int)probe->kind,
                                      (int)probe->api, ceil(d->options.timeout),
                                      probe->argument ? probe->argument : ""));
    for (char **inherited = environ; inherited && *inherited; inherited++) {
        size_t i = 0;
        while (i < changes.count && !sets_same_name(changes.items[i], *inherited))
            i++;
        if (i == changes.count)
            rp_doctor_append(d, &all, *inherited);
    }
    for (size_t i = 0; i < changes.count; i++) {
        if (strchr(changes.items[i], '='))
            rp_doctor_append(d, &all, changes.items[i]);
    }
    rp_doctor_append(d, &all, NULL);
    return (char **)all.items;
}

// Returns the end for the child to write to, or -1.
static int open_stream(stream *s)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    s->descriptor = ends[0];
    int moved = fcntl(ends[1], F_DUPFD_CLOEXEC, RP_PROBE_DESCRIPTOR + 1);
    close(ends[1]);
    return moved;
}

static void close_stream(stream *s)
{
    if (s->descriptor >= 0)
        close(s->descriptor);
    s->descriptor = -1;
}

static void read_stream(rp_diagnosis *d, stream *s)
{
    char piece[4096];
    ssize_t size = read(s->descriptor, piece, sizeof piece);
    if (size == 0 || (size < 0 && errno != EINTR))
        close_stream(s);
    if (size <= 0 || s->size > MOST_BYTES)
        return;
    if (!rp_reserve(&s->bytes, &s->capacity, s->size + (size_t)size + 1, 1)) {
        d->status = RP_ERROR_MEMORY;
        return;
    }
    memcpy(s->bytes + s->size, piece, (size_t)size);
    s->size += (size_t)size;
}

// Waits for the child to send or print something, and takes it in. Returns false if there was
// nothing to read.
static bool listen_to(rp_diagnosis *d, child *c, int milliseconds)
{
    struct pollfd waits[STREAM_COUNT];
    for (int i = 0; i < STREAM_COUNT; i++)
        waits[i] = (struct pollfd){c->streams[i].descriptor, POLLIN};
    if (poll(waits, STREAM_COUNT, milliseconds) <= 0)
        return false;
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (waits[i].revents)
            read_stream(d, &c->streams[i]);
    }
    return true;
}

// Watches the child until it ends or hangs. The end of a pipe cannot tell that, since another
// thread's child may hold the pipe open.
static void watch(rp_diagnosis *d, child *c)
{
    double seconds_left = d->options.timeout, before = rp_clock_seconds();
    while (waitpid(c->id, &c->wait_status, WNOHANG) == 0) {
        if (seconds_left < 0 && c->is_hung)
            break;
        if (seconds_left < 0) {
            kill(c->id, SIGKILL);
            c->is_hung = true;
            seconds_left = grace_seconds;
        }
        size_t received = c->streams[RECORDS].size;
        listen_to(d, c, c->streams[RECORDS].descriptor < 0 ? 1 : POLL_MILLISECONDS);
        // A long gap means that both processes were stopped, as by Ctrl-Z.
        double now = rp_clock_seconds();
        seconds_left -= fmin(now - before, grace_seconds);
        before = now;
        if (c->streams[RECORDS].size > received && !c->is_hung)
            seconds_left = d->options.timeout;
    }
    for (int i = 0; i < MOST_LAST_READS && listen_to(d, c, 0);)
        i++;
}

static void attempt(rp_diagnosis *d, char **environment, child *c)
{
    *c = (child){.id = -1, .streams = {{-1}, {-1}}, .step = "starting"};
    int ends[] = {open_stream(&c->streams[RECORDS]), open_stream(&c->streams[PRINTED])};
    if (ends[RECORDS] >= 0 && ends[PRINTED] >= 0)
        c->id = rp_probe_spawn(environment, ends[RECORDS], ends[PRINTED], d->must_fork);
    c->start_error = c->id < 0 ? errno : 0;
    for (int i = 0; i < STREAM_COUNT; i++) {
        if (ends[i] >= 0)
            close(ends[i]);
    }
    if (c->id >= 0)
        watch(d, c);
    for (int i = 0; i < STREAM_COUNT; i++)
        close_stream(&c->streams[i]);
}

static void take_device(rp_diagnosis *d, const char *bytes)
{
    rp_device_info *info = rp_pool_alloc(&d->pool, 1, sizeof *info);
    if (info &&
        rp_reserve(&d->devices, &d->device_capacity, d->device_count + 1, sizeof(rp_patient)))
        d->devices[d->device_count++].base.info = memcpy(info, bytes, sizeof *info);
    else
        d->status = RP_ERROR_MEMORY;
}

static void take_detail(rp_diagnosis *d, rp_device_detail detail)
{
    rp_patient *device = &d->devices[d->device_count - 1];
    if (rp_reserve(&device->details, &device->detail_capacity, device->base.detail_count + 1,
                   sizeof detail))
        device->details[device->base.detail_count++] = detail;
    else
        d->status = RP_ERROR_MEMORY;
    device->base.details = device->details;
}

static void take_texts(rp_diagnosis *d, child *c, rp_record_header header, const char *bytes)
{
    const char *texts[MOST_TEXTS];
    for (size_t i = 0, at = 0; i < MOST_TEXTS; i++) {
        size_t length = strnlen(bytes + at, header.size - at);
        texts[i] = rp_doctor_format(d, "%.*s", (int)length, bytes + at);
        at = RP_MIN(at + length + 1, header.size);
    }
    if (header.kind == RP_RECORD_STEP)
        c->step = texts[0];
    if (header.kind == RP_RECORD_ANSWER)
        c->answer = texts[0];
    if (header.kind == RP_RECORD_DETAIL && d->device_count)
        take_detail(d, (rp_device_detail){texts[0], texts[1]});
    for (rp_check_outcome o = RP_CHECK_PASSED;
         header.kind == RP_RECORD_CHECK && o <= RP_CHECK_FAILED; o++) {
        if (strcmp(texts[0], rp_check_outcome_name(o)) == 0)
            rp_doctor_add(d, o, texts[1], texts[2], texts[3], o ? texts[4] : NULL);
    }
}

static void take_records(rp_diagnosis *d, child *c)
{
    const stream *s = &c->streams[RECORDS];
    rp_record_header header;
    for (size_t at = 0; s->size - at >= sizeof header; at += header.size) {
        memcpy(&header, s->bytes + at, sizeof header);
        at += sizeof header;
        if (header.size > s->size - at)
            return;
        if (header.kind == RP_RECORD_DEVICE && header.size == sizeof(rp_device_info))
            take_device(d, s->bytes + at);
        else
            take_texts(d, c, header, s->bytes + at);
    }
}

// Quotes the end of what the child printed, on one line.
static const char *quote_printed(rp_diagnosis *d, stream *s)
{
    while (s->size && (unsigned char)s->bytes[s->size - 1] <= ' ')
        s->bytes[--s->size] = '\0';
    for (size_t i = 0; i < s->size; i++) {
        if ((unsigned char)s->bytes[i] < ' ')
            s->bytes[i] = ' ';
    }
    size_t skipped = s->size - RP_MIN(s->size, MOST_QUOTED_BYTES);
    return s->size ? rp_doctor_format(d, ". It printed: \"%s%s\"", skipped ? "..." : "",
                                      s->bytes + skipped)
                   : "";
}

static void report_silence(rp_diagnosis *d, const rp_probe *probe, const child *c,
                           const char *printed)
{
    if (c->start_error) {
        rp_doctor_add(d, RP_CHECK_FAILED, "probe-failed", probe->subject,
                      rp_doctor_format(d, "no process could be started to test it: %s",
                                       strerror(c->start_error)),
                      "Raise the limits on processes and open files (ulimit -u -n), or run "
                      "'redpoll doctor' outside this sandbox");
        return;
    }
    const char *fate = "ended the process";
    if (c->is_hung)
        fate = rp_doctor_format(d, "hung for %g s", d->options.timeout);
    else if (WIFSIGNALED(c->wait_status))
        fate = rp_doctor_format(d, "crashed (%s)", strsignal(WTERMSIG(c->wait_status)));
    const char *doubt =
        d->must_fork ? ". The test ran in a fork, so the program's own threads may be the cause"
                     : "";
    rp_doctor_add(
        d, RP_CHECK_FAILED, c->is_hung ? "hung" : "crashed", probe->subject,
        rp_doctor_format(d, "it %s while %s%s%s", fate, c->step, printed, doubt),
        c->is_hung
            ? rp_doctor_format(d, "If it is only slow, give a longer --timeout. %s", probe->remedy)
            : probe->remedy);
}

static void free_child(child *c)
{
    for (int i = 0; i < STREAM_COUNT; i++)
        rp_free(c->streams[i].bytes);
}

const char *rp_probe_run(rp_diagnosis *d, const rp_probe *probe, const char **out_printed)
{
    *out_printed = "";
    char **environment = make_environment(d, probe);
    if (d->status != RP_OK)
        return NULL;
    child c;
    attempt(d, environment, &c);
    if (!c.streams[RECORDS].size && !d->must_fork && d->status == RP_OK) {
        free_child(&c);
        d->must_fork = true;
        attempt(d, environment, &c);
    }
    take_records(d, &c);
    *out_printed = quote_printed(d, &c.streams[PRINTED]);
    if (!c.answer)
        report_silence(d, probe, &c, *out_printed);
    free_child(&c);
    return c.answer;
}
