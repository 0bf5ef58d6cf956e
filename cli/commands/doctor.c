#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "commands/commands.h"
#include "commands/devices.h"
#include "redpoll/doctor.h"
#include "support/console.h"
#include "support/report.h"
#include "support/text.h"

// Makes an object with a list of values for each key.
static cell details_cell(const rp_examined_device *device)
{
    const rp_device_detail *details = device->details;
    size_t count = device->detail_count;
    cell *values = scratch_alloc(count, sizeof *values);
    column *members = scratch_alloc(count + 1, sizeof *members), *next = members;
    for (size_t i = 0, first = 0; i < count; i++) {
        values[i] = text_cell(details[i].value);
        if (i + 1 == count || strcmp(details[i].key, details[i + 1].key) != 0) {
            *next++ = (column){details[i].key, NULL, list_cell(i + 1 - first, values + first)};
            first = i + 1;
        }
    }
    return object_cell(members);
}

static void report_as_json(const rp_diagnosis *diagnosis)
{
    table checks = {0}, devices = {0};
    const rp_check *each;
    for (size_t i = 0; (each = rp_diagnosis_get_check(diagnosis, i)); i++)
        table_add(&checks, (column[]){
                               {"part", NULL, text_cell(each->part)},
                               {"outcome", NULL, text_cell(rp_check_outcome_name(each->outcome))},
                               {"code", NULL, text_cell(each->code)},
                               {"subject", NULL, text_cell(each->subject)},
                               {"message", NULL, text_cell(each->message)},
                               {"remedy", NULL, text_cell(each->remedy)},
                               {0},
                           });
    const rp_examined_device *device;
    for (size_t i = 0; (device = rp_diagnosis_get_device(diagnosis, i)); i++) {
        cell works = device->is_tested ? flag_cell(device->works, "", "") : null_cell();
        add_gpu(&devices, device->info);
        table_extend(
            &devices,
            (column[]){{"works", NULL, works}, {"details", NULL, details_cell(device)}, {0}});
    }
    report_begin(true);
    report_field("redpoll_version", NULL, text_cell(rp_version()));
    report_table("checks", NULL, &checks);
    report_table("devices", NULL, &devices);
    report_end();
}

static void report_as_text(const rp_diagnosis *diagnosis)
{
    char *rest = format("%s", rp_diagnosis_get_text(diagnosis));
    while (rest && *rest)
        puts(printable(strsep(&rest, "\n")));
}

// To have no GPU is no failure. To have a driver or a device that misbehaves is one.
static bool is_healthy(const rp_diagnosis *diagnosis)
{
    const rp_examined_device *device;
    for (size_t i = 0; (device = rp_diagnosis_get_device(diagnosis, i)); i++) {
        if (device->is_tested && !device->works)
            return false;
    }
    const rp_check *each;
    for (size_t i = 0; (each = rp_diagnosis_get_check(diagnosis, i)); i++) {
        if (each->remedy && (!strcmp(each->part, "cpu") || !strcmp(each->code, "crashed") ||
                             !strcmp(each->code, "hung")))
            return false;
    }
    return true;
}

int doctor_command(const arguments *args)
{
    rp_diagnosis_options options = {sizeof options, args->timeout, args->allow_denied};
    rp_diagnosis *diagnosis;
    check(rp_diagnosis_create(&options, &diagnosis));
    if (args->json)
        report_as_json(diagnosis);
    else
        report_as_text(diagnosis);
    int status = is_healthy(diagnosis) ? EXIT_SUCCESS : EXIT_FAILURE;
    rp_diagnosis_release(diagnosis);
    return status;
}
