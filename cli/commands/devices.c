#include "commands/devices.h"

#include <stdlib.h>

#include "commands/commands.h"
#include "support/console.h"
#include "support/text.h"

static cell version_cell(const rp_device_info *gpu)
{
    return text_cell(format("%u.%u", gpu->api_major, gpu->api_minor));
}

// Makes a cell of a number that is 0 if the driver does not report it.
static cell known_cell(uint32_t count)
{
    return count ? count_cell(count) : null_cell();
}

static cell features_cell(uint32_t features)
{
    cell names[32];
    size_t count = 0;
    for (uint32_t bit = 1; bit; bit <<= 1) {
        const char *name = features & bit ? rp_feature_name((rp_feature)bit) : NULL;
        if (name)
            names[count++] = text_cell(name);
    }
    return list_cell(count, names);
}

static cell axes_cell(const uint32_t sizes[3])
{
    return list_cell(3, (cell[]){count_cell(sizes[0]), count_cell(sizes[1]), count_cell(sizes[2])});
}

static cell limits_cell(const rp_device_limits *limits)
{
    return object_cell((column[]){
        {"group_invocations", NULL, count_cell(limits->group_invocations)},
        {"group_size", NULL, axes_cell(limits->group_size)},
        {"group_count", NULL, axes_cell(limits->group_count)},
        {"shared_bytes", NULL, count_cell(limits->shared_bytes)},
        {"parameter_bytes", NULL, count_cell(limits->parameter_bytes)},
        {"bindings", NULL, count_cell(limits->bindings)},
        {"binding_alignment", NULL, count_cell(limits->binding_alignment)},
        {"image_size", NULL, count_cell(limits->image_size)},
        {"binding_bytes", NULL, count_cell(limits->binding_bytes)},
        {"tensor_bytes", NULL, count_cell(limits->tensor_bytes)},
        {0},
    });
}

static cell matrices_cell(const rp_device_info *gpu)
{
    cell shapes[RP_MAX_MATRIX_SHAPES];
    for (uint32_t i = 0; i < gpu->matrix_shape_count; i++) {
        const rp_matrix_shape *shape = &gpu->matrix_shapes[i];
        shapes[i] = object_cell((column[]){
            {"m", NULL, count_cell(shape->m)},
            {"n", NULL, count_cell(shape->n)},
            {"k", NULL, count_cell(shape->k)},
            {"operand", NULL, text_cell(rp_dtype_name(shape->operand))},
            {"sum", NULL, text_cell(rp_dtype_name(shape->sum))},
            {0},
        });
    }
    return list_cell(gpu->matrix_shape_count, shapes);
}

// `gpu` is NULL for a device that runs on the host, which has only a name and a kind to report.
static void add_device(table *devices, const char *spec, const char *name,
                       const rp_device_info *gpu)
{
    cell none = null_cell();
    table_add(
        devices,
        (column[]){
            {"device", "Device", text_cell(spec)},
            {"device_name", "Name", text_cell(name)},
            {"kind", "Kind", text_cell(gpu ? rp_device_kind_name(gpu->kind) : "host")},
            {"api", NULL, gpu ? text_cell(rp_api_name(gpu->api)) : none},
            {"api_version", "API", gpu ? version_cell(gpu) : none},
            {"memory_bytes", "Memory", gpu ? bytes_cell(gpu->memory_bytes) : none},
            {"driver", "Driver", gpu ? text_cell(gpu->driver) : none},
            {"vendor_id", NULL, gpu ? count_cell(gpu->vendor_id) : none},
            {"device_id", NULL, gpu ? count_cell(gpu->device_id) : none},
            {"compute_units", NULL, gpu ? known_cell(gpu->compute_units) : none},
            {"subgroup_size", NULL, gpu ? known_cell(gpu->subgroup_size) : none},
            {"features", NULL, gpu ? features_cell(gpu->features) : none},
            {"limits", NULL, gpu ? limits_cell(&gpu->limits) : none},
            {"matrix_shapes", NULL, gpu ? matrices_cell(gpu) : none},
            {"denial", NULL, text_cell(gpu && *gpu->denial ? gpu->denial : NULL)},
            {"known_faults", NULL, text_cell(gpu && *gpu->known_faults ? gpu->known_faults : NULL)},
            {0},
        });
}

void add_gpu(table *devices, const rp_device_info *gpu)
{
    add_device(devices, gpu->spec, gpu->name, gpu);
}

// Returns the first GPU of the best kind that is neither software nor denied, or NULL.
static const rp_device_info *find_default(const rp_device_list *list)
{
    const rp_device_info *best = NULL, *gpu;
    for (size_t i = 0; (gpu = rp_device_list_get(list, i)); i++) {
        if (!gpu->denial[0] && gpu->kind < (best ? best->kind : RP_DEVICE_SOFTWARE))
            best = gpu;
    }
    return best;
}

