// A job's inputs: from files, from the command line itself, or at random.
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "formats/sound.h"
#include "job/job.h"
#include "job/rate.h"
#include "job/series.h"
#include "support/console.h"
#include "support/tensors.h"
#include "support/text.h"

static bool fits(const rp_port *port, size_t rank, const int64_t *shape)
{
    bool same = rank == port->rank;
    for (size_t axis = 0; same && axis < rank; axis++)
        same = port->is_resizable || port->shape[axis] < 0 || port->shape[axis] == shape[axis];
    return same || !port->has_shape;
}

void settle_shape(rp_port *port, const char *text, const char *option)
{
    int64_t shape[RP_MAX_RANK] = {0};
    size_t rank = 0;
    for (const char *at = text; strcmp(text, "scalar") != 0; at++) {
        char *end;
        errno = 0;
        int64_t dim = strtoll(at, &end, 10);
        if (!isdigit((unsigned char)*at) || errno || rank == RP_MAX_RANK || !strchr("xX,", *end))
            fail_usage("expected a shape such as 1x3x224x224 after %s, but got '%s'", option, text);
        shape[rank++] = dim;
        at = end;
        if (!*at)
            break;
    }
    if (!fits(port, rank, shape))
        fail("input '%s': expected the shape %s, but %s gives %s", port->name,
             port_shape_text(port), option, shape_text(rank, shape));
    port->has_shape = true;
    port->is_resizable = false;
    port->rank = rank;
    memcpy(port->shape, shape, sizeof shape);
}

// Dimensions with the same symbol are the same size.
static void share_symbols(const rp_port *from, rp_port *to)
{
    for (size_t i = 0; i < from->rank; i++) {
        const char *symbol = from->dim_names[i];
        for (size_t j = 0; symbol && strcmp(symbol, "?") != 0 && j < to->rank; j++) {
            if (to->shape[j] < 0 && to->dim_names[j] && strcmp(symbol, to->dim_names[j]) == 0)
                to->shape[j] = from->shape[i];
        }
    }
}

rp_port *job_input_ports(const job *work)
{
    const char **shapes = job_assign(work, rp_model_get_input, &work->args->shapes, "--shape");
    rp_port *ports = scratch_alloc(work->info->input_count, sizeof *ports);
    for (size_t i = 0; i < work->info->input_count; i++) {
        ports[i] = *rp_model_get_input(work->model, i);
        if (shapes[i] && i != work->frame_input) // That shape is the image's, not the frame's.
            settle_shape(&ports[i], shapes[i], "--shape");
    }
    return ports;
}

// Gives an array the batch of one that it lacks, if that is all that keeps it from fitting.
static void add_batch(const rp_port *port, rp_tensor **tensor)
{
    size_t rank = rp_tensor_rank(*tensor);
    int64_t shape[RP_MAX_RANK + 1] = {1};
    memcpy(shape + 1, rp_tensor_shape(*tensor), rank * sizeof *shape);
    if (!port->has_shape || !fits(port, rank + 1, shape))
        return;
    rp_tensor *batch;
    check(rp_tensor_create(rp_tensor_dtype(*tensor), rank + 1, shape, &batch));
    memcpy(rp_tensor_data(batch), rp_tensor_data(*tensor), rp_tensor_byte_size(batch));
    rp_tensor_release(*tensor);
    *tensor = batch;
}

static const char *parse_input(job *work, size_t index, const rp_port *port, tensor_reader *read,
                               bytes contents, const file_settings *settings)
{
    rp_tensor *tensor;
    const char *problem = read(contents, port, settings, &tensor);
    if (problem)
        return problem;
    add_batch(port, &tensor);
    work->reads_picture |= read == read_picture;
    if (read == read_sound)
        work->sample_rate = sample_rate_of(contents);
    rp_tensor_release(work->inputs[index]);
    work->inputs[index] = tensor;
    // Exporters declare no dimensions for "unknown" too, so the session judges that case.
    if (port->rank == 0 || fits(port, rp_tensor_rank(tensor), rp_tensor_shape(tensor)))
        return NULL;
    return format("expected the shape %s, but got %s", port_shape_text(port),
                  tensor_shape_text(tensor));
}

static void declare_source(job *work, const char *path)
{
    declare_input_file(path);
    work->reads_picture |= is_picture(path);
}

static void warn_of_idle_scaling(const job *work)
{
    const file_settings *given = &work->settings;
    if (!work->reads_picture && (given->mean.count || given->std.count))
        warning("--mean and --std have no effect: no input is a picture");
    if (!work->reads_picture &&
        (given->fit || given->padding.count || given->crop.count || given->turn || given->mirror))
        warning(
            "--fit, --padding, --crop, --turn and --mirror have no effect: no input is a picture");
}

