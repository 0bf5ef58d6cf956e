#include "backend/gpu/run/recording.h"

#include <math.h>
#include <string.h>

#include "backend/gpu/run/executable.h"
#include "base/numbers.h"
#include "device/device.h"

enum {
    // A driver takes about as long to encode a small dispatch as a GPU takes to run it. So a run
    // with this many, which will probably not be repeated, is submitted in pieces as it is
    // recorded.
    FEWEST_STREAMED_DISPATCHES = 256,
    PIECE_DISPATCHES = 96,
};

typedef struct recorder {
    rp_gpu_backend *gpu;
    rp_gpu_executable *executable;
    rp_gpu_recording *recording;
    rp_sequence *sequence; // The sequence of the last submission.
    double seconds;        // The estimated time of the work in that sequence.
    size_t node;           // The node that the last dispatch was for.
    bool is_streamed;
} recorder;

// Gives the bytes on the device that a binding stands for.
static rp_range range_of(const rp_gpu_backend *gpu, const rp_gpu_executable *executable,
                         rp_gpu_binding binding)
{
    if (!binding.value)
        return (rp_range){gpu->nothing};
    const rp_gpu_place *place = &executable->places[binding.value];
    if (place->borrowed)
        return (rp_range){place->borrowed, binding.offset, binding.size};
    return (rp_range){place->tensor ? place->tensor : gpu->arenas.at[place->arena],
                      place->offset + binding.offset, binding.size};
}

static rp_status begin_submission(recorder *r)
{
    rp_gpu_recording *recording = r->recording;
    if (!rp_reserve(&recording->submissions, &recording->submission_capacity,
                    recording->submission_count + 1, sizeof *recording->submissions))
        return RP_ERROR_MEMORY;
    RP_TRY(rp_sequence_create(r->gpu->device, 0, &r->sequence));
    recording->submissions[recording->submission_count++] =
        (rp_gpu_submission){r->sequence, recording->mark_count, recording->mark_count};
    r->seconds = 0;
    return RP_OK;
}

// In a profile, this marks the end of the work of the last dispatch's node.
static rp_status add_mark(recorder *r)
{
    rp_gpu_recording *recording = r->recording;
    if (!recording->is_profiled || r->seconds == 0)
        return RP_OK;
    if (!rp_reserve(&recording->marks, &recording->mark_capacity, recording->mark_count + 1,
                    sizeof *recording->marks))
        return RP_ERROR_MEMORY;
    recording->marks[recording->mark_count++] = r->node;
    recording->submissions[recording->submission_count - 1].end_mark++;
    return recording->has_timestamps ? rp_sequence_timestamp(r->sequence) : RP_OK;
}

// Starts what has been recorded so far. The recording keeps none of it, and so can run only once.
static rp_status submit_piece(recorder *r)
{
    rp_event *before = r->recording->started;
    rp_status status =
        rp_sequence_submit(r->sequence, &before, before != NULL, &r->recording->started);
    rp_event_release(before);
    rp_sequence_clear(r->sequence);
    return status;
}

// Prepares to record `seconds` of a node's work, and starts a new submission if this one is full.
static rp_status begin_work(recorder *r, size_t node, double seconds)
{
    bool is_profiled = r->recording->is_profiled, has_timestamps = r->recording->has_timestamps;
    bool is_full = r->seconds + seconds > r->gpu->traits.submission_seconds;
    // Only the first submission is streamed, so no more work is in flight than there would be.
    if (r->is_streamed && r->recording->submission_count == 1 &&
        rp_sequence_get_info(r->sequence)->dispatch_count == PIECE_DISPATCHES)
        RP_TRY(submit_piece(r));
    if (is_full || node != r->node)
        RP_TRY(add_mark(r));
    if (r->seconds > 0 && (is_full || (is_profiled && !has_timestamps && node != r->node)))
        RP_TRY(begin_submission(r));
    if (is_profiled && has_timestamps && r->seconds == 0)
        RP_TRY(rp_sequence_timestamp(r->sequence));
    r->seconds += seconds;
    r->node = node;
    return RP_OK;
}

