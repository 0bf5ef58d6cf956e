#include "backend/tuning/results.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/numbers.h"
#include "base/os/environment.h"
#include "graph/constants/coded.h"

static const char TITLE[] = "redpoll tuning ";

enum {
    VERSION = 1,
    LINE_SIZE = 192,
    MOST_BYTES = 4 << 20, // When the file grows past this size, its oldest lines are dropped.
};

// Some of a file's bytes.
typedef struct text {
    const char *start;
    size_t size;
} text;

// Takes the first line, with its end, off `rest`, and copies as much of it as fits.
static text take_line(text *rest, char out_copy[LINE_SIZE])
{
    const char *end = memchr(rest->start, '\n', rest->size);
    text line = {rest->start, end ? (size_t)(end + 1 - rest->start) : rest->size};
    *rest = (text){rest->start + line.size, rest->size - line.size};
    snprintf(out_copy, LINE_SIZE, "%.*s", (int)RP_MIN(line.size, LINE_SIZE), line.start);
    return line;
}

// Returns the length of the key that the text starts with, or 0 if it starts with none.
static int parse_key(const char *start, rp_hash *out_key)
{
    char high[17], low[17];
    int length;
    if (sscanf(start, "%16[0-9a-f] %16[0-9a-f]%n", high, low, &length) != 2)
        return 0;
    *out_key = (rp_hash){.high = strtoull(high, NULL, 16), .low = strtoull(low, NULL, 16)};
    return length;
}

static bool parse_line(const char *line, rp_tuning_result *out_entry)
{
    char parts[5], next;
    int key_length = parse_key(line, &out_entry->key), length;
    line += key_length;
    if (!key_length ||
        sscanf(line, " %63s %4[0-9]%c%n", out_entry->name, parts, &next, &length) != 3)
        return false;
    out_entry->parts = (int)strtol(parts, NULL, 10);
    parse_key(line + length, &out_entry->nearby_key);
    return out_entry->parts > 0 && strchr(" \r\n", next);
}

static bool has_nearby_key(const rp_tuning_result *entry)
{
    return entry->nearby_key.high || entry->nearby_key.low;
}

// Reads the file and gives the lines after its heading. A file that is absent or empty has no
// lines, and a damaged one in the cache folder counts as empty. Any other file that is not of this
// version is an error.
static rp_status open_lines(const rp_tuning_results *results, rp_file_contents *out_file,
                            text *out_lines)
{
    *out_file = (rp_file_contents){0};
    *out_lines = (text){""};
    if (rp_path_exists(results->path))
        RP_TRY(rp_file_read(results->path, out_file));
    if (out_file->size == 0)
        return RP_OK;

    text rest = {(const char *)out_file->data, out_file->size};
    char heading[LINE_SIZE];
    take_line(&rest, heading);
    bool has_title = strncmp(heading, TITLE, strlen(TITLE)) == 0;
    long version = has_title ? strtol(heading + strlen(TITLE), NULL, 10) : 0;
    if (version == VERSION)
        *out_lines = rest;
    else if (version > VERSION)
        return rp_fail(RP_ERROR_UNSUPPORTED,
                       "expected a tuning file of version %d, but '%s' is of version %ld", VERSION,
                       results->path, version);
    else if (results->is_named)
        return rp_fail(RP_ERROR_FORMAT, "expected a tuning file, but '%s' does not start '%s%d'",
                       results->path, TITLE, VERSION);
    return RP_OK;
}

static int compare_keys(const void *left, const void *right)
{
    const rp_hash *a = left, *b = right;
    if (a->high != b->high)
        return a->high < b->high ? -1 : 1;
    return (a->low > b->low) - (a->low < b->low);
}

static int compare_entries(const void *left, const void *right)
{
    const rp_tuning_result *a = left, *b = right;
    int order = compare_keys(&a->key, &b->key);
    return order ? order : (a->serial > b->serial) - (a->serial < b->serial);
}