// Standard input has no name, so its first bytes tell its format. They are judged before the rest
// is read, since raw video may never end.
static const char *parse_standard_input(job *work, size_t index, const rp_port *port)
{
    enum {
        START_SIZE = 4096
    };
    if (feof(stdin))
        return "another input has already read it";
    bytes start = read_more(stdin, "-", (bytes){0}, START_SIZE);
    const file_format *kind = work->settings.encoding && !recognise_format(start)
                                  ? find_format(".txt")
                                  : recognise_format(start);
    if (!start.size)
        return "it is empty";
    if (!kind)
        return "expected a NumPy file, a picture, a WAV file or numbers. For raw video, give its "
               "format and size, as in --frames nv12:1280x720";
    return parse_input(work, index, port, kind->read, read_more(stdin, "-", start, SIZE_MAX),
                       &work->settings);
}

// Reads one input, and gives the port the shape that the input has.
static void read_input(job *work, size_t index, rp_port *port, const char *source)
{
    const file_format *kind = find_format(source);
    bool exists = access(source, F_OK) == 0, is_piped = is_standard_input(source);
    bool is_inline =
        !kind && !exists && *source && strchr("0123456789+-.[", *source) && !strchr(source, '/');
    if (!kind && !is_inline && !exists)
        fail("input '%s': there is no file or folder '%s'", port->name, source);
    if (!kind && !is_inline && !is_piped)
        fail("input '%s': expected a file that ends in one of %s, but got '%s'", port->name,
             known_extensions(), source);
    if (kind || is_piped)
        declare_source(work, source);
    if (kind && !work->first_file)
        work->first_file = source;

    scratch_mark mark = scratch_take_mark();
    bytes typed = {(const uint8_t *)source, strlen(source)};
    const char *problem =
        is_piped ? parse_standard_input(work, index, port)
        : kind   ? parse_input(work, index, port, kind->read, read_file(source), &work->settings)
                 : parse_input(work, index, port, read_text, typed, &(file_settings){0});
    if (problem)
        fail("input '%s' from %s: %s", port->name,
             is_piped ? "standard input" : format("'%s'", source), problem);
    scratch_free_since(mark);
    memcpy(port->shape, rp_tensor_shape(work->inputs[index]), port->rank * sizeof(int64_t));
}

// An archive that is given for one input also serves those for which it has an array, if -i gives
// them nothing.
static void share_archive(job *work, rp_port *ports, const char *source, const word_list *sources)
{
    const file_format *kind = find_format(source);
    if (!kind || kind->read != read_npz || work->info->input_count == 1)
        return;
    scratch_mark mark = scratch_take_mark();
    bytes archive = read_file(source);
    for (size_t i = 0; i < work->info->input_count; i++) {
        if (sources[i].count || work->inputs[i] || !npz_names_among_others(archive, &ports[i]))
            continue;
        const char *problem = parse_input(work, i, &ports[i], read_npz, archive, &work->settings);
        if (problem)
            fail("input '%s' from '%s': %s", ports[i].name, source, problem);
    }
    scratch_free_since(mark);
}

const char *job_read_next(job *work, const series *each, const char *file)
{
    const file_format *kind = find_format(file);
    if (access(file, R_OK) != 0)
        return strerror(errno);
    if (!kind)
        return format("expected a file that ends in one of %s", known_extensions());
    work->sample_rate = 0;
    const char *problem =
        parse_input(work, each->input, &each->port, kind->read, read_file(file), &work->settings);
    return problem ? problem : job_settle_rate(work);
}

// A model that `compare --save` wrote holds values for its inputs: see rp_model_extract().
static void take_saved_inputs(job *work)
{
    if (strcmp(work->info->producer, "redpoll-part 1") != 0)
        return;
    size_t count = work->info->input_count;
    job zeros = *work;
    zeros.inputs = scratch_alloc(count, sizeof(rp_tensor *));
    word_list names = {0};
    for (size_t i = 0; i < count; i++) {
        const rp_port *port = rp_model_get_input(work->model, i);
        check(rp_tensor_create(port->dtype, port->rank, port->shape, &zeros.inputs[i]));
        add_word(&names, format("%s.value", port->name));
    }
    rp_session *session;
    rp_session_options options = {sizeof options, .device = "reference"};
    check(job_compute(&zeros, &options, &names, &session));
    for (size_t i = 0; i < count; i++) {
        if (!work->inputs[i])
            work->inputs[i] = rp_tensor_retain(rp_session_get_output(session, i));
        rp_tensor_release(zeros.inputs[i]);
    }
    rp_session_release(session);
}

// A state that -i does not give starts as zeros. The session chooses their shape, unless the model
// or --shape has settled it.
static void zero_states(job *work, const rp_port *ports)
{
    for (size_t i = 0; i < work->info->input_count; i++) {
        bool is_settled = ports[i].has_shape;
        for (size_t axis = 0; axis < ports[i].rank; axis++)
            is_settled &= ports[i].shape[axis] >= 0;
        if (is_settled && !work->inputs[i] && job_is_state(work, i))
            check(
                rp_tensor_create(ports[i].dtype, ports[i].rank, ports[i].shape, &work->inputs[i]));
    }
}

