#include "job/outputs.h"

#include <math.h>
#include <string.h>

#include "support/tensors.h"

enum {
    SHOWN_IN_FULL = 16,
    SHOWN_OF_MORE = 4,
};

void save_output(const job *work, const char *name, const rp_tensor *tensor, const char *path)
{
    scratch_mark mark = scratch_take_mark();
    saved_output output = {name, tensor, find_format(path), &work->settings};
    draft file = draft_open(path);
    draft_close(&file, output.format->write(file.stream, &output));
    scratch_free_since(mark);
}

static const char *json_values(const rp_tensor *wide)
{
    size_t count = rp_tensor_element_count(wide);
    char *json = scratch_alloc(count + 1, sizeof(number_text) + sizeof "\"\", ");
    char *out = stpcpy(json, "[");
    for (size_t i = 0; i < count; i++) {
        number_text number = element_text(wide, i);
        const char *quote = strchr(number.text, 'n') ? "\"" : ""; // Both nan and inf.
        out += sprintf(out, "%s%s%s%s", i ? ", " : "", quote, number.text, quote);
    }
    *out = ']';
    return json;
}

static cell values_cell(const rp_tensor *tensor, bool json)
{
    rp_tensor *wide = widen(tensor);
    size_t count = rp_tensor_element_count(tensor);
    size_t shown = count <= SHOWN_IN_FULL ? count : SHOWN_OF_MORE;
    const char *text = "";
    for (size_t i = 0; i < shown; i++)
        text = format("%s%s%s", text, i ? " " : "", element_text(wide, i).text);
    cell values = {shown < count ? format("%s ...", text) : text, json ? json_values(wide) : NULL};
    rp_tensor_release(wide);
    return values;
}

typedef struct statistics {
    double least;
    double most;
    double mean;
} statistics;

static statistics summarise(const rp_tensor *tensor)
{
    rp_tensor *doubles = as_doubles(tensor);
    const double *values = rp_tensor_data(doubles);
    size_t count = rp_tensor_element_count(tensor);
    statistics summary = {NAN, NAN, count ? 0 : NAN};
    for (size_t i = 0; i < count; i++) {
        summary.least = fmin(summary.least, values[i]);
        summary.most = fmax(summary.most, values[i]);
        summary.mean += values[i] / (double)count;
    }
    rp_tensor_release(doubles);
    return summary;
}

void add_output(table *outputs, const job *work, const char *name, const rp_tensor *tensor,
                const char *path, bool is_brief)
{
    statistics summary = summarise(tensor);
    cell dtype = text_cell(rp_dtype_name(rp_tensor_dtype(tensor)));
    cell shape = shape_cell(rp_tensor_rank(tensor), rp_tensor_shape(tensor));
    cell values = path ? null_cell() : values_cell(tensor, work->args->json);
    table_add(outputs, (column[]){
                           {"name", "Name", text_cell(name)},
                           {"dtype", is_brief ? NULL : "Type", dtype},
                           {"shape", is_brief ? NULL : "Shape", shape},
                           {"min", is_brief ? NULL : "Min", real_cell(summary.least)},
                           {"max", is_brief ? NULL : "Max", real_cell(summary.most)},
                           {"mean", is_brief ? NULL : "Mean", real_cell(summary.mean)},
                           {"file", "Saved as", text_cell(path)},
                           {"values", "Values", values},
                           {0},
                       });
}
