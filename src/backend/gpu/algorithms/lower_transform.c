// The Winograd and FFT algorithms: see support/transform.h.
#include <math.h>

#include "backend/balance.h"
#include "backend/gpu/algorithms/gemm_algorithms.h"
#include "backend/gpu/algorithms/lower.h"
#include "backend/gpu/algorithms/support/slice.h"
#include "backend/gpu/algorithms/support/window.h"
#include "base/dtype.h"
#include "base/numbers.h"

enum {
    GROUP_SIZE = 128,
    // The invocations that check one tile's balance.
    WINOGRAD_CHECKERS = 32,
    FFT_CHECKERS = 256,
    CHECKED_VEC4S = 8, // They read this many vec4s of a pixel at a time, which is a cache line.
    // A layer is computed in bands. A band's points take no more than a share of a binding, and no
    // more than keeps each unit busy, which is 16 MiB on a board. The transformed weights may take
    // twice as much.
    BINDING_SHARE = 8,
    UNIT_BYTES = 4 << 20,
    LEAST_UNITS = 4,
};

// The cost model assumes that bytes come from the cache. Points are written once and read once, so
// their bytes cost this many times more.
static const double STREAMING_COST = 1.45;

// A transform also costs memory, and time when the model is loaded, so it must promise this many
// times the speed.
static const double MARGIN = 1.05;

typedef struct plan {
    rp_gpu_job *job;
    rp_gpu_transform transform;
    int64_t band[3]; // The size of a whole band: its pictures, and its tiles down and across.
    rp_gpu_choice products;
    // All the bands share this scratch. `rows` holds what an FFT has transformed along x but not
    // along y.
    rp_value_id input_points, output_points, rows;
} plan;

// A pass is one launch of a transform's kernel. Its items are the vec4s of each tile.
typedef struct pass {
    uint32_t kind;
    rp_view from, to;
    rp_window window; // In the plain image, a tile is a window whose stride is the hop.
    int64_t vec4s;
} pass;

static rp_view image_of(rp_value_id value, rp_shape shape)
{
    return rp_view_dense(value, &shape);
}

// `lines` invocations share each item. They are in one group, so that their loads hit the same
// cache.
static void add_pass(const plan *p, const rp_node *band, const pass *step, int64_t lines,
                     rp_gpu_work work)
{
    rp_gpu_job *job = p->job;
    if (lines > job->traits->group_size)
        job->refusal = "this GPU's groups are too small for its transform";
    int64_t items = 1;
    while (2 * items * lines <= RP_MIN(GROUP_SIZE, job->traits->group_size))
        items *= 2;
    const rp_gpu_code *kernel = p->transform.parts == 1 ? &rp_gpu_winograd_code : &rp_gpu_fft_code;
    rp_gpu_launch launch = rp_gpu_job_begin(job, kernel, (uint32_t)(items * lines));

    const rp_node *whole = job->node;
    rp_node node = *band;
    node.inputs[RP_PRODUCT_INPUT] = step->from;
    node.output = step->to;
    job->node = &node;
    rp_gpu_transform_push *push = &launch.push.transform;
    rp_gpu_transform_constants *constants = &launch.variant.constants.transform;
    rp_gpu_set_window(job, &launch, &step->from, &step->window, 1, &push->window,
                      &constants->window);
    if (step->kind == TRANSFORM_OUTPUT) {
        const rp_view *bias = &node.inputs[RP_PRODUCT_BIAS];
        push->bias_offset = rp_gpu_job_bind(job, &launch, BINDING_TRANSFORM_BIAS, bias);
        push->bias_stride = rp_gpu_stride(bias, 0);
        rp_gpu_set_epilogue(job, &launch, node.output.shape.dims[3], &push->epilogue,
                            &constants->epilogue);
    }
    job->node = whole;

    bool is_inverse = step->kind == TRANSFORM_OUTPUT || step->kind == TRANSFORM_INVERSE_DOWN;
    int64_t tiles = rp_shape_product(is_inverse ? &step->from.shape : &step->to.shape, 0, 3);
    constants->pass = step->kind;
    push->window.rows = (int32_t)tiles;
    push->window.columns = (int32_t)(is_inverse ? step->to : step->from).shape.dims[3];
    push->tile_vec4s = (int32_t)step->vec4s;
    work.bytes *= STREAMING_COST;
    rp_gpu_job_add(job, &launch, RP_DIV_UP(tiles * step->vec4s, items), work);
}

