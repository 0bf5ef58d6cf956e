#include "job/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "support/console.h"
#include "support/tensors.h"

static _Noreturn void fail_in(const stream *source, const char *problem)
{
    fail("%s: %s", source->name, problem);
}

static size_t find_sound(const job *work, const word_list *sources)
{
    for (size_t i = 0; i < work->info->input_count; i++) {
        const char *path = sources[i].count ? sources[i].words[0] : "";
        if (is_standard_input(path) || is_sound(path))
            return i;
    }
    fail_usage("--chunk needs a WAV file: give it with -i FILE.wav, or -i - for standard input");
}

static void open_file(stream *source, const job *work, const word_list *paths)
{
    if (paths->count != 1)
        fail_usage("expected one stream for '%s', as -i FILE or -i -, but got %zu",
                   rp_model_get_input(work->model, source->input)->name, paths->count);
    const char *path = paths->words[0];
    const file_format *kind = find_format(path);
    if (work->args->frames.format && kind && kind->read != read_raw)
        fail_usage("--frames takes raw video, but got '%s'", path);
    source->name = is_standard_input(path) ? "standard input" : format("'%s'", path);
    source->file = open_input(path);
    declare_input_file(path);
}

static void open_sound(stream *source, job *work)
{
    const rp_port *port = &job_input_ports(work)[source->input];
    const char *problem = wav_open(source->file, &source->sound);
    if (problem || (problem = find_sound_layout(port, source->sound.channels, &source->layout)))
        fail_in(source, problem);
    size_t length = (size_t)work->args->overlap + work->args->chunk;
    int64_t wanted = source->layout.port.shape[source->layout.time_axis];
    if (wanted >= 0 && (uint64_t)wanted != length)
        fail("input '%s' takes %" PRId64 " samples, but --chunk and --overlap add up to %zu",
             port->name, wanted, length);
    source->samples = scratch_alloc(length, source->sound.channels * sizeof(float));
    work->sample_rate = source->sound.rate;
}

stream stream_open(job *work)
{
    const word_list *sources =
        job_assign_many(work, rp_model_get_input, &work->args->inputs, "--input");
    stream source = {.input = work->args->chunk ? find_sound(work, sources) : work->frame_input};
    open_file(&source, work, &sources[source.input]);
    if (work->args->chunk) {
        open_sound(&source, work);
    } else {
        const rp_port *port = rp_model_get_input(work->model, source.input);
        check(rp_tensor_create(port->dtype, port->rank, port->shape, &work->inputs[source.input]));
    }
    series each = job_read_inputs(work, source.input);
    if (each.files.count)
        fail_usage("'%s' cannot have many files while another input is a stream", each.port.name);
    return source;
}

static bool next_frame(stream *source, job *work)
{
    static const char y4m[] = "YUV4MPEG2 ";
    const rp_tensor *frame = work->inputs[source->input];
    size_t size = rp_tensor_byte_size(frame);
    size_t got = fread(rp_tensor_data(frame), 1, size, source->file);
    if (ferror(source->file))
        fail_in(source, strerror(errno));
    if (!source->count && got >= strlen(y4m) && !memcmp(rp_tensor_data(frame), y4m, strlen(y4m)))
        fail_in(source, "expected raw video, but it has YUV4MPEG2's headers: in ffmpeg, use "
                        "-f rawvideo");
    const frame_size *given = &work->args->frames;
    if (got && got < size)
        fail_in(source, format("frame %" PRIu64 " has only %zu of the %zu bytes that %s:%ux%u "
                               "takes. Either the stream was cut off, or its format, size or "
                               "stride is another",
                               source->count, got, size, rp_frame_format_name(given->format),
                               given->width, given->height));
    return got > 0;
}

// Silence comes before the first chunk, and fills the last.
static bool next_chunk(stream *source, job *work)
{
    size_t channels = source->sound.channels, got = 0;
    size_t overlap = work->args->overlap, chunk = work->args->chunk;
    float *fresh = source->samples + overlap * channels;
    memmove(source->samples, source->samples + chunk * channels,
            overlap * channels * sizeof *fresh);
    memset(fresh, 0, chunk * channels * sizeof *fresh);
    if (!source->problem)
        source->problem = wav_read(&source->sound, fresh, chunk, &got);
    if (!got && source->problem)
        fail_in(source, source->problem);
    if (!got)
        return false;
    rp_tensor **input = &work->inputs[source->input];
    rp_tensor_release(*input);
    check_problem(make_sound(&source->layout, source->samples, overlap + chunk, input));
    return true;
}

bool stream_next(stream *source, job *work)
{
    bool has_more = source->sound.rate ? next_chunk(source, work) : next_frame(source, work);
    if (!has_more && !source->count)
        fail_in(source, source->sound.rate ? "it has no samples" : "it has no frames");
    source->count += has_more;
    return has_more;
}

void stream_close(stream *source)
{
    fclose(source->file);
}
