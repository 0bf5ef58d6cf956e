// Reads a tuning file.
#include <string.h>

#include "backend/tuning/winners.h"
#include "support.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    rp_winners winners;
    promise(rp_winners_open(&winners, (rp_hash){0}, as_file(data, size)) == RP_OK,
            "what cannot be read is passed over");
    for (size_t i = 0; i < winners.count; i++) {
        const rp_winner *winner = &winners.entries[i];
        promise(rp_winners_find(&winners, winner->key) == winner, "a layer has one winner");
        promise(memchr(winner->name, 0, sizeof winner->name) && winner->parts > 0,
                "a winner has a name and parts");
    }
    rp_winners_free(&winners);
    return 0;
}