static void mark_default(table *devices, bool is_default)
{
    table_extend(devices,
                 (column[]){{"is_default", "Default", flag_cell(is_default, "auto", "")}, {0}});
}

static table tabulate_devices(const rp_device_list *list)
{
    table devices = {0};
    const rp_device_info *preferred = find_default(list), *gpu;
    for (size_t i = 0; (gpu = rp_device_list_get(list, i)); i++) {
        add_gpu(&devices, gpu);
        mark_default(&devices, gpu == preferred);
    }
    add_device(&devices, "cpu", "The processor's vector units", NULL);
    mark_default(&devices, !preferred);
    add_device(&devices, "reference", "Plain C, for checking results", NULL);
    mark_default(&devices, false);
    return devices;
}

// This table and the next are only for the text. In JSON, the rows of the devices hold it all.
static table tabulate_capabilities(const rp_device_list *list)
{
    table rows = {0};
    const rp_device_info *gpu;
    for (size_t i = 0; (gpu = rp_device_list_get(list, i)); i++)
        table_add(&rows, (column[]){
                             {NULL, "Device", text_cell(gpu->spec)},
                             {NULL, "Workgroup", count_cell(gpu->limits.group_invocations)},
                             {NULL, "Subgroup", known_cell(gpu->subgroup_size)},
                             {NULL, "Shared memory", bytes_cell(gpu->limits.shared_bytes)},
                             {NULL, "Buffer range", bytes_cell(gpu->limits.binding_bytes)},
                             {NULL, "Features", features_cell(gpu->features)},
                             {0},
                         });
    return rows;
}

static table tabulate_denied(const rp_device_list *list)
{
    table rows = {0};
    const rp_device_info *gpu;
    for (size_t i = 0; (gpu = rp_device_list_get(list, i)); i++) {
        if (gpu->denial[0])
            table_add(&rows, (column[]){
                                 {NULL, "Device", text_cell(gpu->spec)},
                                 {NULL, "Reason", text_cell(gpu->denial)},
                                 {NULL, "Override",
                                  text_cell("--allow-denied, or REDPOLL_ALLOW_DENIED=1")},
                                 {0},
                             });
    }
    return rows;
}

static table tabulate_absent(const rp_device_list *list)
{
    table rows = {0};
    for (rp_api api = RP_API_VULKAN; api <= RP_API_OPENCL; api++) {
        const char *reason = rp_device_list_get_problem(list, api);
        if (reason)
            table_add(&rows, (column[]){
                                 {"api", "API", text_cell(rp_api_name(api))},
                                 {"reason", "Reason", text_cell(reason)},
                                 {0},
                             });
    }
    return rows;
}

static table tabulate_profiles(void)
{
    table rows = {0};
    const rp_device_info *board;
    for (size_t i = 0; (board = rp_device_profile_get(i)); i++)
        table_add(&rows, (column[]){
                             {"profile", "Profile", text_cell(board->profile)},
                             {"device_name", "GPU", text_cell(board->name)},
                             {"api", "API", text_cell(rp_api_name(board->api))},
                             {"api_version", "Version", version_cell(board)},
                             {"driver", "Driver", text_cell(board->driver)},
                             {0},
                         });
    return rows;
}

int devices_command(const arguments *args)
{
    rp_device_list *list;
    check(rp_device_list_create(&list));
    table devices = tabulate_devices(list), capabilities = tabulate_capabilities(list);
    table denied = tabulate_denied(list), absent = tabulate_absent(list);
    table profiles = tabulate_profiles();

    report_begin(args->json);
    report_table("devices", "Devices", &devices);
    report_table(NULL, args->verbose ? "Capabilities" : NULL, &capabilities);
    report_table(NULL, "Denied", &denied);
    report_table("absent", "Absent", &absent);
    report_table("profiles", args->verbose ? "Profiles, for --as" : NULL, &profiles);
    if (absent.row_count || denied.row_count)
        report_sentence("'redpoll doctor' gives each cause and its remedy.");
    report_end();

    const rp_device_info *gpu;
    for (size_t i = 0; !HAS_MATRIX_KERNELS && (gpu = rp_device_list_get(list, i)); i++) {
        if (gpu->features & RP_FEATURE_COOPERATIVE_MATRIX)
            warning("fp16 will not use the matrix units of %s: build with glslang 13 or later",
                    gpu->spec);
    }
    rp_device_list_release(list);
    return EXIT_SUCCESS;
}
