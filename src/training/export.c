// Exporting a trainer's model with its present weights.
#include <string.h>

#include "model/onnx/write/rewrite.h"
#include "training/trainer.h"

static rp_status write_model(const rp_trainer *trainer, rp_memory_pool *pool, rp_proto_writer *onnx)
{
    const rp_training *training = trainer->training;
    const rp_model *base = training->derivation.base;
    const void **data = rp_pool_alloc(pool, base->info.weight_count, sizeof *data);
    if (!data)
        return RP_ERROR_MEMORY;
    memcpy(data, base->weight_data, base->info.weight_count * sizeof *data);

    for (rp_state_kind kind = RP_STATE_WEIGHTS; kind <= RP_STATE_STATISTICS; kind++) {
        int64_t count = training->state_sizes[kind];
        float *values = rp_pool_alloc(pool, (size_t)count, sizeof *values);
        if (!values)
            return RP_ERROR_MEMORY;
        RP_TRY(rp_trainer_read_state(trainer, kind, 0, count, values));
        for (size_t i = 0; i < training->parameter_count; i++) {
            const rp_parameter *p = &training->parameters[i];
            if (p->kind == kind)
                data[p->weight] = values + p->offset;
        }
    }
    return rp_onnx_rewrite(base, data, onnx);
}

// Writes the model to the file at `path` or, if that is NULL, loads it as `out_model`.
static rp_status export_model(const rp_trainer *trainer, const char *path, rp_model **out_model)
{
    if (!trainer)
        return rp_fail(RP_ERROR_ARGUMENT, "trainer is NULL");
    rp_memory_pool pool = {0};
    rp_proto_writer onnx = {0};
    rp_status status = write_model(trainer, &pool, &onnx);
    rp_pool_free(&pool);
    if (status == RP_OK)
        status = path ? rp_file_replace(path, onnx.bytes, onnx.size)
                      : rp_model_load_like(trainer->training->derivation.base, onnx.bytes,
                                           onnx.size, out_model);
    rp_free(onnx.bytes);
    return status;
}

rp_status rp_trainer_build_model(rp_trainer *trainer, rp_model **out_model)
{
    if (out_model)
        *out_model = NULL;
    return export_model(trainer, NULL, out_model);
}

rp_status rp_trainer_save_model(rp_trainer *trainer, const char *path)
{
    return path ? export_model(trainer, path, NULL) : rp_fail(RP_ERROR_ARGUMENT, "path is NULL");
}