// Sorts the entries, and keeps the latest of each key.
static void sort_and_deduplicate(rp_tuning_results *results)
{
    if (results->count)
        qsort(results->entries, results->count, sizeof(rp_tuning_result), compare_entries);
    size_t kept = 0;
    for (size_t i = 0; i < results->count; i++) {
        const rp_tuning_result *entry = &results->entries[i];
        if (i + 1 == results->count || !rp_hash_equal(entry->key, entry[1].key))
            results->entries[kept++] = *entry;
    }
    results->count = kept;
}

static rp_status append(rp_tuning_results *results, rp_tuning_result *entry)
{
    if (!rp_reserve(&results->entries, &results->capacity, results->count + 2, sizeof *entry))
        return RP_ERROR_MEMORY;
    entry->serial = results->next_serial++;
    results->entries[results->count++] = *entry;
    if (has_nearby_key(entry)) {
        results->entries[results->count] = *entry;
        results->entries[results->count++].key = entry->nearby_key;
    }
    return RP_OK;
}

static rp_status read_file(rp_tuning_results *results)
{
    rp_file_contents file;
    text rest;
    if (open_lines(results, &file, &rest) != RP_OK)
        rp_log(RP_LOG_WARNING, "no tuning is used: %s", rp_last_error());
    rp_status status = RP_OK;
    for (char line[LINE_SIZE]; rest.size && status == RP_OK;) {
        rp_tuning_result entry = {0};
        take_line(&rest, line);
        if (parse_line(line, &entry))
            status = append(results, &entry);
    }
    rp_file_free(&file);
    sort_and_deduplicate(results);
    return status;
}

// Writes the lines in `rest` with `entry` in place of any that has its key. Lines that cannot be
// parsed are kept, since a later release may have written them.
static rp_status write_lines(const char *path, text rest, const rp_tuning_result *entry)
{
    char line[LINE_SIZE];
    while (rest.size > MOST_BYTES)
        take_line(&rest, line);
    char *bytes = rp_alloc(rest.size + 2 * (size_t)LINE_SIZE, 1);
    if (!bytes)
        return RP_ERROR_MEMORY;
    size_t size = (size_t)snprintf(bytes, LINE_SIZE, "%s%d\n", TITLE, VERSION);
    while (rest.size) {
        rp_tuning_result old;
        text whole = take_line(&rest, line);
        if (parse_line(line, &old) && rp_hash_equal(old.key, entry->key))
            continue;
        memcpy(bytes + size, whole.start, whole.size);
        size += whole.size;
    }
    size += (size_t)snprintf(bytes + size, LINE_SIZE, "%s%016" PRIx64 " %016" PRIx64 " %s %d",
                             bytes[size - 1] == '\n' ? "" : "\n", entry->key.high, entry->key.low,
                             entry->name, entry->parts);
    if (has_nearby_key(entry))
        size += (size_t)snprintf(bytes + size, LINE_SIZE, " %016" PRIx64 " %016" PRIx64,
                                 entry->nearby_key.high, entry->nearby_key.low);
    bytes[size++] = '\n';
    rp_status status = rp_file_replace(path, bytes, size);
    rp_free(bytes);
    return status;
}

static rp_status add_to_file(const rp_tuning_results *results, const rp_tuning_result *entry)
{
    rp_file_make_folders(results->path);
    int lock = rp_file_lock_folder(results->path);
    rp_file_contents file;
    text lines;
    rp_status status = open_lines(results, &file, &lines);
    if (status == RP_OK)
        status = write_lines(results->path, lines, entry);
    rp_file_free(&file);
    rp_file_unlock_folder(lock);
    return status;
}

rp_status rp_tuning_results_open(rp_tuning_results *results, rp_hash device, const char *path)
{
    *results = (rp_tuning_results){.device = device, .is_named = path && *path};
    char usual[PATH_MAX];
    if (!results->is_named && !rp_user_cache_path("tuning.txt", usual, sizeof usual))
        return RP_OK;
    results->path = rp_strdup(results->is_named ? path : usual);
    return results->path ? read_file(results) : RP_ERROR_MEMORY;
}

