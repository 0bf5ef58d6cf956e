// Checkpoints. Users keep these files, so the format, which docs/training.md gives, is a promise.
// It names each tensor, and so does not depend on how a trainer lays out its state.
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/containers/table.h"
#include "base/numbers.h"
#include "training/crc32.h"
#include "training/trainer.h"

#define SIGNATURE "RPTRAIN\n"
#define REMEDY ": use a trainer of the same weights and optimizer"

enum {
    FORMAT_VERSION = 1,
    FIRST_OPTIONAL_KIND = 1 << 16,
};

typedef struct file_header {
    char signature[sizeof SIGNATURE - 1];
    uint32_t version;
    float learning_rate;
    uint64_t step_count;
} file_header;

// In the file, the record's name follows this header, and then its data.
typedef struct record_header {
    uint32_t kind;
    uint32_t name_size;
    uint64_t data_size;
} record_header;

typedef enum record_kind {
    VALUES = 0,
    SGD_MOMENTUM = 1,
    ADAMW_FIRST_MOMENT = 2,
    ADAMW_SECOND_MOMENT = 3,
    KIND_COUNT,
} record_kind;

static const char *const kind_names[KIND_COUNT] = {
    [VALUES] = "the values",
    [SGD_MOMENTUM] = "SGD's momentum",
    [ADAMW_FIRST_MOMENT] = "AdamW's first moment",
    [ADAMW_SECOND_MOMENT] = "AdamW's second moment",
};

typedef struct record {
    record_header header;
    const char *name;
    float *data;
    bool is_loaded;
} record;

// Host memory for a trainer's state, and the records that divide it.
typedef struct snapshot {
    rp_memory_pool pool;
    float *state[RP_STATE_COUNT];
    record *records;
    size_t record_count;
    rp_table index; // Finds a record by its kind and name, while a file is read.
} snapshot;

static record_kind kind_of(const rp_training *training, rp_state_kind state)
{
    if (state == RP_STATE_VELOCITY)
        return training->options.optimizer == RP_OPTIMIZER_SGD ? SGD_MOMENTUM : ADAMW_FIRST_MOMENT;
    return state == RP_STATE_ENERGY ? ADAMW_SECOND_MOMENT : VALUES;
}

static rp_status begin_snapshot(const rp_trainer *trainer, snapshot *s)
{
    const rp_training *training = trainer->training;
    s->records =
        rp_pool_alloc(&s->pool, training->parameter_count, RP_STATE_COUNT * sizeof(record));
    if (!s->records)
        return RP_ERROR_MEMORY;
    for (rp_state_kind state = 0; state < RP_STATE_COUNT; state++) {
        s->state[state] =
            rp_pool_alloc(&s->pool, (size_t)training->state_sizes[state], sizeof(float));
        if (!s->state[state])
            return RP_ERROR_MEMORY;

        // The optimizer's tensors are laid out as the weights are.
        record_kind kind = kind_of(training, state);
        rp_state_kind layout = kind == VALUES ? state : RP_STATE_WEIGHTS;
        for (size_t i = 0; training->state_sizes[state] && i < training->parameter_count; i++) {
            const rp_parameter *p = &training->parameters[i];
            const char *name = trainer->info.weight_names[i];
            record_header header = {kind, (uint32_t)strlen(name),
                                    (uint64_t)p->count * sizeof(float)};
            if (p->kind == layout)
                s->records[s->record_count++] = (record){header, name, s->state[state] + p->offset};
        }
    }
    return RP_OK;
}

static void free_snapshot(snapshot *s)
{
    rp_table_free(&s->index);
    rp_pool_free(&s->pool);
}

static uint8_t *put(uint8_t *place, const void *data, size_t size)
{
    memcpy(place, data, size);
    return place + size;
}

static rp_status save(const rp_trainer *trainer, snapshot *s, const char *path)
{
    RP_TRY(begin_snapshot(trainer, s));
    for (rp_state_kind state = 0; state < RP_STATE_COUNT; state++)
        RP_TRY(rp_trainer_read_state(trainer, state, 0, trainer->training->state_sizes[state],
                                     s->state[state]));

    const record *end = s->records + s->record_count;
    uint32_t checksum;
    size_t size = sizeof(file_header) + sizeof checksum;
    for (const record *r = s->records; r < end; r++)
        size += sizeof r->header + r->header.name_size + (size_t)r->header.data_size;
    uint8_t *bytes = rp_pool_alloc(&s->pool, size, 1);
    if (!bytes)
        return RP_ERROR_MEMORY;

    file_header header = {"", FORMAT_VERSION, trainer->info.learning_rate,
                          trainer->info.step_count};
    memcpy(header.signature, SIGNATURE, sizeof header.signature);
    uint8_t *place = put(bytes, &header, sizeof header);
    for (const record *r = s->records; r < end; r++) {
        place = put(place, &r->header, sizeof r->header);
        place = put(place, r->name, r->header.name_size);
        place = put(place, r->data, (size_t)r->header.data_size);
    }
    checksum = rp_crc32(bytes, size - sizeof checksum);
    put(place, &checksum, sizeof checksum);
    return rp_file_replace(path, bytes, size);
}

