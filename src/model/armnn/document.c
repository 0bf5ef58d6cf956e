#include "model/armnn/document.h"

static rp_hash key_of(const char *name)
{
    rp_hash key = {0};
    rp_hash_text(&key, name);
    return key;
}

const rp_armnn_tensor *rp_armnn_find_tensor(const rp_armnn_document *document, const char *name)
{
    return rp_table_find(&document->names, key_of(name));
}

rp_status rp_armnn_name_tensor(rp_model *model, rp_armnn_tensor *tensor, const char *name)
{
    rp_armnn_document *document = model->parsed;
    if (name && rp_armnn_find_tensor(document, name))
        name = rp_pool_format(&model->pool, "%s#%zu", name, rp_armnn_index(document, tensor));
    if (!name)
        return RP_ERROR_MEMORY;
    if (rp_armnn_find_tensor(document, name))
        return rp_fail(RP_ERROR_UNSUPPORTED, "its name repeats, and '%s' is taken too: rename one",
                       name);
    tensor->name = name;
    return rp_table_add(&document->names, key_of(name), tensor);
}

bool rp_armnn_has_shape(const rp_armnn_info *info)
{
    for (int axis = 0; axis < info->shape.rank; axis++) {
        if (info->shape.dims[axis] < 0)
            return false;
    }
    return info->has_rank;
}

bool rp_armnn_is_quantised(const rp_armnn_info *info)
{
    return (info->scale > 0 || info->channel_scales.count) &&
           rp_dtype_size(info->dtype) <= sizeof(int16_t);
}