// A user's kernel has its own bindings, parameters and extent.
static rp_status dispatch_custom(recorder *r, const rp_gpu_launch *launch, rp_dispatch dispatch)
{
    const rp_graph *graph = r->executable->graph;
    const rp_node *node = &graph->nodes[launch->node];
    rp_operator_launch own;
    rp_status status = node->custom.ops->launch(graph, node, &own);
    if (status != RP_OK)
        return rp_fail_at(status, node->origin);
    dispatch.binding_count = node->origin->input_count + 1;
    dispatch.parameters = own.parameters;
    dispatch.parameter_size =
        RP_MIN(rp_kernel_get_info(dispatch.kernel)->parameter_bytes, sizeof own.parameters);
    dispatch.groups[0] = 0;
    memcpy(dispatch.invocations, own.invocations, sizeof own.invocations);
    status = rp_sequence_dispatch(r->sequence, &dispatch);
    return status == RP_OK ? RP_OK : rp_fail_at(status, node->origin);
}

// Dispatches some of a launch's groups.
static rp_status record_dispatch(recorder *r, const rp_gpu_launch *launch, int64_t first,
                                 int64_t count)
{
    RP_TRY(begin_work(r, launch->node, launch->seconds * (double)count / (double)launch->groups));
    rp_range ranges[MOST_BINDINGS];
    for (int i = 0; i < MOST_BINDINGS; i++)
        ranges[i] = range_of(r->gpu, r->executable, launch->bindings[i]);
    rp_gpu_push push = launch->push;
    push.common.first_group = (int)first;
    rp_kernel *kernel = rp_gpu_library_find(r->executable->library, &launch->variant);
    rp_dispatch dispatch = {
        .size = sizeof dispatch,
        .kernel = kernel,
        .bindings = ranges,
        .binding_count = rp_kernel_get_info(kernel)->binding_count,
        .parameters = &push,
        .parameter_size = rp_kernel_get_info(kernel)->parameter_bytes,
        .groups = {(uint32_t)count},
        .team = launch->team,
    };
    return launch->variant.custom_code ? dispatch_custom(r, launch, dispatch)
                                       : rp_sequence_dispatch(r->sequence, &dispatch);
}

static rp_status record_launch(recorder *r, const rp_gpu_launch *launch)
{
    const rp_gpu_traits *traits = &r->gpu->traits;
    int64_t pieces = (int64_t)ceil(launch->seconds / traits->submission_seconds);
    int64_t most = RP_MIN(RP_DIV_UP(launch->groups, pieces), traits->group_count);
    int64_t round = launch->round_groups ? launch->round_groups : launch->groups;
    for (int64_t first = 0, count; first < launch->groups; first += count) {
        count = RP_MIN(most, round - first % round);
        RP_TRY(record_dispatch(r, launch, first, count));
    }
    return RP_OK;
}

static bool is_fast_for_kernels(const rp_tensor *tensor)
{
    rp_memory memory = rp_tensor_memory(tensor);
    bool is_unified = rp_tensor_device(tensor)->info.features & RP_FEATURE_UNIFIED_MEMORY;
    return !rp_tensor_is_image(tensor) &&
           (memory == RP_MEMORY_DEVICE || (memory == RP_MEMORY_SHARED && is_unified));
}

// A cache that the graph writes has two ports, which stand for one use of one tensor.
static bool are_one_cache(const rp_gpu_executable *executable, const rp_gpu_port *a,
                          const rp_gpu_port *b)
{
    return a->value == b->value && a->partner == b->partner &&
           executable->graph->values[a->value].is_cache;
}

// Kernels can use a caller's tensor in place, unless they would reach past its end, or another port
// has the same memory or the same value.
static bool can_borrow(const rp_gpu_executable *executable, const rp_gpu_port *port)
{
    for (const rp_gpu_port *other = executable->ports;
         other < executable->ports + executable->port_count; other++) {
        if (other != port &&
            (rp_tensors_share_memory(other->partner, port->partner) ||
             other->value == port->value) &&
            !are_one_cache(executable, port, other))
            return false;
    }
    return port->partner != port->staging &&
           RP_ROUND_UP(port->size, RP_GPU_VEC4_BYTES) <= rp_tensor_byte_size(port->partner) &&
           is_fast_for_kernels(port->partner);
}

static rp_status record_port(recorder *r, const rp_gpu_port *port, bool is_input)
{
    if (port->size == 0 || r->executable->places[port->value].borrowed)
        return RP_OK;
    rp_range outer = {port->partner, 0, port->size};
    rp_range inner = range_of(r->gpu, r->executable, (rp_gpu_binding){port->value, 0, port->size});
    return rp_sequence_copy(r->sequence, is_input ? outer : inner, is_input ? inner : outer);
}

