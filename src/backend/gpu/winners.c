#include "backend/gpu/winners.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"

static const char HEADING[] = "redpoll tuning 1\n";

enum {
    LINE_SIZE = 128
};

typedef struct rp_gpu_winner {
    rp_hash key;
    rp_gpu_choice choice;
} winner;

static winner *find(const rp_gpu_winners *winners, rp_hash key)
{
    for (size_t i = 0; i < winners->count; i++) {
        if (rp_hash_equal(winners->entries[i].key, key))
            return &winners->entries[i];
    }
    return NULL;
}

static rp_status put(rp_gpu_winners *winners, winner entry)
{
    winner *old = find(winners, entry.key);
    if (!old &&
        !rp_reserve(&winners->entries, &winners->capacity, winners->count + 1, sizeof entry))
        return RP_ERROR_MEMORY;
    *(old ? old : &winners->entries[winners->count++]) = entry;
    return RP_OK;
}

static bool parse_line(char *line, winner *out_entry)
{
    char *name;
    out_entry->key.high = strtoull(line, &name, 16);
    out_entry->key.low = strtoull(name, &name, 16);
    name += strspn(name, " ");
    char *end = strchr(name, ' ');
    if (!end)
        return false;
    *end = '\0';
    long parts = strtol(end + 1, NULL, 10);
    rp_gpu_choice named = rp_gpu_choice_named(name);
    out_entry->choice = (rp_gpu_choice){named.algorithm, (int)parts};
    return named.algorithm && parts >= named.parts &&
           parts <= (named.parts > 1 ? RP_GPU_MAX_PARTS : 1);
}

static rp_status read_file(rp_gpu_winners *winners)
{
    FILE *file = winners->path ? fopen(winners->path, "re") : NULL;
    if (!file)
        return RP_OK;
    char line[LINE_SIZE];
    rp_status status = RP_OK;
    bool is_ours = fgets(line, sizeof line, file) && strcmp(line, HEADING) == 0;
    if (!is_ours)
        rp_log(RP_LOG_WARNING, "%s is not a tuning file of this version", winners->path);
    for (winner entry; is_ours && status == RP_OK && fgets(line, sizeof line, file);) {
        if (parse_line(line, &entry))
            status = put(winners, entry);
    }
    fclose(file);
    return status;
}

static rp_status write_file(const rp_gpu_winners *winners)
{
    char *text = rp_alloc(winners->count + 1, LINE_SIZE);
    if (!text)
        return RP_ERROR_MEMORY;
    size_t size = (size_t)snprintf(text, LINE_SIZE, "%s", HEADING);
    for (const winner *w = winners->entries; w < winners->entries + winners->count; w++)
        size += (size_t)snprintf(text + size, LINE_SIZE, "%016" PRIx64 " %016" PRIx64 " %s %d\n",
                                 w->key.high, w->key.low, rp_gpu_choice_name(w->choice),
                                 w->choice.parts);
    rp_file_make_folders(winners->path);
    rp_status status = rp_file_replace(winners->path, text, size);
    rp_free(text);
    return status;
}

rp_status rp_gpu_winners_open(rp_gpu_winners *winners, const rp_device_info *device,
                              const char *path)
{
    *winners = (rp_gpu_winners){0};
    rp_hash_text(&winners->device, device->name);
    rp_hash_text(&winners->device, device->driver);
    rp_hash_number(&winners->device, device->api);
    char usual[PATH_MAX];
    if (!path || !*path)
        path = rp_file_cache_path("tuning.txt", usual, sizeof usual) ? usual : NULL;
    if (path && !(winners->path = rp_strdup(path)))
        return RP_ERROR_MEMORY;
    return read_file(winners);
}

void rp_gpu_winners_free(rp_gpu_winners *winners)
{
    rp_free(winners->path);
    rp_free(winners->entries);
    *winners = (rp_gpu_winners){0};
}

static void hash_operand(rp_hash *key, const rp_gpu_job *trial, const rp_view *view)
{
    rp_hash_number(key, view->value ? rp_gpu_job_dtype(trial, view) : RP_DTYPE_UNKNOWN);
    rp_hash_number(key, view->offset % 8);
    for (int axis = 0; axis < view->shape.rank; axis++) {
        rp_hash_number(key, view->shape.dims[axis]);
        rp_hash_number(key, rp_gpu_stride(view, axis));
    }
}

rp_hash rp_gpu_layer_key(const rp_gpu_winners *winners, const rp_gpu_job *trial)
{
    const rp_node *node = trial->node;
    rp_hash key = winners->device;
    rp_hash_number(&key, trial->traits->uses_halves);
    rp_hash_number(&key, node->primitive);
    rp_hash_number(&key, rp_node_has_shared_weights(trial->graph, node));
    rp_hash_number(&key, node->program.step_count);
    if (node->primitive == RP_PRIMITIVE_CONV)
        rp_hash_bytes(&key, &node->conv.window, sizeof(rp_window));
    if (node->primitive == RP_PRIMITIVE_POOL)
        rp_hash_bytes(&key, &node->pool.window, sizeof(rp_window));
    hash_operand(&key, trial, &node->output);
    for (int i = 0; i < RP_NODE_MAX_INPUTS; i++)
        hash_operand(&key, trial, &node->inputs[i]);
    return key;
}

rp_gpu_choice rp_gpu_winner_for(const rp_gpu_winners *winners, const rp_gpu_job *trial)
{
    const winner *found = winners->count ? find(winners, rp_gpu_layer_key(winners, trial)) : NULL;
    rp_gpu_job job = *trial;
    bool applies = found && found->choice.algorithm->primitives >> trial->node->primitive & 1 &&
                   rp_gpu_choice_lower(found->choice, &job);
    return applies ? found->choice : (rp_gpu_choice){0};
}

rp_status rp_gpu_winners_add(rp_gpu_winners *winners, const rp_gpu_job *trial, rp_gpu_choice choice)
{
    RP_TRY(read_file(winners));
    RP_TRY(put(winners, (winner){rp_gpu_layer_key(winners, trial), choice}));
    return winners->path ? write_file(winners) : RP_OK;
}