void rp_tuning_results_free(rp_tuning_results *results)
{
    rp_free(results->path);
    rp_free(results->entries);
    *results = (rp_tuning_results){0};
}

const rp_tuning_result *rp_tuning_results_find(const rp_tuning_results *results, rp_hash key)
{
    if (!results->count)
        return NULL;
    return bsearch(&key, results->entries, results->count, sizeof(rp_tuning_result), compare_keys);
}

rp_status rp_tuning_results_add(rp_tuning_results *results, rp_hash key, const rp_hash *nearby_key,
                                const char *name, int parts)
{
    rp_tuning_result entry = {key, nearby_key ? *nearby_key : (rp_hash){0}, .parts = parts};
    snprintf(entry.name, sizeof entry.name, "%s", name);
    RP_TRY(append(results, &entry));
    sort_and_deduplicate(results);
    rp_status status = results->path ? add_to_file(results, &entry) : RP_OK;
    if (status == RP_OK || status == RP_ERROR_MEMORY || results->is_named)
        return status;
    rp_log(RP_LOG_WARNING, "measurements will not be kept: %s", rp_last_error());
    rp_free(results->path);
    results->path = NULL;
    return RP_OK;
}

// The strides of a conv or matmul are left out of the key: they follow from how the passes lay out
// its neighbours, and matter little to its speed.
static void hash_operand(rp_hash *key, const rp_graph *graph, const rp_node *node,
                         const rp_view *view, bool is_nearby)
{
    bool is_rounded = is_nearby && !rp_view_is_constant(graph, view);
    rp_hash_text(key, rp_dtype_name(rp_graph_value(graph, view)->dtype));
    for (int axis = 0; axis < view->shape.rank; axis++) {
        int64_t size = view->shape.dims[axis], stride = view->strides[axis];
        rp_hash_number(key, is_rounded ? rp_nearby_size(size) : size);
        if (!rp_node_is_product(node) && size > 1)
            rp_hash_number(key, is_rounded ? stride == 1 : stride);
    }
}

static void hash_window(rp_hash *key, const rp_window *window)
{
    for (int axis = 0; axis < 2; axis++) {
        rp_hash_number(key, window->size[axis]);
        rp_hash_number(key, window->stride[axis]);
        rp_hash_number(key, window->dilation[axis]);
    }
}

static rp_hash layer_key(rp_hash key, const rp_graph *graph, const rp_node *node, bool is_nearby)
{
    if (is_nearby)
        rp_hash_text(&key, "nearby");
    rp_hash_text(&key, rp_primitive_name(node->primitive));
    hash_operand(&key, graph, node, &node->output, is_nearby);
    for (int i = 0; i < 2 && node->inputs[i].value; i++)
        hash_operand(&key, graph, node, &node->inputs[i], is_nearby);
    if (rp_node_has_shared_weights(graph, node))
        rp_hash_text(&key, rp_node_has_coded_weights(graph, node, NULL) ? "coded" : "constant");
    if (node->primitive == RP_PRIMITIVE_CONV)
        hash_window(&key, &node->conv.window);
    if (node->primitive == RP_PRIMITIVE_POOL)
        hash_window(&key, &node->pool.window);
    return key;
}

rp_hash rp_layer_key(const rp_tuning_results *results, const rp_graph *graph, const rp_node *node)
{
    return layer_key(results->device, graph, node, false);
}

rp_hash rp_nearby_layer_key(const rp_tuning_results *results, const rp_graph *graph,
                            const rp_node *node)
{
    return layer_key(results->device, graph, node, true);
}

const rp_tuning_result *rp_tuning_results_find_layer(const rp_tuning_results *results,
                                                     const rp_graph *graph, const rp_node *node)
{
    if (!results->count)
        return NULL;
    const rp_tuning_result *own =
        rp_tuning_results_find(results, rp_layer_key(results, graph, node));
    return own ? own : rp_tuning_results_find(results, rp_nearby_layer_key(results, graph, node));
}
