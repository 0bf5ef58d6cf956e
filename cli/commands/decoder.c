#include "commands/decoder.h"

#include <string.h>

#include "support/console.h"

enum {
    DIFFERENT_IDS = 16 // Any vocabulary has this many, and the time does not depend on which.
};

typedef enum token_content {
    IDS,
    ONES, // There is one for each token so far.
    POSITIONS,
} token_content;

static const struct {
    const char *name;
    token_content content;
} token_inputs[] = {
    {"input_ids", IDS},
    {"attention_mask", ONES},
    {"position_ids", POSITIONS},
    {"cache_position", POSITIONS},
};

bool is_decoder(const rp_model *model)
{
    const rp_port *port;
    for (size_t i = 0; (port = rp_model_get_input(model, i)); i++) {
        if (strcmp(port->name, token_inputs[0].name) == 0)
            return rp_model_get_cache_pair(model, 0, &(rp_state_pair){0});
    }
    return false;
}

static rp_tensor *make_tokens(const rp_port *port, token_content content, int64_t past,
                              int64_t count)
{
    int64_t length = content == ONES ? past + count : count;
    bool has_batch = port->rank != 1;
    rp_tensor *wide, *tensor;
    check(rp_tensor_create(RP_INT64, 1 + has_batch, &(const int64_t[]){1, length}[!has_batch],
                           &wide));
    int64_t *values = rp_tensor_data(wide);
    for (int64_t i = 0; i < length; i++)
        values[i] = content == ONES ? 1 : content == IDS ? (past + i) % DIFFERENT_IDS : past + i;
    check(rp_tensor_convert(wide, port->dtype, &tensor));
    rp_tensor_release(wide);
    return tensor;
}

void decoder_set_tokens(job *work, int64_t past, int64_t count)
{
    const rp_port *port;
    for (size_t i = 0; (port = rp_model_get_input(work->model, i)); i++) {
        for (size_t k = 0; k < COUNT_OF(token_inputs); k++) {
            if (strcmp(port->name, token_inputs[k].name) != 0)
                continue;
            rp_tensor_release(work->inputs[i]);
            work->inputs[i] = make_tokens(port, token_inputs[k].content, past, count);
        }
    }
}
