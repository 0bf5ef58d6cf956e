// TFLite's metadata: a FlatBuffer of its own in one of the model's buffers, and a ZIP archive of
// associated files after the model. No run depends on either, so damage to them is only a warning.
#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "model/tflite/document.h"
#include "model/tflite/fields.h"
#include "model/zip.h"

// The numbers of the fields in the metadata's schema, table by table.
enum {
    ABOUT_NAME,
    ABOUT_DESCRIPTION,
    ABOUT_VERSION,
    ABOUT_SUBGRAPHS,
    ABOUT_AUTHOR,
    ABOUT_LICENSE,
};

enum {
    GRAPH_DESCRIPTION = 1,
    GRAPH_INPUTS,
    GRAPH_OUTPUTS,
};

enum {
    PORT_CONTENT = 3,
    PORT_PROCESS_UNITS,
    PORT_FILES = 6,
};

enum {
    CONTENT_TYPE,
    CONTENT_PROPERTIES,
};

enum {
    AUDIO_SAMPLE_RATE
};

enum {
    UNIT_TYPE,
    UNIT_OPTIONS,
};

enum {
    NORMALISATION_MEAN,
    NORMALISATION_DEVIATION,
};

enum {
    FILE_NAME,
    FILE_TYPE = 2,
};

// Values of CONTENT_TYPE, UNIT_TYPE and FILE_TYPE. A classifier's labels name an axis, and a
// detector's a value.
enum {
    CONTENT_IS_AUDIO = 4,
    UNIT_IS_NORMALISATION = 1,
    FILE_IS_AXIS_LABELS = 2,
    FILE_IS_VALUE_LABELS = 3,
};

enum {
    MOST_PACKED_FILES = 256 // Ports search them by name, so this bounds that work.
};

static bool is_text(rp_flat_table table, int field, const char *text)
{
    rp_flat_vector stored = rp_flat_array(table, field, RP_UINT8);
    return stored.data && stored.count == strnlen(text, stored.count + 1) &&
           memcmp(stored.data, text, stored.count) == 0;
}

static rp_status unpack_files(rp_model *model)
{
    rp_zip zip = rp_zip_open(model), counted = zip;
    rp_zip_member member;
    size_t count = 0;
    while (count < MOST_PACKED_FILES && rp_zip_take(&counted, &member))
        count++;
    model->packed_files = rp_pool_alloc(&model->pool, count, sizeof *model->packed_files);
    if (!model->packed_files)
        return RP_ERROR_MEMORY;

    // Members that overlap could ask for any amount of memory, so this stops at the file's size.
    for (size_t room = model->size; count-- > 0 && rp_zip_take(&zip, &member);) {
        const char *name = rp_pool_format(&model->pool, "%.*s", member.name_size, member.name);
        if (!name)
            return RP_ERROR_MEMORY;
        if (!member.data || member.size > room) {
            rp_log(RP_LOG_WARNING, "the packed file '%s' is compressed or damaged, and is ignored",
                   name);
            continue;
        }
        room -= member.size;
        char *data = rp_pool_alloc(&model->pool, member.size + 1, 1);
        if (!data)
            return RP_ERROR_MEMORY;
        RP_TRY(rp_store_copy(model->constants, member.data, member.size, data));
        model->packed_files[model->packed_file_count++] = (rp_model_entry){name, data, member.size};
    }
    return RP_OK;
}

static rp_status read_texts(rp_model *model, rp_flat_table about, rp_flat_table graph)
{
    static const struct {
        const char *name;
        int field;
    } properties[] = {
        {"version", ABOUT_VERSION}, {"author", ABOUT_AUTHOR}, {"license", ABOUT_LICENSE}};

    rp_model_metadata *metadata = &model->metadata;
    metadata->graph_name = rp_tflite_copy_text(model, about, ABOUT_NAME);
    metadata->description = rp_tflite_copy_text(model, about, ABOUT_DESCRIPTION);
    metadata->graph_description = rp_tflite_copy_text(model, graph, GRAPH_DESCRIPTION);
    model->properties =
        rp_pool_alloc(&model->pool, RP_COUNT_OF(properties) + 1, sizeof *model->properties);
    if (!metadata->graph_name || !metadata->description || !metadata->graph_description ||
        !model->properties)
        return RP_ERROR_MEMORY;
    for (size_t i = 0; i < RP_COUNT_OF(properties); i++) {
        const char *value = rp_tflite_copy_text(model, about, properties[i].field);
        if (!value)
            return RP_ERROR_MEMORY;
        if (*value)
            model->properties[model->property_count++] =
                (rp_model_entry){properties[i].name, value, strlen(value)};
    }
    return RP_OK;
}

// The first audio input's rate becomes one more property, under the name that ONNX files give it.
static rp_status read_sample_rate(rp_model *model, rp_flat_table graph)
{
    size_t count = RP_MIN(rp_flat_child_count(graph, GRAPH_INPUTS), model->info.input_count);
    for (size_t i = 0; i < count; i++) {
        rp_flat_table content =
            rp_flat_child(rp_flat_child_at(graph, GRAPH_INPUTS, i), PORT_CONTENT);
        if (rp_flat_integer(content, CONTENT_TYPE, RP_UINT8, 0) != CONTENT_IS_AUDIO)
            continue;
        rp_flat_table audio = rp_flat_child(content, CONTENT_PROPERTIES);
        unsigned rate = (unsigned)rp_flat_integer(audio, AUDIO_SAMPLE_RATE, RP_UINT32, 0);
        const char *text = rp_pool_format(&model->pool, "%u", rate);
        if (text && rate)
            model->properties[model->property_count++] =
                (rp_model_entry){"sample_rate", text, strlen(text)};
        return text ? RP_OK : RP_ERROR_MEMORY;
    }
    return RP_OK;
}