// Gives the bytes of one vec4 of the layer's own input or output.
static double vec4_bytes(const plan *p, const rp_view *view)
{
    return 4.0 * (double)rp_dtype_size(rp_gpu_job_dtype(p->job, view));
}

static void add_winograd_pass(const plan *p, const rp_node *band, const pass *step)
{
    double length = (double)p->transform.length[0], hop = (double)p->transform.hop[0];
    bool is_input = step->kind == TRANSFORM_INPUT;
    rp_gpu_work work = {
        .operations = 150 + length * length * (is_input ? 16 : 9) + hop * FINISH_OPERATIONS,
        .bytes = is_input
                     ? length * (RP_GPU_VEC4_BYTES + vec4_bytes(p, &step->from))
                     : length * length / hop * RP_GPU_VEC4_BYTES + hop * vec4_bytes(p, &step->to),
        .shared_bytes = length * length * RP_GPU_VEC4_BYTES,
        .waits = 5,
        .registers = 12 * length,
    };
    add_pass(p, band, step, (int64_t)(is_input ? length : hop), work);
}

static void add_fft_pass(const plan *p, const rp_node *band, const pass *step)
{
    bool is_down = step->kind == TRANSFORM_DOWN || step->kind == TRANSFORM_INVERSE_DOWN;
    int64_t lines = p->transform.length[1] / FFT_HELD;
    double loads = (double)p->transform.length[1] * (is_down ? 2 : 1);
    rp_gpu_work work = {
        .operations = 900 + 16 * loads,
        .bytes = FFT_HELD * RP_GPU_VEC4_BYTES * (is_down ? 4 : 2),
        .shared_bytes = loads * RP_GPU_VEC4_BYTES,
        .waits = 2.0 * (double)lines + 8,
        .registers = 12 * FFT_HELD,
    };
    add_pass(p, band, step, lines, work);
}

// Adds the passes between one of a band's images and its points.
static void add_transform(const plan *p, const rp_node *band, const rp_view *points, bool is_input)
{
    const rp_gpu_transform *t = &p->transform;
    const rp_view *image = is_input ? &band->inputs[RP_PRODUCT_INPUT] : &band->output;
    pass edge = {
        .kind = is_input ? TRANSFORM_INPUT : TRANSFORM_OUTPUT,
        .from = is_input ? *image : *points,
        .to = is_input ? *points : *image,
        .window = {{t->length[0], t->length[1]}, {t->hop[0], t->hop[1]}, {1, 1}},
        .vec4s = RP_DIV_UP(image->shape.dims[3], 4),
    };
    for (int i = 0; is_input && i < 2; i++)
        edge.window.pad_before[i] = band->conv.window.pad_before[i];
    if (t->parts == 1 || t->length[0] == 1) {
        (t->parts == 1 ? add_winograd_pass : add_fft_pass)(p, band, &edge);
        return;
    }

    const int64_t *dims = points->shape.dims;
    rp_view rows =
        image_of(p->rows, RP_SHAPE(dims[0], image->shape.dims[1], dims[2], dims[3] / t->points[0]));
    pass down = edge;
    down.kind = is_input ? TRANSFORM_DOWN : TRANSFORM_INVERSE_DOWN;
    down.vec4s *= t->points[1];
    *(is_input ? &edge.to : &edge.from) = *(is_input ? &down.from : &down.to) = rows;
    edge.window.size[0] = edge.window.stride[0] = down.window.size[1] = down.window.stride[1] = 1;
    edge.window.pad_before[0] = down.window.pad_before[1] = 0;
    add_fft_pass(p, band, is_input ? &edge : &down);
    add_fft_pass(p, band, is_input ? &down : &edge);
}

// The points are float32 at any precision, because the inverse transform magnifies their errors.
static void add_products(plan *p, const rp_gpu_point_products *products)
{
    rp_gpu_job *job = p->job;
    rp_gpu_traits traits = rp_gpu_traits_in_fp32(job->traits);
    const rp_value_id values[RP_GPU_POINT_VALUES] = {
        [RP_GPU_INPUT_POINTS] = p->input_points, [RP_GPU_OUTPUT_POINTS] = p->output_points};
    rp_gpu_job inner = {
        .traits = &traits,
        .graph = &products->graph,
        .node = &products->node,
        .node_index = job->node_index,
        .library = job->library,
        .is_resized = job->is_resized,
        .outer = {job, &p->transform, values},
    };
    const char *refusal = NULL;
    if (!p->products.algorithm)
        p->products = rp_gpu_choose_among(rp_gpu_gemm_algorithms, &inner, NULL, &refusal);
    inner.schedule = job->schedule;
    if (!p->products.algorithm || !rp_gpu_choice_lower(p->products, &inner))
        job->refusal = refusal ? refusal : "no GPU kernel takes the products of its transform";
    job->status = job->status == RP_OK ? inner.status : job->status;
    job->seconds += inner.seconds;
    job->new_kernels += inner.new_kernels;
}

