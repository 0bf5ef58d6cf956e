// A model's metadata. An OrtModelMetadata is a reference to the model itself.
#include <string.h>

#include "objects.h"

static const rp_model *model_of(const OrtModelMetadata *metadata)
{
    return (const rp_model *)metadata;
}

static const rp_model_metadata *facts_of(const OrtModelMetadata *metadata)
{
    return rp_model_get_metadata(model_of(metadata));
}

static OrtStatus *copy(OrtAllocator *allocator, const char *text, char **out)
{
    return ort_copy_text(allocator, text, strlen(text), out);
}

OrtStatus *ort_SessionGetModelMetadata(const OrtSession *session, OrtModelMetadata **out)
{
    *out = (OrtModelMetadata *)rp_model_retain(session->model);
    return NULL;
}

void ort_ReleaseModelMetadata(OrtModelMetadata *metadata)
{
    rp_model_release((rp_model *)metadata);
}

OrtStatus *ort_ModelMetadataGetProducerName(const OrtModelMetadata *metadata,
                                            OrtAllocator *allocator, char **out)
{
    return copy(allocator, facts_of(metadata)->producer_name, out);
}

OrtStatus *ort_ModelMetadataGetGraphName(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                         char **out)
{
    return copy(allocator, facts_of(metadata)->graph_name, out);
}

OrtStatus *ort_ModelMetadataGetGraphDescription(const OrtModelMetadata *metadata,
                                                OrtAllocator *allocator, char **out)
{
    return copy(allocator, facts_of(metadata)->graph_description, out);
}

OrtStatus *ort_ModelMetadataGetDomain(const OrtModelMetadata *metadata, OrtAllocator *allocator,
                                      char **out)
{
    return copy(allocator, facts_of(metadata)->domain, out);
}

OrtStatus *ort_ModelMetadataGetDescription(const OrtModelMetadata *metadata,
                                           OrtAllocator *allocator, char **out)
{
    return copy(allocator, facts_of(metadata)->description, out);
}

OrtStatus *ort_ModelMetadataGetVersion(const OrtModelMetadata *metadata, int64_t *out)
{
    *out = facts_of(metadata)->has_version ? facts_of(metadata)->version : INT64_MAX;
    return NULL;
}

OrtStatus *ort_ModelMetadataLookupCustomMetadataMap(const OrtModelMetadata *metadata,
                                                    OrtAllocator *allocator, const char *key,
                                                    char **out)
{
    const rp_model_entry *entry = rp_model_find_property(model_of(metadata), key);
    *out = NULL;
    return entry ? ort_copy_text(allocator, entry->data, entry->size, out) : NULL;
}

// A name that the file gives twice is listed once.
OrtStatus *ort_ModelMetadataGetCustomMetadataMapKeys(const OrtModelMetadata *metadata,
                                                     OrtAllocator *allocator, char ***out,
                                                     int64_t *out_count)
{
    const rp_model *model = model_of(metadata);
    size_t total = 0, count = 0;
    while (rp_model_get_property(model, total))
        total++;
    char **keys = total ? allocator->Alloc(allocator, total * sizeof *keys) : NULL;
    if (total && !keys)
        return ort_fail_memory();

    for (size_t i = 0; i < total; i++) {
        const rp_model_entry *entry = rp_model_get_property(model, i);
        if (rp_model_find_property(model, entry->name) != entry)
            continue;
        OrtStatus *status = copy(allocator, entry->name, &keys[count]);
        if (status) {
            while (count)
                allocator->Free(allocator, keys[--count]);
            allocator->Free(allocator, keys);
            return status;
        }
        count++;
    }
    *out = keys;
    *out_count = (int64_t)count;
    return NULL;
}
