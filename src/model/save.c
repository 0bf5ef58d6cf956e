// The public calls that write a model to a file, or make a smaller model of a part of it.
#include "base/tensor.h"
#include "model/model.h"

static rp_status check_writable(const rp_model *model)
{
    if (!model)
        return rp_fail(RP_ERROR_ARGUMENT, "model is NULL");
    if (!model->importer->extract)
        return rp_fail(RP_ERROR_UNSUPPORTED,
                       "a model of gradients, or one that takes a frame, cannot be written");
    return RP_OK;
}

rp_status rp_model_extract(const rp_model *model, const rp_model_part *part, rp_model **out_model)
{
    if (!out_model)
        return rp_fail(RP_ERROR_ARGUMENT, "out_model is NULL");
    *out_model = NULL;
    RP_TRY(check_writable(model));
    rp_model_part whole;
    RP_TRY(rp_options_read(part, &whole, sizeof whole, "rp_model_part"));
    RP_TRY(rp_store_fetch_all(model->constants));
    uint8_t *bytes = NULL;
    size_t size = 0;
    rp_status status = model->importer->extract(model, &whole, &bytes, &size);
    if (status == RP_OK)
        status = rp_model_load_like(model, bytes, size, out_model);
    rp_free(bytes);
    return status;
}

rp_status rp_model_copy_file(const rp_model *model, void *data, size_t size)
{
    if (!model || !data)
        return rp_fail(RP_ERROR_ARGUMENT, "%s is NULL", model ? "data" : "model");
    if (!model->bytes)
        return rp_fail(RP_ERROR_UNSUPPORTED, "a model that is derived from another has no file");
    if (size != model->size)
        return rp_fail(RP_ERROR_ARGUMENT, "expected room for %zu bytes, got %zu", model->size,
                       size);
    return rp_store_copy(model->constants, model->bytes, size, data);
}

rp_status rp_model_save(const rp_model *model, const char *path)
{
    RP_TRY(check_writable(model));
    if (!path)
        return rp_fail(RP_ERROR_ARGUMENT, "path is NULL");
    RP_TRY(rp_store_fetch_all(model->constants));
    return model->importer->save ? model->importer->save(model, path)
                                 : rp_file_replace(path, model->bytes, model->size);
}
