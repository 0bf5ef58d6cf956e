// A sparse tensor is a tree. It has a level for each axis, and one more for each axis that is cut
// into blocks. A node of a dense level has every child, and one of a compressed level lists its
// own.
#include "model/tflite/sparsity.h"

#include "base/dtype.h"
#include "base/numbers.h"

enum {
    SPARSITY_ORDER,
    SPARSITY_BLOCK_AXES,
    SPARSITY_LEVELS,
};

enum {
    LEVEL_IS_COMPRESSED,
    LEVEL_SIZE,
    LEVEL_SEGMENTS_TYPE,
    LEVEL_INDICES_TYPE = 4,
};

typedef struct index_list {
    rp_dtype dtype;
    rp_flat_vector values;
} index_list;

typedef struct level {
    bool is_compressed;
    int64_t size, stride; // They are in elements of the dense tensor.
    // The children of node n are `indices` from `segments[n]` up to `segments[n + 1]`.
    index_list segments, indices;
} level;

typedef struct tree {
    level levels[2 * RP_MAX_RANK];
    size_t level_count;
    int32_t *positions;
    size_t count, capacity;
} tree;

// A list is a union, whose table follows the field with its type.
static index_list read_list(rp_flat_table table, int type_field)
{
    static const rp_dtype dtypes[] = {RP_INT32, RP_INT32, RP_UINT16, RP_UINT8};
    size_t type = (size_t)rp_flat_integer(table, type_field, RP_UINT8, 0);
    rp_dtype dtype = dtypes[type < RP_COUNT_OF(dtypes) ? type : 0];
    return (index_list){dtype, rp_flat_claim(rp_flat_child(table, type_field + 1), 0, dtype)};
}

// Returns -1 past the end.
static int64_t entry(const index_list *list, int64_t i)
{
    return (uint64_t)i < list->values.count ? rp_load_integer(list->dtype, list->values.data, i)
                                            : -1;
}

static bool read_levels(rp_flat_table sparsity, const rp_shape *shape, tree *t)
{
    index_list order = {RP_INT32, rp_flat_array(sparsity, SPARSITY_ORDER, RP_INT32)};
    index_list blocked = {RP_INT32, rp_flat_array(sparsity, SPARSITY_BLOCK_AXES, RP_INT32)};
    t->level_count = (size_t)shape->rank + blocked.values.count;
    if (t->level_count > RP_COUNT_OF(t->levels) || order.values.count != t->level_count)
        return false;

    // The blocks' levels come last, so going backward takes their sizes out of each axis first.
    rp_shape left = *shape;
    for (int64_t i = (int64_t)t->level_count; i--;) {
        rp_flat_table table = rp_flat_child_at(sparsity, SPARSITY_LEVELS, (size_t)i);
        bool is_block = i >= shape->rank;
        int64_t axis =
            is_block ? entry(&blocked, entry(&order, i) - shape->rank) : entry(&order, i);
        if (axis < 0 || axis >= shape->rank)
            return false;
        int64_t size = is_block ? rp_flat_integer(table, LEVEL_SIZE, RP_INT32, 0) : left.dims[axis];
        if (size <= 0 || left.dims[axis] % size)
            return false;
        t->levels[i] = (level){
            .is_compressed = rp_flat_integer(table, LEVEL_IS_COMPRESSED, RP_INT8, 0),
            .size = size,
            .stride = rp_shape_product(shape, (int)axis, shape->rank) / left.dims[axis],
            .segments = read_list(table, LEVEL_SEGMENTS_TYPE),
            .indices = read_list(table, LEVEL_INDICES_TYPE),
        };
        left.dims[axis] /= size;
    }
    return rp_shape_count(&left) == 1;
}

// Lists the leaves under one node. Segments may not run backward, so no node is visited twice.
static bool visit(tree *t, size_t depth, int64_t node, int64_t position)
{
    if (depth == t->level_count) {
        if (t->count == t->capacity)
            return false;
        t->positions[t->count++] = (int32_t)position;
        return true;
    }
    const level *at = &t->levels[depth];
    int64_t first = at->is_compressed ? entry(&at->segments, node) : node * at->size;
    int64_t end = at->is_compressed ? entry(&at->segments, node + 1) : first + at->size;
    for (int64_t child = first; child < end; child++) {
        int64_t index = at->is_compressed ? entry(&at->indices, child) : child - first;
        if (index < 0 || index >= at->size ||
            !visit(t, depth + 1, child, position + index * at->stride))
            return false;
    }
    return first >= 0 && end >= first;
}

rp_status rp_tflite_parse_sparsity(rp_model *model, rp_flat_table sparsity, const rp_shape *shape,
                                   size_t capacity, rp_flat_vector *out_positions)
{
    if (rp_shape_count(shape) > INT32_MAX)
        return rp_fail(RP_ERROR_LIMIT, "it is sparse, and has over 2^31 elements");
    tree t = {.positions = rp_pool_alloc(&model->pool, capacity + 1, sizeof(int32_t)),
              .capacity = capacity};
    if (!t.positions)
        return RP_ERROR_MEMORY;
    if (!read_levels(sparsity, shape, &t) || !visit(&t, 0, 0, 0))
        return rp_fail(RP_ERROR_FORMAT, "its sparse indices do not fit its shape %s and its data",
                       rp_shape_text(shape).text);
    *out_positions = (rp_flat_vector){(const uint8_t *)t.positions, t.count};
    return RP_OK;
}