rp_status rp_trainer_save_checkpoint(rp_trainer *trainer, const char *path)
{
    if (!trainer || !path)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", trainer ? "path" : "trainer");
    snapshot s = {0};
    rp_status status = save(trainer, &s, path);
    free_snapshot(&s);
    return status;
}

static rp_status fail_damaged(void)
{
    return rp_fail(RP_ERROR_FORMAT, "it is truncated or damaged");
}

// Checks the file's header and checksum, and gives the offset at which the records end.
static rp_status read_header(const rp_file_contents *file, file_header *out_header, size_t *out_end)
{
    uint32_t checksum;
    if (file->size < sizeof *out_header + sizeof checksum ||
        memcmp(file->data, SIGNATURE, sizeof out_header->signature) != 0)
        return rp_fail(RP_ERROR_FORMAT, "it is not a Redpoll checkpoint");
    memcpy(out_header, file->data, sizeof *out_header);
    if (out_header->version != FORMAT_VERSION)
        return rp_fail(RP_ERROR_UNSUPPORTED,
                       "it is of version %" PRIu32 ", and Redpoll %s reads version %d",
                       out_header->version, rp_version(), FORMAT_VERSION);

    *out_end = file->size - sizeof checksum;
    memcpy(&checksum, file->data + *out_end, sizeof checksum);
    bool has_rate = isfinite(out_header->learning_rate) && out_header->learning_rate >= 0;
    return has_rate && checksum == rp_crc32(file->data, *out_end) ? RP_OK : fail_damaged();
}

static rp_hash key_of(const record_header *header, const char *name)
{
    rp_hash key = {0};
    rp_hash_number(&key, header->kind);
    rp_hash_bytes(&key, name, header->name_size);
    return key;
}

// The record's data follows its name.
static rp_status load_record(snapshot *s, const record_header *header, const char *name)
{
    if (header->kind >= FIRST_OPTIONAL_KIND)
        return RP_OK;
    if (header->kind >= KIND_COUNT)
        return rp_fail(RP_ERROR_UNSUPPORTED,
                       "it has a record of kind %" PRIu32 ", which needs a later Redpoll than %s",
                       header->kind, rp_version());

    record *r = rp_table_find(&s->index, key_of(header, name));
    if (!r)
        return rp_fail(RP_ERROR_ARGUMENT, "it has %s of '%.*s', and this trainer does not" REMEDY,
                       kind_names[header->kind], (int)RP_MIN(header->name_size, 255), name);
    if (r->header.data_size != header->data_size)
        return rp_fail(RP_ERROR_ARGUMENT,
                       "expected %" PRIu64 " bytes for '%s', got %" PRIu64 REMEDY,
                       r->header.data_size, r->name, header->data_size);
    if (r->is_loaded)
        return rp_fail(RP_ERROR_FORMAT, "it has %s of '%s' twice", kind_names[header->kind],
                       r->name);
    memcpy(r->data, name + header->name_size, (size_t)header->data_size);
    r->is_loaded = true;
    return RP_OK;
}

static rp_status load_records(snapshot *s, const uint8_t *bytes, size_t end)
{
    for (record *r = s->records; r < s->records + s->record_count; r++)
        RP_TRY(rp_table_add(&s->index, key_of(&r->header, r->name), r));

    for (size_t at = sizeof(file_header); at < end;) {
        record_header header;
        if (end - at < sizeof header)
            return fail_damaged();
        memcpy(&header, bytes + at, sizeof header);
        at += sizeof header;
        if (header.name_size > end - at || header.data_size > end - at - header.name_size)
            return fail_damaged();
        RP_TRY(load_record(s, &header, (const char *)bytes + at));
        at += header.name_size + (size_t)header.data_size;
    }

    for (const record *r = s->records; r < s->records + s->record_count; r++) {
        if (!r->is_loaded)
            return rp_fail(RP_ERROR_ARGUMENT, "it lacks %s of '%s'" REMEDY,
                           kind_names[r->header.kind], r->name);
    }
    return RP_OK;
}

static rp_status load(rp_trainer *trainer, snapshot *s, const rp_file_contents *file)
{
    file_header header;
    size_t end;
    RP_TRY(read_header(file, &header, &end));
    RP_TRY(begin_snapshot(trainer, s));
    RP_TRY(load_records(s, file->data, end));
    RP_TRY(rp_trainer_write_state(trainer, s->state));
    trainer->info.step_count = header.step_count;
    trainer->info.learning_rate = header.learning_rate;
    return RP_OK;
}

rp_status rp_trainer_load_checkpoint(rp_trainer *trainer, const char *path)
{
    if (!trainer || !path)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", trainer ? "path" : "trainer");
    rp_file_contents file;
    RP_TRY(rp_file_read(path, &file));
    snapshot s = {0};
    rp_status status = load(trainer, &s, &file);
    free_snapshot(&s);
    rp_file_free(&file);
    return status == RP_OK ? RP_OK : rp_fail_within(status, "cannot resume from '%s'", path);
}
