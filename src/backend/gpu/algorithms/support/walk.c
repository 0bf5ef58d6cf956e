#include "backend/gpu/algorithms/support/walk.h"

#include <stdlib.h>

#include "base/dtype.h"

enum {
    WALK_OPERATIONS = 60, // The instructions that find an item.
    SECTOR_BYTES = 32,    // Memory moves at least this much at once.
};

void rp_gpu_walk_add_view(rp_gpu_walk *w, const rp_view *view, int32_t offset)
{
    w->views[w->count] = *view;
    w->views[w->count++].offset = offset;
}

void rp_gpu_walk_bind(rp_gpu_job *job, rp_gpu_launch *launch, rp_gpu_walk *w, const rp_view *view)
{
    rp_gpu_walk_add_view(w, view, rp_gpu_job_bind(job, launch, w->count, view));
}

// Where a view's innermost axis is not contiguous, each element costs a piece of a cache line.
static double bytes_per_item(const rp_gpu_walk *w)
{
    double bytes = 0;
    for (int i = 0; i < w->count; i++) {
        int64_t step = llabs(rp_gpu_stride(&w->views[i], w->views[i].shape.rank - 1));
        bytes += w->width * (double)RP_MIN(step * (int64_t)sizeof(float), SECTOR_BYTES);
    }
    return bytes;
}

// Writes the sizes and strides of the axes from `first_axis` on, and counts the items in them.
static int64_t set_axes(const rp_gpu_walk *w, int first_axis)
{
    const rp_shape *shape = &w->views[0].shape;
    int *next = &w->array[w->start + w->count];
    for (int axis = shape->rank - 1; axis >= first_axis; axis--) {
        *next++ = (int32_t)shape->dims[axis];
        for (int i = 0; i < w->count; i++)
            *next++ = rp_gpu_stride(&w->views[i], axis);
    }
    return rp_shape_product(shape, first_axis, shape->rank - 1) *
           RP_DIV_UP(shape->dims[shape->rank - 1], w->width);
}

// Moves the shortest outer axes to the front, until `count` of them are there.
static void bring_shortest_axes_first(rp_gpu_walk *w, int count)
{
    const rp_shape *shape = &w->views[0].shape;
    for (int place = 0; place < count; place++) {
        int shortest = place;
        for (int axis = place; axis < shape->rank - 1; axis++)
            shortest = shape->dims[axis] < shape->dims[shortest] ? axis : shortest;
        for (int i = 0; i < w->count; i++)
            w->views[i] = rp_view_move_axis(&w->views[i], shortest, place);
    }
}

void rp_gpu_add_walk(rp_gpu_job *job, rp_gpu_launch *launch, rp_gpu_walk w)
{
    rp_views_simplify(w.views, w.count);
    *w.constants = (rp_gpu_walk_constants){w.start, w.count};

    int room = (w.length - w.start - w.count) / (w.count + 1);
    int excess = RP_MAX(w.views[0].shape.rank - room, 0);
    bring_shortest_axes_first(&w, excess);
    int64_t items = set_axes(&w, excess);
    int64_t groups = w.groups_per_item ? items * w.groups_per_item
                                       : RP_DIV_UP(items, (int64_t)launch->variant.group_size);
    w.work.operations += WALK_OPERATIONS;
    w.work.bytes += w.groups_per_item ? 0 : bytes_per_item(&w) * RP_MAX(w.work.loops, 1);
    w.work.waits += 1;

    rp_shape outer = w.views[0].shape;
    outer.rank = excess;
    int64_t at[RP_MAX_RANK] = {0};
    do {
        for (int i = 0; i < w.count; i++)
            w.array[w.start + i] = (int32_t)rp_view_locate(&w.views[i], at);
        rp_gpu_job_add(job, launch, groups, w.work);
    } while (rp_index_next(&outer, at));
}

void rp_gpu_move_as_bits(const rp_gpu_job *job, rp_gpu_launch *launch, const rp_view *from,
                         const rp_view *to)
{
    static const rp_dtype carriers[] = {
        [1] = RP_UINT8, [2] = RP_UINT16, [4] = RP_FLOAT32, [8] = RP_UINT64};
    rp_dtype dtype = rp_gpu_job_dtype(job, from);
    if (dtype != rp_gpu_job_dtype(job, to))
        return;
    rp_gpu_launch_set_format(launch, BINDING_OUTPUT, carriers[rp_dtype_size(dtype)]);
    rp_gpu_launch_set_format(launch, BINDING_INPUT, carriers[rp_dtype_size(dtype)]);
}

void rp_gpu_add_copy(rp_gpu_job *job, const rp_view *from, const rp_view *to)
{
    bool is_wide = rp_dtype_size(rp_gpu_job_dtype(job, to)) == 8;
    rp_gpu_launch launch = rp_gpu_job_begin(
        job, is_wide ? &rp_gpu_map_integer_code : &rp_gpu_map_code, RP_GPU_WALK_GROUP_SIZE);
    rp_gpu_walk w = {RP_GPU_WALK_IN(launch, map), .width = 4};
    rp_gpu_walk_bind(job, &launch, &w, to);
    rp_gpu_walk_bind(job, &launch, &w, from);
    rp_gpu_move_as_bits(job, &launch, from, to);
    rp_gpu_add_walk(job, &launch, w);
}
