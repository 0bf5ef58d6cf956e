// Reads a tuning file.
#include <string.h>

#include "backend/tuning/results.h"
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rp_tuning_results winners;
    promise(rp_tuning_results_open(&winners, (rp_hash){0}, as_file(data, size)) == RP_OK,
            "what cannot be read is passed over");
    for (size_t i = 0; i < winners.count; i++) {
        const rp_tuning_result *winner = &winners.entries[i];
        promise(rp_tuning_results_find(&winners, winner->key) == winner, "a layer has one winner");
        promise(memchr(winner->name, 0, sizeof winner->name) && winner->parts > 0,
                "a winner has a name and parts");
    }
    rp_tuning_results_free(&winners);
    return 0;
}
