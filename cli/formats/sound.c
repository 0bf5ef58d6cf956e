#include "formats/sound.h"

#include <math.h>

#include "formats/wav.h"
#include "support/console.h"
#include "support/tensors.h"

// The time is the one fixed axis that cannot be the channels, or else the last open one.
const char *find_sound_layout(const rp_port *port, size_t channels, sound_layout *out_layout)
{
    if (!port->has_shape)
        return "the model does not say what shape a sound should have: give it with --shape";
    if (!is_float(port->dtype) && port->dtype != RP_INT16 && !(port->scale > 0))
        return format("a sound is floats, int16 or quantised, but the input is %s",
                      rp_dtype_name(port->dtype));
    const size_t none = RP_MAX_RANK;
    size_t fixed = none, open = none, channel_axis = none, fixed_count = 0;
    *out_layout = (sound_layout){*port, .channels = channels};
    for (size_t axis = 0; axis < port->rank; axis++) {
        int64_t size = port->shape[axis];
        if (size < 0) {
            open = axis;
            out_layout->port.shape[axis] = 1;
        } else if (size > 1 && (size_t)size == channels && channel_axis == none) {
            channel_axis = axis;
        } else if (size != 1) {
            fixed = axis;
            fixed_count++;
        }
    }
    // An open axis after a fixed one is the time of a spectrogram, or of other channels.
    size_t time = fixed_count ? fixed : open;
    if (time == none || fixed_count > 1 || (open != none && open > time))
        return format("expected an input for the samples of %zu channel%s, but its shape is %s",
                      channels, channels == 1 ? "" : "s", port_shape_text(port));
    out_layout->port.shape[time] = port->shape[time];
    out_layout->time_axis = time;
    out_layout->keeps_channels = channel_axis != none;
    out_layout->has_time_first = time < channel_axis;
    return NULL;
}

static float encode(const rp_port *port, float sample)
{
    if (is_float(port->dtype))
        return sample;
    return rintf(port->scale > 0 ? sample / port->scale : sample * -INT16_MIN) +
           (float)port->zero_point;
}

static float sample_at(const sound_layout *layout, const float *moment, size_t channel)
{
    if (layout->keeps_channels)
        return moment[channel];
    float sum = 0;
    for (size_t i = 0; i < layout->channels; i++)
        sum += moment[i];
    return sum / (float)layout->channels;
}

const char *make_sound(const sound_layout *layout, const float *samples, size_t count,
                       rp_tensor **out_tensor)
{
    rp_port port = layout->port;
    int64_t *time = &port.shape[layout->time_axis];
    *time = *time < 0 ? (int64_t)count : *time;
    rp_tensor *reals;
    if (rp_tensor_create(RP_FLOAT32, port.rank, port.shape, &reals) != RP_OK)
        return format("%s", rp_last_error());
    float *values = rp_tensor_data(reals);
    size_t length = (size_t)*time, channels = layout->keeps_channels ? layout->channels : 1;
    for (size_t i = 0; i < length; i++) {
        for (size_t c = 0; c < channels; c++) {
            float sample = i < count ? sample_at(layout, samples + i * layout->channels, c) : 0;
            values[layout->has_time_first ? i * channels + c : c * length + i] =
                encode(&port, sample);
        }
    }
    rp_status status = rp_tensor_convert(reals, port.dtype, out_tensor);
    rp_tensor_release(reals);
    return status == RP_OK ? NULL : format("%s", rp_last_error());
}

// The caller closes the stream, even after a failure.
static const char *open_in_memory(bytes file, wav_reader *out_reader)
{
    *out_reader = (wav_reader){0};
    if (!file.size)
        return "expected a WAV file, but it is empty";
    FILE *stream = fmemopen((void *)file.data, file.size, "rb");
    return stream ? wav_open(stream, out_reader) : "there is no memory to read it";
}

uint32_t sample_rate_of(bytes file)
{
    wav_reader reader;
    check_problem(open_in_memory(file, &reader));
    fclose(reader.stream);
    return reader.rate;
}

static const char *read_all(wav_reader *reader, size_t file_size, const rp_port *port,
                            rp_tensor **out_tensor)
{
    sound_layout layout = {0};
    size_t most = file_size / reader->sample_size / reader->channels + 1, count;
    float *samples = scratch_alloc(most, reader->channels * sizeof *samples);
    const char *problem = find_sound_layout(port, reader->channels, &layout);
    if (problem || (problem = wav_read(reader, samples, most, &count)))
        return problem;
    int64_t length = layout.port.shape[layout.time_axis];
    if (!count)
        return "the file has no samples";
    if (length >= 0 && count > (uint64_t)length)
        return format("the input takes %jd samples, but the file has %zu: run it in parts with "
                      "--chunk %jd",
                      (intmax_t)length, count, (intmax_t)length);
    if (length >= 0 && count < (uint64_t)length)
        note("the input takes %jd samples, so silence follows the file's %zu", (intmax_t)length,
             count);
    return make_sound(&layout, samples, count, out_tensor);
}

const char *read_sound(bytes file, const rp_port *port, const file_settings *settings,
                       rp_tensor **out_tensor)
{
    (void)settings;
    wav_reader reader;
    const char *problem = open_in_memory(file, &reader);
    if (!problem)
        problem = read_all(&reader, file.size, port, out_tensor);
    if (reader.stream)
        fclose(reader.stream);
    return problem;
}
