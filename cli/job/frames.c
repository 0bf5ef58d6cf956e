// The model that takes raw frames.
#include "job/job.h"
#include "support/console.h"

// The frames are for the input that reads standard input, or else for the first that could be an
// image.
static size_t choose_input(const job *work, const rp_port *ports)
{
    const word_list *sources =
        job_assign_many(work, rp_model_get_input, &work->args->inputs, "--input");
    size_t chosen = 0;
    for (size_t i = work->info->input_count; i-- > 0;) {
        if (sources[i].count && is_standard_input(sources[i].words[0]))
            return i;
        if (ports[i].rank >= 3 && !job_is_state(work, i))
            chosen = i;
    }
    return chosen;
}

void job_take_frames(job *work)
{
    const arguments *args = work->args;
    if (!args->frames.format) {
        if (args->stride || args->colour_space || args->colour_range)
            fail_usage("--stride, --colour-space and --colour-range describe --frames, which is "
                       "not given");
        return;
    }
    if (!work->info->input_count)
        fail("the model has no input for --frames");
    const rp_port *ports = job_input_ports(work);
    size_t input = choose_input(work, ports);
    rp_frame_options options = frame_options_of(&work->settings);
    options.format = args->frames.format;
    options.width = args->frames.width;
    options.height = args->frames.height;
    options.stride = args->stride;
    options.colour_space = args->colour_space;
    options.range = args->colour_range;
    options.antialias = args->antialias;
    options.input = ports[input].name;
    options.rank = ports[input].rank;
    options.shape = ports[input].shape;

    rp_model *base = work->model;
    check(rp_model_with_frame(base, &options, &work->model));
    rp_model_release(base);
    work->info = rp_model_get_info(work->model);
    work->frame_input = input;
    work->reads_picture = true;
}
