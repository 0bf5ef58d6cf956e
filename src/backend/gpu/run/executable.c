#include "backend/gpu/run/executable.h"

#include "backend/gpu/compile/constants.h"
#include "backend/gpu/compile/order.h"
#include "base/numbers.h"

// The tuner's executables have faults of their own, since nothing clears those after their runs.
static rp_status find_faults(rp_gpu_backend *gpu, rp_gpu_executable *executable)
{
    size_t size = (executable->graph->node_count + 1) * sizeof(int32_t);
    if (executable->faults)
        return RP_OK;
    if (executable->library != &gpu->library)
        return rp_gpu_allocate(gpu, RP_MEMORY_READBACK, size, &executable->faults);
    if (!gpu->faults || rp_tensor_byte_size(gpu->faults) < size) {
        rp_tensor *zeroed;
        int64_t bytes = (int64_t)RP_ROUND_UP(2 * size, RP_GPU_VEC4_BYTES);
        void *zeros = rp_alloc((size_t)bytes, 1);
        rp_status status = zeros ? rp_device_create_tensor(gpu->device, RP_MEMORY_READBACK,
                                                           RP_UINT8, 1, &bytes, zeros, &zeroed)
                                 : RP_ERROR_MEMORY;
        rp_free(zeros);
        RP_TRY(status);
        rp_tensor_release(gpu->faults);
        gpu->faults = zeroed;
    }
    executable->faults = rp_tensor_retain(gpu->faults);
    return RP_OK;
}

// Finds the tensor of a value or an extra, unless it belongs in an arena.
static rp_status find_tensor(rp_gpu_backend *gpu, rp_gpu_executable *executable, rp_value_id id)
{
    const rp_graph *graph = executable->graph;
    rp_tensor **tensor = &executable->places[id].tensor;
    if (*tensor)
        return RP_OK;
    if (id < graph->value_count)
        return rp_value_is_constant(&graph->values[id])
                   ? rp_gpu_constant_acquire(gpu, &graph->values[id], tensor)
                   : RP_OK;

    const rp_gpu_extra *extra = &executable->schedule.extras[id - graph->value_count];
    if (extra->role == RP_GPU_PACKED)
        return rp_gpu_packed_acquire(gpu, graph, extra, tensor);
    if (extra->role == RP_GPU_FAULTS) {
        RP_TRY(find_faults(gpu, executable));
        *tensor = executable->faults;
    }
    return RP_OK;
}

static rp_status find_tensors(rp_gpu_backend *gpu, rp_gpu_executable *executable)
{
    for (size_t i = 0; i < executable->schedule.launch_count; i++) {
        const rp_gpu_launch *launch = &executable->schedule.launches[i];
        for (int binding = 0; binding < MOST_BINDINGS; binding++) {
            if (launch->bindings[binding].value)
                RP_TRY(find_tensor(gpu, executable, launch->bindings[binding].value));
        }
    }
    return RP_OK;
}

// Other plans' recordings refer to the old arena, so they are recorded again.
static rp_status grow_arena(rp_gpu_backend *gpu, size_t index, uint64_t size)
{
    rp_tensor **arena = rp_gpu_tensors_place(&gpu->arenas, index);
    if (!arena)
        return RP_ERROR_MEMORY;
    uint64_t old_size = *arena ? rp_tensor_byte_size(*arena) : 0;
    if (old_size >= size)
        return RP_OK;

    RP_TRY(rp_gpu_make_room(gpu, RP_MEMORY_DEVICE, size, arena));
    gpu->base.arena_bytes += rp_tensor_byte_size(*arena) - old_size;
    rp_status status = RP_OK;
    for (rp_gpu_executable *other = gpu->executables; old_size && other; other = other->next) {
        bool was_recorded = other->recordings->submissions && !other->recordings->started;
        rp_gpu_forget_recordings(other);
        rp_status recorded = was_recorded ? rp_gpu_record(gpu, other, false) : RP_OK;
        status = status == RP_OK ? recorded : status;
    }
    return status;
}

static void size_blocks(const rp_gpu_executable *executable, const rp_dtype *storage,
                        rp_block *blocks)
{
    const rp_graph *graph = executable->graph;
    rp_blocks_of_graph(graph, blocks);
    for (size_t id = 0; id < graph->value_count; id++) {
        if (blocks[id].size)
            blocks[id].size = graph->values[id].count * rp_dtype_size(storage[id]);
    }
    for (size_t i = 0; i < executable->schedule.extra_count; i++) {
        const rp_gpu_extra *extra = &executable->schedule.extras[i];
        if (extra->role == RP_GPU_SCRATCH)
            blocks[graph->value_count + i].size = extra->count * rp_dtype_size(extra->dtype);
    }
    rp_gpu_time_blocks(graph, &executable->schedule, blocks);
}

