#include "backend/cpu/support/tiles.h"

enum {
    TRANSPOSED_RUN = 32 // Two cache lines of floats.
};

// Looks for an input that is read transposed, and returns the axis along which its elements are
// neighbours, or -1.
static int transposed_axis(const rp_tiling *tiling)
{
    int last = tiling->views[0].shape.rank - 1;
    for (int i = 1; i < tiling->operand_count; i++) {
        const int64_t *strides = tiling->views[i].strides;
        for (int axis = 0; axis < last && strides[last] > 1; axis++)
            if (strides[axis] == 1)
                return axis;
    }
    return -1;
}

static void shape_box(rp_tiling *tiling, size_t capacity, bool is_transposed)
{
    const rp_shape *shape = &tiling->views[0].shape;
    int first = shape->rank - RP_BOX_RANK;
    tiling->count = 1;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)shape->dims[axis], length = 1;
        if (axis >= first) {
            size_t limit = capacity;
            if (is_transposed && axis == shape->rank - 1)
                limit /= (size_t)RP_MIN(shape->dims[axis - 1], TRANSPOSED_RUN);
            length = tiling->box[axis - first] = RP_MIN(size, limit);
            capacity /= length;
        }
        tiling->grid[axis] = RP_DIV_UP(size, length);
        tiling->count *= tiling->grid[axis];
    }
}

void rp_tiling_cut(rp_host_step *step, size_t capacity)
{
    const rp_node *node = step->node;
    rp_tiling *tiling = step->state;
    tiling->views[tiling->operand_count++] = node->output;
    for (int i = 0; i < rp_map_input_count(node); i++)
        tiling->views[tiling->operand_count++] = node->inputs[i];
    rp_views_simplify(tiling->views, (size_t)tiling->operand_count);

    int rank = tiling->views[0].shape.rank, transposed = transposed_axis(tiling);
    for (int i = 0; i < tiling->operand_count; i++) {
        rp_view *view = &tiling->views[i];
        if (transposed >= 0)
            *view = rp_view_move_axis(view, transposed, rank - 2);
        while (view->shape.rank < RP_BOX_RANK)
            *view = rp_view_insert_axis(view, 0, 1);
        tiling->dtypes[i] = rp_step_dtype(step, view);
        for (int axis = 0; axis < RP_BOX_RANK; axis++)
            tiling->strides[i][axis] = view->strides[view->shape.rank - RP_BOX_RANK + axis];
    }
    shape_box(tiling, capacity, transposed >= 0);
}

rp_status rp_tiling_prepare(rp_host_step *step, size_t size, size_t capacity)
{
    if (!(step->state = rp_alloc(1, size)))
        return RP_ERROR_MEMORY;
    rp_tiling_cut(step, capacity);
    return RP_OK;
}

rp_cpu_tile rp_cpu_tile_at(const rp_host_step *step, size_t index)
{
    const rp_tiling *tiling = step->state;
    const rp_shape *shape = &tiling->views[0].shape;
    rp_cpu_tile tile = {.count = 1};
    int64_t offsets[RP_TILING_MAX_OPERANDS] = {0};
    for (int axis = shape->rank - 1, side = RP_BOX_RANK - 1; axis >= 0; axis--, side--) {
        size_t start = 0;
        if (tiling->grid[axis] > 1) {
            start = index % tiling->grid[axis];
            index /= tiling->grid[axis];
        }
        if (side >= 0) {
            start *= tiling->box[side];
            tile.size[side] = RP_MIN(tiling->box[side], (size_t)shape->dims[axis] - start);
            tile.count *= tile.size[side];
        }
        for (int i = 0; i < tiling->operand_count; i++)
            offsets[i] += (int64_t)start * tiling->views[i].strides[axis];
    }
    for (int i = 0; i < tiling->operand_count; i++) {
        char *base = i ? (char *)step->inputs[i - 1] : step->output;
        int64_t element_size = (int64_t)rp_dtype_size(tiling->dtypes[i]);
        tile.starts[i] = base + (tiling->views[i].offset + offsets[i]) * element_size;
    }
    return tile;
}

// Whether an operand's part of a tile is one run of memory, in row-major order.
static bool is_dense(const rp_tiling *tiling, const rp_cpu_tile *tile, int operand)
{
    size_t stride = 1;
    for (int side = RP_BOX_RANK - 1; side >= 0; stride *= tile->size[side--])
        if (tile->size[side] > 1 && tiling->strides[operand][side] != (ptrdiff_t)stride)
            return false;
    return true;
}

const void *rp_cpu_tile_read(const rp_tiling *tiling, const rp_cpu_tile *tile, int operand,
                             void *buffer)
{
    if (is_dense(tiling, tile, operand))
        return tile->starts[operand];
    const ptrdiff_t dense[] = {tile->size[1] * tile->size[2], tile->size[2], 1};
    rp_copy_box(rp_dtype_size(tiling->dtypes[operand]), tile->size, buffer, dense,
                tile->starts[operand], tiling->strides[operand]);
    return buffer;
}

void *rp_cpu_tile_target(const rp_tiling *tiling, const rp_cpu_tile *tile, void *buffer)
{
    return is_dense(tiling, tile, 0) ? tile->starts[0] : buffer;
}

void rp_cpu_tile_write(const rp_tiling *tiling, const rp_cpu_tile *tile, const void *results)
{
    if (results == tile->starts[0])
        return;
    const ptrdiff_t dense[] = {tile->size[1] * tile->size[2], tile->size[2], 1};
    rp_copy_box(rp_dtype_size(tiling->dtypes[0]), tile->size, tile->starts[0], tiling->strides[0],
                results, dense);
}