// Finishes the inputs that follow from those that have been read.
static void complete_inputs(job *work, rp_port *ports, const word_list *sources)
{
    for (size_t i = 0; i < work->info->input_count; i++) {
        if (sources[i].count == 1 && work->inputs[i])
            share_archive(work, ports, sources[i].words[0], sources);
    }
    check_problem(job_settle_rate(work));
    warn_of_idle_scaling(work);
    take_saved_inputs(work);
    zero_states(work, ports);
}

series job_read_inputs(job *work, size_t streamed)
{
    rp_port *ports = job_input_ports(work);
    const word_list *sources =
        job_assign_many(work, rp_model_get_input, &work->args->inputs, "--input");
    series each = {.input = work->info->input_count};
    for (size_t i = 0; i < work->info->input_count; i++) {
        if (i == streamed)
            continue;
        if (sources[i].count == 1 && !is_folder(sources[i].words[0]))
            read_input(work, i, &ports[i], sources[i].words[0]);
        else if (sources[i].count && job_is_state(work, i))
            fail_usage("'%s' is state, so it takes one file, for its first value", ports[i].name);
        else if (sources[i].count && each.files.count)
            fail_usage("only one input may have many files, but '%s' and '%s' do", each.port.name,
                       ports[i].name);
        else if (sources[i].count)
            each = (series){i, ports[i], list_files(&sources[i])};
    }
    for (size_t i = 0; i < each.files.count; i++)
        declare_source(work, each.files.words[i]);
    complete_inputs(work, ports, sources);

    word_list missing = {0};
    bool has_sounds = each.files.count && is_sound(each.files.words[0]);
    for (size_t i = 0; i < work->info->input_count; i++) {
        bool comes_later =
            i == each.input || i == streamed || (has_sounds && is_rate_input(&ports[i]));
        if (!work->inputs[i] && !comes_later && !job_is_state(work, i) && !ports[i].is_optional)
            add_word(&missing, format("'%s' (%s, %s)", ports[i].name, rp_dtype_name(ports[i].dtype),
                                      port_shape_text(&ports[i])));
    }
    if (missing.count && !work->args->inputs.count)
        fail_usage("no input was given: name a file with -i for %s", enumerate(&missing));
    if (missing.count)
        fail("the model also needs %s: add -i NAME=FILE", enumerate(&missing));
    return each;
}

// Floats lie in -1..1. Wide integers are often indices or masks, so they are 0 or 1.
static rp_tensor *random_tensor(const rp_port *port, uint64_t seed)
{
    rp_tensor *reals, *tensor;
    check(rp_tensor_create(RP_FLOAT32, port->rank, port->shape, &reals));
    uint32_t levels = port->dtype == RP_UINT8 || port->dtype == RP_INT8 ? 256 : 2;
    float *values = rp_tensor_data(reals), lowest = port->dtype == RP_INT8 ? INT8_MIN : 0;
    for (size_t i = 0, count = rp_tensor_element_count(reals); i < count; i++) {
        seed = seed * 6364136223846793005u + 1442695040888963407u; // Knuth's generator.
        uint32_t bits = (uint32_t)(seed >> 40);
        values[i] =
            is_float(port->dtype) ? (float)bits * 0x1p-23f - 1 : lowest + (float)(bits % levels);
    }
    check(rp_tensor_convert(reals, port->dtype, &tensor));
    rp_tensor_release(reals);
    return tensor;
}

// An open batch is 1. Any other guess would time or describe a model that nobody runs.
static bool settle_batch(rp_port *port)
{
    bool settled = port->has_shape;
    for (size_t axis = 0; axis < port->rank; axis++) {
        const char *symbol = port->dim_names[axis];
        if (port->shape[axis] < 0 && (axis == 0 || (symbol && strcasestr(symbol, "batch"))))
            port->shape[axis] = 1;
        settled &= port->shape[axis] >= 0;
    }
    return settled;
}

const char *job_invent_inputs(job *work, rp_port *ports)
{
    word_list open = {0};
    for (size_t i = 0; i < work->info->input_count; i++) {
        if (work->inputs[i] || job_is_state(work, i))
            continue;
        for (size_t other = 0; other < work->info->input_count; other++)
            share_symbols(&ports[other], &ports[i]);
        const char *shape = port_shape_text(&ports[i]);
        if (settle_batch(&ports[i]))
            work->inputs[i] = random_tensor(&ports[i], i + 1);
        else
            add_word(&open, format("'%s' (%s)", ports[i].name, shape));
    }
    if (!open.count)
        return NULL;
    return format("the shape of %s is open: give it with --shape NAME=DIMS, or give a file",
                  enumerate(&open));
}

const char *job_read_or_invent_inputs(job *work)
{
    rp_port *ports = job_input_ports(work);
    const char **sources = job_assign(work, rp_model_get_input, &work->args->inputs, "--input");
    for (size_t i = 0; i < work->info->input_count; i++) {
        if (sources[i])
            read_input(work, i, &ports[i], sources[i]);
    }
    complete_inputs(work, ports,
                    job_assign_many(work, rp_model_get_input, &work->args->inputs, "--input"));
    return job_invent_inputs(work, ports);
}