// This launch needs no barrier, so it runs beside the input transform and costs only its work.
static void add_balance_check(const plan *p, const rp_node *band)
{
    rp_gpu_job *job = p->job;
    const rp_gpu_transform *t = &p->transform;
    const rp_view *input = &band->inputs[RP_PRODUCT_INPUT];
    const int64_t *size = band->conv.window.size, *dims = band->output.shape.dims;
    int64_t groups = band->conv.groups, channels = input->shape.dims[3] / groups, reach[2];
    for (int i = 0; i < 2; i++)
        reach[i] = (t->blocks[i] - 1) * t->hop[i] + t->length[i];
    int64_t vec4s = reach[0] * reach[1] * RP_DIV_UP(channels, 4);
    uint32_t team = t->parts == 1 ? WINOGRAD_CHECKERS : FFT_CHECKERS;
    team = RP_MIN(team, job->traits->group_size);
    uint32_t teams = RP_MAX(RP_MIN(GROUP_SIZE, job->traits->group_size) / team, 1);
    uint32_t team_vec4s = CHECKED_VEC4S;
    while (team % team_vec4s || team_vec4s > RP_DIV_UP(channels, 4))
        team_vec4s /= 2;
    rp_gpu_launch launch = rp_gpu_job_begin(job, &rp_gpu_check_balance_code, team * teams);

    rp_gpu_job geometry = *job;
    geometry.node = band;
    rp_gpu_check_balance_push *push = &launch.push.check_balance;
    rp_gpu_check_balance_constants *constants = &launch.variant.constants.check_balance;
    *constants = (rp_gpu_check_balance_constants){
        .hop_y = (uint32_t)t->hop[0],
        .hop_x = (uint32_t)t->hop[1],
        .reach_y = (uint32_t)reach[0],
        .reach_x = (uint32_t)reach[1],
        .team = team,
        .team_vec4s = team_vec4s,
    };
    rp_gpu_set_window(&geometry, &launch, input, &band->conv.window, groups, &push->window,
                      &constants->window);
    push->fault = rp_gpu_job_bind_fault(job, &launch, job->node_index);
    float share = (float)(size[0] * size[1]) / (float)(reach[0] * reach[1]) / RP_BALANCE_RANGE;
    push->least_share = share;
    push->least_energy = RP_BALANCE_LEAST_ENERGY;
    push->channels = (int32_t)channels;
    push->groups = (int32_t)groups;
    rp_gpu_job_check_extent(job, vec4s);

    double loads = ceil((double)vec4s / team);
    rp_gpu_work work = {
        .operations = SETUP_OPERATIONS + loads * FETCH_OPERATIONS,
        .bytes = loads * vec4_bytes(p, input),
        .waits = loads / BALANCE_BATCH + 2,
        .loops = loads + 2 * BALANCE_SEARCH_LOADS,
    };
    int64_t tiles = dims[0] * RP_DIV_UP(dims[1], t->hop[0]) * RP_DIV_UP(dims[2], t->hop[1]);
    push->window.rows = (int32_t)tiles;
    double seconds = job->seconds;
    rp_gpu_job_add(job, &launch, RP_DIV_UP(tiles * groups, teams), work);
    job->seconds = fmax(seconds, job->seconds - job->traits->speeds.launch_seconds);
}

static void add_band(plan *p, int64_t picture, int64_t row)
{
    const int64_t *dims = p->job->node->output.shape.dims, *hop = p->transform.hop;
    int64_t pictures = RP_MIN(p->band[0], dims[0] - picture);
    int64_t rows = RP_MIN(p->band[1] * hop[0], dims[1] - row);
    rp_node band = *p->job->node;
    if (!rp_gpu_slice_node(&band, 0, picture, pictures) ||
        !rp_gpu_slice_node(&band, 1, row, rows)) {
        p->job->refusal = "a band of its output lies wholly in the padding";
        return;
    }
    rp_gpu_point_products products;
    rp_gpu_describe_products(
        &p->transform, (const int64_t[]){pictures, RP_DIV_UP(rows, hop[0]), p->band[2]}, &products);
    rp_view inputs = image_of(p->input_points, products.node.inputs[RP_PRODUCT_INPUT].shape);
    rp_view outputs = image_of(p->output_points, products.node.output.shape);
    add_balance_check(p, &band);
    add_transform(p, &band, &inputs, true);
    add_products(p, &products);
    add_transform(p, &band, &outputs, false);
}

