// The report as text: the devices first, so that the findings are what stays on the screen.
#include <inttypes.h>
#include <string.h>

#include "doctor/doctor.h"

enum {
    WIDTH = 99,
    DEVICE_INDENT = 18,
    CHECK_INDENT = 11,
};

typedef struct page {
    rp_diagnosis *d;
    char *text;
    size_t size, capacity;
    size_t column;
} page;

static void put(page *p, char c)
{
    if (!rp_reserve(&p->text, &p->capacity, p->size + 2, 1)) {
        p->d->status = RP_ERROR_MEMORY;
        return;
    }
    p->text[p->size++] = c;
    p->column = c == '\n' ? 0 : p->column + 1;
}

// A driver's text may hold anything, and a terminal obeys control characters.
static void put_text(page *p, const char *text, size_t length)
{
    for (size_t i = 0; i < length; i++)
        put(p, (unsigned char)text[i] < ' ' || text[i] == '\177' ? '?' : text[i]);
}

static void start_line(page *p, const char *label, size_t indent)
{
    if (p->size)
        put(p, '\n');
    put_text(p, label, strlen(label));
    for (size_t column = p->column; column < indent; column++)
        put(p, ' ');
}

static void put_wrapped(page *p, const char *text, size_t indent)
{
    for (size_t length; *(text += strspn(text, " \n")); text += length) {
        length = strcspn(text, " \n");
        if (p->column > indent && p->column + 1 + length > WIDTH)
            start_line(p, "", indent);
        else if (p->column > indent)
            put(p, ' ');
        put_text(p, text, length);
    }
}

static void put_heading(page *p, const char *heading)
{
    if (p->size)
        put(p, '\n');
    start_line(p, heading, 0);
}

static void put_field(page *p, const char *label, const char *value)
{
    if (value && *value) {
        start_line(p, rp_doctor_format(p->d, "  %s", label), DEVICE_INDENT);
        put_wrapped(p, value, DEVICE_INDENT);
    }
}

static void put_limits(page *p, const rp_device_info *info)
{
    rp_diagnosis *d = p->d;
    const rp_device_limits *l = &info->limits;
    put_field(p, "memory",
              rp_doctor_format(
                  d, "%" PRIu64 " MiB; %" PRIu64 " MiB in a tensor, %" PRIu64 " MiB in a binding",
                  info->memory_bytes >> 20, l->tensor_bytes >> 20, l->binding_bytes >> 20));
    put_field(
        p, "workgroup",
        rp_doctor_format(d, "%u invocations, up to %ux%ux%u, with %u shared bytes; %ux%ux%u groups",
                         l->group_invocations, l->group_size[0], l->group_size[1], l->group_size[2],
                         l->shared_bytes, l->group_count[0], l->group_count[1], l->group_count[2]));
    put_field(
        p, "kernel",
        rp_doctor_format(
            d, "%u bindings at multiples of %u bytes, %u bytes of parameters, images of %u a side",
            l->bindings, l->binding_alignment, l->parameter_bytes, l->image_size));
    if (info->subgroup_size)
        put_field(p, "subgroup",
                  rp_doctor_format(d, "%u, from %u to %u", info->subgroup_size,
                                   info->min_subgroup_size, info->max_subgroup_size));
    if (info->compute_units)
        put_field(p, "compute_units", rp_doctor_format(d, "%u", info->compute_units));
}

static void put_features(page *p, const rp_device_info *info)
{
    const char *features = NULL, *shapes = NULL;
    for (uint32_t bit = 1; rp_feature_name((rp_feature)bit); bit <<= 1) {
        if (info->features & bit)
            features = rp_doctor_join(p->d, features, rp_feature_name((rp_feature)bit));
    }
    for (const rp_matrix_shape *s = info->matrix_shapes;
         s < info->matrix_shapes + info->matrix_shape_count; s++)
        shapes = rp_doctor_join(p->d, shapes,
                                rp_doctor_format(p->d, "%ux%ux%u %s into %s", s->m, s->n, s->k,
                                                 rp_dtype_name(s->operand), rp_dtype_name(s->sum)));
    put_field(p, "features", features);
    put_field(p, "matrices", shapes);
}

static void put_device(page *p, const rp_examined_device *device)
{
    const rp_device_info *info = device->info;
    put_heading(p, rp_doctor_format(p->d, "%s: %s", info->spec, info->name));
    put_field(p, "kind",
              rp_doctor_format(p->d, "%s; vendor 0x%x, device 0x%x",
                               rp_device_kind_name(info->kind), info->vendor_id, info->device_id));
    put_field(p, "driver",
              rp_doctor_format(p->d, "%s; API %u.%u.%u", info->driver, info->api_major,
                               info->api_minor, info->api_patch));
    put_field(p, "known_faults", info->known_faults);
    put_limits(p, info);
    put_features(p, info);
    for (size_t i = 0; i < device->detail_count; i++) {
        const rp_device_detail *detail = &device->details[i];
        if (i == 0 || strcmp(detail->key, detail[-1].key) != 0) {
            put_field(p, detail->key, detail->value);
        } else {
            put(p, ',');
            put_wrapped(p, detail->value, DEVICE_INDENT);
        }
    }
}

static void put_check(page *p, const rp_check *check)
{
    static const char *const labels[] = {"  ok", "  warning", "  FAILED"};
    start_line(p, labels[check->outcome], CHECK_INDENT);
    put_wrapped(p, rp_doctor_format(p->d, "%s: %s", check->subject, check->message), CHECK_INDENT);
    if (!check->remedy)
        return;
    put_wrapped(p, rp_doctor_format(p->d, "[%s]", check->code), CHECK_INDENT);
    start_line(p, "  remedy", CHECK_INDENT); // Not wrapped, so that its command can be copied.
    put_text(p, check->remedy, strlen(check->remedy));
}

void rp_doctor_write_text(rp_diagnosis *d)
{
    page p = {d};
    for (size_t i = 0; i < d->device_count; i++)
        put_device(&p, &d->devices[i].base);
    for (size_t i = 0; i < d->check_count; i++) {
        if (i == 0 || strcmp(d->checks[i].part, d->checks[i - 1].part) != 0)
            put_heading(&p, d->checks[i].part);
        put_check(&p, &d->checks[i]);
    }
    d->text = rp_doctor_format(d, "%s\n", p.text ? p.text : "");
    rp_free(p.text);
}