// A list of one number stands for every channel, even if the other list is longer.
static rp_status read_normalisation(rp_model *model, rp_flat_table options, rp_port *port)
{
    rp_flat_vector means = rp_flat_claim(options, NORMALISATION_MEAN, RP_FLOAT32);
    rp_flat_vector deviations = rp_flat_claim(options, NORMALISATION_DEVIATION, RP_FLOAT32);
    size_t count = RP_MAX(means.count, deviations.count);
    bool is_valid = count && (means.count == 1 || means.count == count) &&
                    (deviations.count == 1 || deviations.count == count);
    float *mean = rp_pool_alloc(&model->pool, count, 2 * sizeof *mean);
    if (!mean)
        return RP_ERROR_MEMORY;
    float *deviation = mean + count;
    for (size_t i = 0; is_valid && i < count; i++) {
        memcpy(&mean[i], means.data + i % means.count * sizeof(float), sizeof(float));
        memcpy(&deviation[i], deviations.data + i % deviations.count * sizeof(float),
               sizeof(float));
        is_valid = isfinite(mean[i]) && isnormal(deviation[i]);
    }
    options.reader->is_damaged |= !is_valid;
    if (is_valid) {
        port->normalisation_count = count;
        port->mean = mean;
        port->deviation = deviation;
    }
    return RP_OK;
}

static void find_labels(const rp_model *model, rp_flat_table file, rp_port *port)
{
    int64_t type = rp_flat_integer(file, FILE_TYPE, RP_INT8, 0);
    if (type != FILE_IS_AXIS_LABELS && type != FILE_IS_VALUE_LABELS)
        return;
    rp_flat_claim(file, FILE_NAME, RP_UINT8);
    for (size_t i = 0; i < model->packed_file_count && !file.reader->is_damaged; i++) {
        if (is_text(file, FILE_NAME, model->packed_files[i].name)) {
            port->labels = &model->packed_files[i];
            port->has_class_numbers = type == FILE_IS_VALUE_LABELS;
        }
    }
}

// Where a port has labels in several languages, the first are the default.
static rp_status read_port(rp_model *model, rp_flat_table about, rp_port *port)
{
    size_t file_count = rp_flat_claim(about, PORT_FILES, RP_UINT32).count;
    for (size_t i = 0; i < file_count && !port->labels; i++)
        find_labels(model, rp_flat_child_at(about, PORT_FILES, i), port);

    size_t unit_count = rp_flat_claim(about, PORT_PROCESS_UNITS, RP_UINT32).count;
    for (size_t i = 0; i < unit_count; i++) {
        rp_flat_table unit = rp_flat_child_at(about, PORT_PROCESS_UNITS, i);
        if (rp_flat_integer(unit, UNIT_TYPE, RP_UINT8, 0) == UNIT_IS_NORMALISATION)
            return read_normalisation(model, rp_flat_child(unit, UNIT_OPTIONS), port);
    }
    return RP_OK;
}

// The metadata has an entry for each port, in the graph's order.
static rp_status read_ports(rp_model *model, rp_flat_table graph, int field, rp_port *ports,
                            size_t count)
{
    size_t described = rp_flat_child_count(graph, field);
    graph.reader->is_damaged |= described && described != count;
    for (size_t i = 0; described == count && i < count; i++)
        RP_TRY(read_port(model, rp_flat_child_at(graph, field, i), &ports[i]));
    return RP_OK;
}

static rp_status read_about(rp_model *model, rp_flat_table about)
{
    size_t index = ((const rp_tflite_graph *)model->parsed)->index;
    rp_flat_table graph = {about.reader};
    if (index < rp_flat_child_count(about, ABOUT_SUBGRAPHS))
        graph = rp_flat_child_at(about, ABOUT_SUBGRAPHS, index);
    RP_TRY(unpack_files(model));
    RP_TRY(read_texts(model, about, graph));
    RP_TRY(read_sample_rate(model, graph));
    RP_TRY(read_ports(model, graph, GRAPH_INPUTS, model->inputs, model->info.input_count));
    return read_ports(model, graph, GRAPH_OUTPUTS, model->outputs, model->info.output_count);
}

// Returns false if the model has no metadata.
static bool find_metadata(rp_flat_table root, rp_flat_vector *out_bytes)
{
    for (size_t i = 0; i < rp_flat_child_count(root, MODEL_METADATA); i++) {
        rp_flat_table entry = rp_flat_child_at(root, MODEL_METADATA, i);
        if (is_text(entry, METADATA_NAME, "TFLITE_METADATA")) {
            size_t buffer = (size_t)rp_flat_integer(entry, METADATA_BUFFER, RP_UINT32, 0);
            if (!rp_tflite_find_buffer(rp_flat_child_at(root, MODEL_BUFFERS, buffer), out_bytes))
                *out_bytes = (rp_flat_vector){0};
            return true;
        }
    }
    return false;
}

rp_status rp_tflite_parse_metadata(rp_model *model)
{
    model->metadata.producer_name = model->info.producer;
    rp_flat_reader file = {model->bytes, model->size};
    rp_flat_vector bytes;
    if (!find_metadata(rp_flat_root(&file), &bytes))
        return RP_OK;

    RP_TRY(rp_store_fetch(model->constants, bytes.data, bytes.count));
    rp_flat_reader reader = {bytes.data, bytes.count};
    reader.is_damaged = bytes.count < 8 || memcmp(bytes.data + 4, "M001", 4) != 0;
    if (!reader.is_damaged)
        RP_TRY(read_about(model, rp_flat_root(&reader)));
    if (reader.is_damaged)
        rp_log(RP_LOG_WARNING, "the model's metadata is damaged, so its normalisation or its "
                               "labels may be missing");
    return RP_OK;
}