static bool overwrites_an_input(const rp_gpu_executable *executable)
{
    const rp_gpu_port *outputs = executable->ports + executable->graph->inputs.count;
    for (const rp_gpu_port *out = outputs; out < executable->ports + executable->port_count;
         out++) {
        for (const rp_gpu_port *in = executable->ports; in < outputs; in++) {
            if (rp_tensors_share_memory(in->partner, out->partner) &&
                !are_one_cache(executable, in, out))
                return true;
        }
    }
    return false;
}

static rp_status record_all(recorder *r)
{
    const rp_gpu_executable *executable = r->executable;
    size_t input_count = executable->graph->inputs.count;
    if (!(r->recording->partners = rp_alloc(executable->port_count, sizeof(rp_tensor *))))
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < executable->port_count; i++) {
        const rp_gpu_port *port = &executable->ports[i];
        r->recording->partners[i] = port->partner;
        executable->places[port->value].borrowed =
            can_borrow(executable, port) ? port->partner : NULL;
    }
    RP_TRY(begin_submission(r));
    for (size_t i = 0; i < input_count; i++)
        RP_TRY(record_port(r, &executable->ports[i], true));
    for (size_t i = 0; i < executable->schedule.launch_count; i++)
        RP_TRY(record_launch(r, &executable->schedule.launches[i]));
    RP_TRY(add_mark(r));
    // A run that reports a fault may be repeated, and so must leave its inputs as they were.
    r->recording->delivers_apart = executable->faults && overwrites_an_input(executable);
    if (r->recording->delivers_apart)
        RP_TRY(begin_submission(r));
    for (size_t i = input_count; i < executable->port_count; i++)
        RP_TRY(record_port(r, &executable->ports[i], false));

    r->recording->times = rp_alloc(r->recording->mark_count + 1, sizeof(double));
    return r->recording->times ? RP_OK : RP_ERROR_MEMORY;
}

static void free_recording(rp_gpu_recording *recording)
{
    for (size_t i = recording->submission_count; i-- > 0;)
        rp_sequence_release(recording->submissions[i].sequence);
    rp_event_release(recording->started);
    rp_free(recording->partners);
    rp_free(recording->submissions);
    rp_free(recording->marks);
    rp_free(recording->times);
    *recording = (rp_gpu_recording){0};
}

// A recording keeps alive each tensor that it uses, so no other can have that tensor's address.
static bool serves(const rp_gpu_recording *recording, const rp_gpu_executable *executable,
                   bool is_profiled)
{
    bool is_same =
        recording->partners && !recording->started && recording->is_profiled == is_profiled;
    for (size_t i = 0; is_same && i < executable->port_count; i++)
        is_same = recording->partners[i] == executable->ports[i].partner;
    return is_same;
}

static bool is_worth_streaming(const rp_gpu_executable *executable)
{
    const rp_gpu_schedule *schedule = &executable->schedule;
    int64_t dispatches = 0;
    for (size_t i = 0; i < schedule->launch_count; i++) {
        const rp_gpu_launch *launch = &schedule->launches[i];
        dispatches += launch->round_groups ? launch->groups / launch->round_groups : 1;
    }
    return schedule->is_resized && executable->run_count == 0 &&
           dispatches > FEWEST_STREAMED_DISPATCHES;
}

rp_status rp_gpu_record(rp_gpu_backend *gpu, rp_gpu_executable *executable, bool is_profiled)
{
    rp_gpu_recording *first = executable->recordings;
    if (serves(first, executable, is_profiled))
        return RP_OK;
    size_t at = 1;
    while (at + 1 < RP_GPU_KEPT_RECORDINGS && !serves(first + at, executable, is_profiled))
        at++;
    rp_gpu_recording found = first[at];
    memmove(first + 1, first, at * sizeof *first);
    *first = found;
    if (serves(first, executable, is_profiled))
        return RP_OK;

    free_recording(first);
    first->is_profiled = is_profiled;
    first->has_timestamps = rp_device_get_info(gpu->device)->features & RP_FEATURE_TIMESTAMPS;
    bool is_streamed = !is_profiled && is_worth_streaming(executable);
    if (is_streamed)
        rp_log(RP_LOG_DEBUG, "submitting a new plan's first run in pieces");
    rp_status status = record_all(&(recorder){gpu, executable, first, .is_streamed = is_streamed});
    if (status != RP_OK)
        free_recording(first);
    return status;
}

void rp_gpu_forget_recordings(rp_gpu_executable *executable)
{
    for (size_t i = 0; i < RP_GPU_KEPT_RECORDINGS; i++)
        free_recording(&executable->recordings[i]);
}
