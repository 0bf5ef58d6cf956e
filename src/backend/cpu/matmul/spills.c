#include "backend/cpu/matmul/spills.h"

#include <string.h>

enum {
    ROOM = 128,         // For the magnitudes of a group's positive weights, and again for the rest.
    TILE_CHANNELS = 64, // So many are counted side by side, which the compiler vectorises.
};

// Which of the two groups in each eight weights has the one at depth k.
static size_t group_of(size_t k)
{
    return k / 2 % 2;
}

// Adds a weight to its group's two totals, unless it spills.
static inline bool spills(int16_t weight, int16_t *positive, int16_t *negative)
{
    int16_t raised = (int16_t)(*positive + RP_MAX(weight, 0));
    int16_t lowered = (int16_t)(*negative + RP_MIN(weight, 0));
    bool is_over = raised > ROOM, is_under = lowered < -ROOM;
    *positive = is_over ? *positive : raised;
    *negative = is_under ? *negative : lowered;
    return is_over | is_under;
}

// Counts the spills of `count` channels from `first` on.
static uint64_t count_in_tile(const rp_value *value, const rp_view *filters, int64_t first,
                              size_t count)
{
    const uint8_t flip = value->dtype == RP_UINT8 ? 0x80 : 0;
    const ptrdiff_t channel_stride = (ptrdiff_t)filters->strides[0];
    const rp_shape depth =
        RP_SHAPE(filters->shape.dims[1], filters->shape.dims[2], filters->shape.dims[3]);
    int16_t positive[2][TILE_CHANNELS], negative[2][TILE_CHANNELS];
    uint8_t bytes[TILE_CHANNELS];
    memset(bytes, flip, sizeof bytes);
    uint64_t total = 0;
    int64_t at[4] = {first};
    size_t k = 0;
    do {
        if (k % 8 == 0) {
            memset(positive, 0, sizeof positive);
            memset(negative, 0, sizeof negative);
        }
        const uint8_t *row = (const uint8_t *)value->data + rp_view_locate(filters, at);
        if (channel_stride == 1)
            memcpy(bytes, row, count);
        for (size_t c = 0; channel_stride != 1 && c < count; c++)
            bytes[c] = row[(ptrdiff_t)c * channel_stride];

        size_t group = group_of(k++);
        uint16_t found = 0;
        for (size_t c = 0; c < TILE_CHANNELS; c++)
            found += spills((int8_t)(bytes[c] ^ flip), &positive[group][c], &negative[group][c]);
        total += found;
    } while (rp_index_next(&depth, at + 1));
    return total;
}

static void count_all(const rp_graph *graph, const rp_formula *formula, void *out)
{
    const rp_view *filters = formula->operands;
    for (int64_t first = 0, end = filters->shape.dims[0]; first < end; first += TILE_CHANNELS)
        *(uint64_t *)out += count_in_tile(rp_graph_value(graph, filters), filters, first,
                                          (size_t)RP_MIN(end - first, TILE_CHANNELS));
}

uint64_t rp_spills_count(const rp_host_step *step)
{
    rp_formula formula = {count_all, {rp_shared_filters(step->node)}};
    uint64_t count;
    rp_constant_fact(step->graph, &formula, &count, sizeof count);
    return count;
}

// Returns how many of a channel's weights spill. If `out` is not NULL, they move there.
static uint32_t sift(int16_t *weights, size_t depth, rp_spill *out)
{
    uint32_t count = 0;
    for (size_t start = 0; start < depth; start += 8) {
        int16_t positive[2] = {0}, negative[2] = {0};
        for (size_t k = start; k < RP_MIN(start + 8, depth); k++) {
            if (!spills(weights[k], &positive[group_of(k)], &negative[group_of(k)]))
                continue;
            if (out) {
                out[count] = (rp_spill)k << 8 | (uint8_t)weights[k];
                weights[k] = 0;
            }
            count++;
        }
    }
    return count;
}

rp_spill_range rp_spills_take(int16_t *weights, size_t depth, rp_spill_list *list)
{
    rp_spill_range range = {.count = sift(weights, depth, NULL)};
    if (range.count) {
        range.first = atomic_fetch_add(&list->used, range.count);
        sift(weights, depth, list->spills + range.first);
    }
    return range;
}

void rp_spills_add(const rp_spill *spills, const rp_spill_range *ranges,
                   const rp_integer_gemm *gemm)
{
    const size_t rows = gemm->rows, columns = gemm->columns, stride = gemm->words * sizeof(int32_t);
    for (size_t column = 0; column < columns; column++) {
        uint32_t *sums = (uint32_t *)gemm->sums + column;
        for (uint32_t i = 0; i < ranges[column].count; i++) {
            rp_spill spill = spills[ranges[column].first + i];
            const uint8_t *inputs = (const uint8_t *)gemm->inputs + (spill >> 8);
            for (size_t row = 0; row < rows; row++)
                sums[row * columns] += (uint32_t)(inputs[row * stride] * (int8_t)spill);
        }
    }
}
