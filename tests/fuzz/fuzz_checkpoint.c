// Resumes a trainer from a checkpoint: as it is, and again with its checksum made right.
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "redpoll/network.h"
#include "redpoll/training.h"
#include "support.h"
#include "training/crc32.h"

// Its weights are those that make_seeds.py trains.
static rp_trainer *make_trainer(void)
{
    rp_tensor *values;
    rp_network *network = NULL;
    promise(rp_tensor_create(RP_FLOAT32, 2, (int64_t[]){2, 3}, &values) == RP_OK &&
                rp_network_create(RP_LAYOUT_NCHW, &network) == RP_OK,
            "a network can be started");
    rp_term x = rp_network_input(network, "x", RP_FLOAT32, 2, (int64_t[]){1, 2});
    rp_network_output(network, "y",
                      rp_network_matmul(network, x, rp_network_weight(network, "w", values)));

    rp_model *model;
    rp_trainer *trainer = NULL;
    rp_trainer_options options = {sizeof options, "reference"};
    promise(rp_network_build(network, &model) == RP_OK &&
                rp_trainer_create(model, &options, &trainer) == RP_OK,
            "a trainer can be made");
    rp_model_release(model);
    rp_network_release(network);
    rp_tensor_release(values);
    return trainer;
}

static void resume(const uint8_t *data, size_t size)
{
    static rp_trainer *trainer;
    trainer = trainer ? trainer : make_trainer();
    const rp_trainer_info *info = rp_trainer_get_info(trainer), before = *info;
    if (rp_trainer_load_checkpoint(trainer, as_file(data, size)) == RP_OK)
        promise(isfinite(info->learning_rate) && info->learning_rate >= 0, "the rate is usable");
    else
        promise(info->step_count == before.step_count &&
                    info->learning_rate == before.learning_rate,
                "a load that fails changes nothing");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    resume(data, size);
    uint32_t sum;
    uint8_t *sealed = size >= sizeof sum ? malloc(size) : NULL;
    if (sealed) {
        sum = rp_crc32(data, size - sizeof sum);
        memcpy(mempcpy(sealed, data, size - sizeof sum), &sum, sizeof sum);
        resume(sealed, size);
    }
    free(sealed);
    return 0;
}