// Divides `count` into the fewest equal pieces that are no larger than `most`, and gives their
// size.
static int64_t even_share(int64_t count, int64_t most)
{
    return RP_DIV_UP(count, RP_DIV_UP(count, RP_MAX(most, 1)));
}

// Returns false if a single row of tiles, or the weights, would take too much memory.
static bool plan_bands(plan *p)
{
    const rp_gpu_transform *t = &p->transform;
    const int64_t *dims = p->job->node->output.shape.dims;
    const rp_gpu_traits *traits = p->job->traits;
    uint64_t enough = (uint64_t)RP_MAX(traits->speeds.units, LEAST_UNITS) * UNIT_BYTES;
    int64_t room = (int64_t)(RP_MIN(traits->binding_bytes / BINDING_SHARE, enough) / sizeof(float));
    double weights = (double)rp_gpu_tile_floats(t, RP_MAX(t->columns, PANEL_COLUMNS / t->parts)) *
                     (double)(t->blocks[0] * t->blocks[1]) * (double)(t->parts * t->channels);
    if (weights > 2 * (double)room)
        return false;

    int64_t down = RP_DIV_UP(dims[1], t->hop[0]), across = RP_DIV_UP(dims[2], t->hop[1]);
    int64_t tiles = room / rp_gpu_tile_floats(t, RP_MAX(t->channels, t->columns));
    int64_t rows = tiles / (across + t->blocks[1] - 1), overlap = t->blocks[0] - 1;
    p->band[0] = even_share(dims[0], rows / (down + overlap));
    p->band[1] = even_share(down, rows - overlap);
    p->band[2] = across;
    return rows > overlap;
}

static rp_value_id add_floats(plan *p, int64_t count)
{
    return rp_gpu_job_add_scratch(p->job, RP_FLOAT32, RP_SHAPE(count)).value;
}

static bool lower(plan *p)
{
    rp_gpu_job *job = p->job;
    const rp_node *node = job->node;
    const rp_gpu_transform *t = &p->transform;
    if (job->outer.job || job->needs_direct_sums || node->needs_exact_sums ||
        !rp_node_has_shared_weights(job->graph, node) ||
        rp_graph_value(job->graph, &node->inputs[RP_PRODUCT_INPUT])->dtype != RP_FLOAT32 ||
        !plan_bands(p))
        return false;

    rp_gpu_point_products products;
    rp_gpu_describe_products(t, p->band, &products);
    int64_t inputs = products.values[RP_GPU_INPUT_POINTS].count;
    int64_t outputs = products.values[RP_GPU_OUTPUT_POINTS].count;
    p->input_points = add_floats(p, inputs);
    p->output_points = add_floats(p, outputs);
    // An image has no more rows than its tiles have points along y, so this is large enough.
    if (t->parts == 2 && t->length[0] > 1)
        p->rows = add_floats(p, RP_MAX(inputs, outputs));

    const int64_t *dims = node->output.shape.dims;
    for (int64_t picture = 0; picture < dims[0] && !job->refusal; picture += p->band[0]) {
        for (int64_t row = 0; row < dims[1] && !job->refusal; row += p->band[1] * t->hop[0])
            add_band(p, picture, row);
    }
    job->seconds *= MARGIN;
    return true;
}

bool rp_gpu_lower_winograd(rp_gpu_job *job)
{
    plan p = {job};
    if (rp_gpu_has_few_registers(job->traits) &&
        job->tile.across > job->traits->budget.winograd_side)
        return false;
    return rp_gpu_plan_winograd(job->node, job->tile.across, &p.transform) && lower(&p);
}

bool rp_gpu_lower_fft(rp_gpu_job *job)
{
    plan p = {job};
    return !rp_gpu_has_few_registers(job->traits) &&
           rp_gpu_plan_fft(job->node, job->tile.across, &p.transform) && lower(&p);
}
