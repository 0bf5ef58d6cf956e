// Giving a schedule all that its launches use: kernels, constants, arenas and staging memory.
#include "backend/gpu/compile/constants.h"
#include "backend/gpu/gpu.h"
#include "base/numbers.h"

static rp_status find_faults(rp_gpu_backend *gpu, rp_gpu_executable *executable)
{
    if (executable->faults)
        return RP_OK;
    size_t size = (executable->graph->node_count + 1) * sizeof(int32_t);
    return rp_gpu_allocate(gpu, RP_MEMORY_READBACK, size, &executable->faults);
}

// Finds the tensor of a value or an extra, unless it belongs in an arena.
static rp_status find_tensor(rp_gpu_backend *gpu, rp_gpu_executable *executable, rp_value_id id)
{
    const rp_graph *graph = executable->graph;
    rp_tensor **tensor = &executable->places[id].tensor;
    if (*tensor)
        return RP_OK;
    if (id < graph->value_count)
        return graph->values[id].data ? rp_gpu_constant_acquire(gpu, &graph->values[id], tensor)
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

// Other plans' recordings hold the old arena, so they are made again.
static rp_status grow_arena(rp_gpu_backend *gpu, size_t index, uint64_t size)
{
    if (!rp_reserve(&gpu->arenas, &gpu->arena_capacity, index + 1, sizeof(rp_tensor *)))
        return RP_ERROR_MEMORY;
    gpu->arena_count = RP_MAX(gpu->arena_count, index + 1);
    rp_tensor *old = gpu->arenas[index], *larger;
    uint64_t old_size = old ? rp_tensor_byte_size(old) : 0;
    if (old_size >= size)
        return RP_OK;

    RP_TRY(rp_gpu_allocate(gpu, RP_MEMORY_DEVICE, size, &larger));
    gpu->arenas[index] = larger;
    gpu->base.arena_bytes += rp_tensor_byte_size(larger) - old_size;
    rp_tensor_release(old);
    rp_status status = RP_OK;
    for (rp_gpu_executable *other = gpu->executables; old && other; other = other->next) {
        rp_status recorded =
            other->recording.submissions ? rp_gpu_record(gpu, other, false) : RP_OK;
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
    executable->next = gpu->executables;
    gpu->executables = executable;
    return RP_OK;
}

static rp_status check_estimate(const rp_gpu_backend *gpu, const rp_gpu_schedule *schedule)
{
    double seconds = 0;
    for (size_t i = 0; i < schedule->launch_count; i++)
        seconds += schedule->launches[i].seconds / gpu->traits.headroom;
    if (gpu->base.seconds_to_beat > 0 && seconds > gpu->base.seconds_to_beat)
        return rp_fail(RP_ERROR_CANCELLED, "by estimate at least %.3g ms on %s", seconds * 1e3,
                       gpu->base.device);
    return RP_OK;
}

static rp_status build(rp_gpu_backend *gpu, rp_gpu_executable *executable, rp_dtype *storage)
{
    const rp_graph *graph = executable->graph;
    executable->base.kernel_names = rp_alloc(graph->node_count, sizeof(char *));
    if (!executable->base.kernel_names || !storage)
        return RP_ERROR_MEMORY;
    RP_TRY(rp_gpu_choose_storage(&gpu->traits, graph, storage));
    RP_TRY(rp_gpu_tune(gpu, graph, storage));
    RP_TRY(rp_gpu_schedule_graph(gpu, graph, storage, executable->base.kernel_names,
                                 &executable->schedule));
    RP_TRY(check_estimate(gpu, &executable->schedule));
    return rp_gpu_prepare(gpu, executable, storage);
}

rp_status rp_gpu_compile(rp_backend *backend, const rp_graph *graph, rp_executable **out_executable)
{
    *out_executable = NULL;
    rp_gpu_executable *executable = rp_alloc(1, sizeof *executable);
    if (!executable)
        return RP_ERROR_MEMORY;
    rp_gpu_backend *gpu = (rp_gpu_backend *)backend;
    executable->graph = graph;
    executable->library = &gpu->library;
    executable->revision = gpu->revision;
    rp_dtype *storage = rp_alloc(graph->value_count, sizeof *storage);
    rp_status status = build(gpu, executable, storage);
    rp_free(storage);
    if (status == RP_OK)
        *out_executable = &executable->base;
    else
        rp_gpu_discard(backend, &executable->base);
    return status;
}

rp_status rp_gpu_rebuild(rp_gpu_backend *gpu, rp_gpu_executable *executable)
{
    rp_executable *base;
    RP_TRY(rp_gpu_compile(&gpu->base, executable->graph, &base));
    // The two change contents, and each keeps its place in the back end's list.
    rp_gpu_executable *fresh = (rp_gpu_executable *)base, old = *executable;
    *executable = *fresh;
    executable->next = old.next;
    old.next = fresh->next;
    *fresh = old;
    rp_gpu_discard(&gpu->base, base);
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

    rp_gpu_recording_free(&executable->recording);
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

rp_range rp_gpu_range_of(const rp_gpu_backend *gpu, const rp_gpu_executable *executable,
                         rp_gpu_binding binding)
{
    if (!binding.value)
        return (rp_range){gpu->nothing};
    const rp_gpu_place *place = &executable->places[binding.value];
    if (place->borrowed)
        return (rp_range){place->borrowed, binding.offset, binding.size};
    return (rp_range){place->tensor ? place->tensor : gpu->arenas[place->arena],
                      place->offset + binding.offset, binding.size};
}
