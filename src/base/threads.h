// A pool of threads that share out numbered items of work.
#ifndef RP_BASE_THREADS_H
#define RP_BASE_THREADS_H

#include <stddef.h>
#include <stdint.h>

#include "base/os/core_set.h"
#include "redpoll/status.h"

enum {
    RP_MAX_THREADS = 1024
};

// One thread at a time may use a pool, unless it is shared.
typedef struct rp_threads rp_threads;

// Creates a pool of `count` threads, counting the caller. 0 means rp_machine_processors(). The
// workers start when there is first work for them, and if the system refuses some, the rest do
// their share.
rp_status rp_threads_create(uint32_t count, rp_threads **out_threads);

// Gives the process's shared pool for this count and these cores, which it creates on first need.
// Any number of threads may use it at once. One of them has the workers, and the others do their
// own items until the workers are free.
rp_status rp_threads_share(uint32_t count, const rp_core_set *cores, rp_threads **out_threads);

// A shared pool lasts until each of its users has called this. Accepts NULL.
void rp_threads_destroy(rp_threads *threads);

uint32_t rp_threads_count(const rp_threads *threads);

// A task does the items from `first` up to `end`. No two calls at once have the same `thread`,
// which is below rp_threads_count(), and is 0 for the caller.
typedef void (*rp_task)(void *context, size_t first, size_t end, uint32_t thread);

// Does `count` items, `grain` at a time, and returns when all are done. Each thread starts on its
// own run of neighbouring items, the same in every call, and then helps the others.
void rp_threads_run(rp_threads *threads, rp_task task, void *context, size_t count, size_t grain);

// Workers spin for a moment after rp_threads_run(), to catch the next job. This call puts them to
// sleep: at once, or after 0.1 ms if the previous rest was shorter than that.
void rp_threads_rest(rp_threads *threads);

#endif
