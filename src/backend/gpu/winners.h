// The algorithms that measured fastest, and the file that keeps them.
//
// The file is text: a line with its version, then a line for each layer with a hash of the device,
// the driver and the layer, the algorithm's name and its parts. What cannot be read is passed over.
#ifndef RP_BACKEND_GPU_WINNERS_H
#define RP_BACKEND_GPU_WINNERS_H

#include "backend/gpu/algorithms.h"

typedef struct rp_gpu_winners {
    char *path; // NULL if there is nowhere to keep them.
    rp_hash device;
    struct rp_gpu_winner *entries; // Those of other devices too.
    size_t count, capacity;
} rp_gpu_winners;

// `path` may be NULL for the default, and the file need not exist.
rp_status rp_gpu_winners_open(rp_gpu_winners *winners, const rp_device_info *device,
                              const char *path);
void rp_gpu_winners_free(rp_gpu_winners *winners);

// No choice unless the trial's layer has a winner that applies to it.
rp_gpu_choice rp_gpu_winner_for(const rp_gpu_winners *winners, const rp_gpu_job *trial);

// Adds the winner for a trial's layer, and writes the file with what others have added meanwhile.
rp_status rp_gpu_winners_add(rp_gpu_winners *winners, const rp_gpu_job *trial,
                             rp_gpu_choice choice);

// What a layer's speed depends on: not the values of its constants, nor where it lies.
rp_hash rp_gpu_layer_key(const rp_gpu_winners *winners, const rp_gpu_job *trial);

#endif