static rp_status place_in_arenas(rp_gpu_backend *gpu, rp_gpu_executable *executable,
                                 const rp_dtype *storage)
{
    size_t count = executable->place_count;
    rp_block *blocks = rp_alloc(count, sizeof *blocks);
    if (!blocks)
        return RP_ERROR_MEMORY;
    size_blocks(executable, storage, blocks);
    rp_status status =
        rp_blocks_place(blocks, count, gpu->traits.alignment, gpu->traits.tensor_bytes);
    for (size_t id = 0; id < count; id++)
        executable->places[id] = (rp_gpu_place){.arena = blocks[id].arena, blocks[id].offset};

    uint64_t size;
    for (size_t i = 0; status == RP_OK && (size = rp_blocks_arena_size(blocks, count, i)); i++)
        status = grow_arena(gpu, i, size);
    rp_free(blocks);
    return status;
}

static void describe_ports(rp_gpu_executable *executable, const rp_dtype *storage)
{
    const rp_graph *graph = executable->graph;
    for (size_t i = 0; i < executable->port_count; i++) {
        size_t inputs = graph->inputs.count;
        rp_value_id id = i < inputs ? graph->inputs.ids[i] : graph->outputs.ids[i - inputs];
        executable->ports[i] =
            (rp_gpu_port){id, graph->values[id].count * rp_dtype_size(storage[id])};
    }
}

// Most shapes that have come only once will not come again. All but the latest of their executables
// give up their recordings, whose objects the driver's side then reuses for the next.
static void forget_unrepeated(rp_gpu_backend *gpu)
{
    enum {
        MOST_UNREPEATED = 12
    };

    size_t count = 0;
    for (rp_gpu_executable *other = gpu->executables; other; other = other->next) {
        if (other->run_count == 1 && other->recordings->submissions && ++count > MOST_UNREPEATED)
            rp_gpu_forget_recordings(other);
    }
}

rp_status rp_gpu_prepare(rp_gpu_backend *gpu, rp_gpu_executable *executable,
                         const rp_dtype *storage)
{
    const rp_graph *graph = executable->graph;
    size_t place_count = graph->value_count + executable->schedule.extra_count;
    size_t port_count = graph->inputs.count + graph->outputs.count;
    executable->places = rp_alloc(place_count, sizeof *executable->places);
    executable->ports = rp_alloc(port_count, sizeof *executable->ports);
    if (!executable->places || !executable->ports)
        return RP_ERROR_MEMORY;
    executable->place_count = place_count;
    executable->port_count = port_count;

    RP_TRY(rp_gpu_library_compile(executable->library, gpu->device));
    RP_TRY(rp_gpu_order_launches(&gpu->traits, graph, &executable->schedule));
    RP_TRY(place_in_arenas(gpu, executable, storage));
    RP_TRY(find_tensors(gpu, executable));
    describe_ports(executable, storage);
    executable->base.host_bytes = executable->schedule.launch_count * sizeof(rp_gpu_launch) +
                                  place_count * sizeof(rp_gpu_place);
    for (size_t i = 0; i < port_count; i++)
        executable->base.host_bytes += executable->ports[i].size; // Each may need staging memory.
    forget_unrepeated(gpu);
    executable->next = gpu->executables;
    gpu->executables = executable;
    return RP_OK;
}

void rp_gpu_discard(rp_backend *backend, rp_executable *base)
{
    rp_gpu_backend *gpu = (rp_gpu_backend *)backend;
    rp_gpu_executable *executable = (rp_gpu_executable *)base;
    rp_gpu_executable **link = &gpu->executables;
    while (*link && *link != executable)
        link = &(*link)->next;
    if (*link)
        *link = executable->next;

    rp_gpu_forget_recordings(executable);
    for (size_t id = 0; id < executable->place_count; id++) {
        rp_tensor *tensor = executable->places[id].tensor;
        if (tensor && tensor != executable->faults)
            rp_gpu_constant_release(gpu, tensor);
    }
    for (size_t i = 0; i < executable->port_count; i++) {
        rp_tensor_release(executable->ports[i].staging);
        rp_tensor_release(executable->ports[i].partner);
    }
    rp_tensor_release(executable->faults);
    rp_gpu_schedule_free(&executable->schedule);
    rp_free(executable->places);
    rp_free(executable->ports);
    rp_free(executable->base.kernel_names);
    rp_free(executable);
}
