// Listing a ZIP archive at the end of a model's file. TFLite packs labels in one, and MediaPipe
// bundles models in one. Neither compresses, so nothing here inflates.
#ifndef RP_MODEL_ZIP_H
#define RP_MODEL_ZIP_H

#include "model/model.h"

typedef struct rp_zip {
    const rp_model *model;
    uint64_t origin;    // The place in the file from which the archive counts its offsets.
    uint64_t next, end; // What is left of the central directory.
} rp_zip;

typedef struct rp_zip_member {
    const char *name; // It has no terminator.
    int name_size;
    const uint8_t *data; // It is NULL if the member is compressed, encrypted or damaged.
    size_t size;
} rp_zip_member;

// If the file does not end with an archive, the result has no members.
rp_zip rp_zip_open(const rp_model *model);

// Returns false after the last member, or where the directory is damaged. The member's data may
// still be on the disk: see rp_store_copy().
bool rp_zip_take(rp_zip *zip, rp_zip_member *out_member);

#endif
