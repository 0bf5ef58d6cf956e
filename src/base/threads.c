#include "base/threads.h"

#include <math.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/os/clock.h"
#include "base/os/lock.h"
#include "base/os/machine.h"
#include "base/os/thread.h"

// Each thread has a share of a job's pieces, in a cache line of its own, so that a job starts and
// ends with few lines passing between cores. A thread takes pieces from the front of its share and
// then from the back of the others'. The caller waits only for pieces that were taken, so a worker
// that the system has not scheduled delays nobody.
enum {
    PIECE_BITS = 16,
    MOST_PIECES = (1 << PIECE_BITS) - 1, // In a share.
    SPINS_BEFORE_YIELD = 256,
};

// How long a worker spins for the next job, by what the caller is doing.
typedef enum phase {
    PHASE_WORKING,
    PHASE_PAUSED, // The caller is resting, but its last rest was brief.
    PHASE_RESTING,
} phase;

// The spin for a pause is about twice what it costs to wake a thread, so it saves energy too.
static const double spin_seconds[] = {[PHASE_WORKING] = 1e-3, [PHASE_PAUSED] = 1e-4, 0};

typedef struct share {
    // The pieces that are not taken: the first in the low bits, and their end in the high.
    alignas(RP_ALIGNMENT) atomic_uint untaken;
    atomic_uint unfinished;
    // Only a thread that has taken a piece reads the fields below.
    rp_task task;
    void *context;
    size_t first, end, grain; // These count items, not pieces.
} share;

typedef struct member {
    share share;
    rp_threads *pool;
    rp_thread thread;
} member;

struct rp_threads {
    alignas(RP_ALIGNMENT) atomic_int phase;
    atomic_bool is_stopping;
    uint32_t count;
    bool is_shared;

    // The lock of `shared_pools` guards these.
    alignas(RP_ALIGNMENT) size_t users;
    rp_threads *next_shared;
    rp_core_set cores;

    alignas(RP_ALIGNMENT) atomic_uint sleepers;
    // Whether a caller has a shared pool's workers, and with them the fields below.
    atomic_bool is_taken;
    // How many threads run, counting the caller. It is 0 before the first job.
    uint32_t started;
    // When the present rest began (0 during work) and how long the last one took, in seconds.
    double rest_start, latest_rest;
    // The process that started the workers. The child of a fork has none of them.
    long owner;
    rp_mutex lock;
    rp_condition wake;
    unsigned alarms; // How often the sleepers have been woken. The lock guards it.
    member members[];
};

static struct {
    rp_mutex lock;
    rp_threads *first;
} shared_pools = {RP_MUTEX_INITIALIZER};

// Yields now and then, in case the thread that is awaited needs this processor.
static void spin(unsigned round)
{
    if (round % SPINS_BEFORE_YIELD == 0)
        rp_thread_yield();
#if defined(__x86_64__) || defined(__i386__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static bool has_pieces(unsigned untaken)
{
    return (untaken & MOST_PIECES) < untaken >> PIECE_BITS;
}

static void take_pieces(share *from, bool is_own, uint32_t thread)
{
    unsigned untaken = atomic_load_explicit(&from->untaken, memory_order_relaxed);
    while (has_pieces(untaken)) {
        unsigned left = is_own ? untaken + 1 : untaken - (1U << PIECE_BITS);
        if (!atomic_compare_exchange_weak(&from->untaken, &untaken, left))
            continue;
        size_t piece = is_own ? untaken & MOST_PIECES : left >> PIECE_BITS;
        size_t first = from->first + piece * from->grain;
        from->task(from->context, first, RP_MIN(first + from->grain, from->end), thread);
        atomic_fetch_sub_explicit(&from->unfinished, 1, memory_order_release);
        untaken = left;
    }
}

static void take_all_pieces(rp_threads *pool, uint32_t thread)
{
    for (uint32_t i = 0; i < pool->count; i++)
        take_pieces(&pool->members[(thread + i) % pool->count].share, i == 0, thread);
}

static bool has_news(member *self)
{
    return has_pieces(atomic_load(&self->share.untaken)) || atomic_load(&self->pool->is_stopping);
}

// Spins until the worker has pieces or must stop. Returns false if neither happened in time.
static bool spin_for_news(member *self)
{
    double deadline = INFINITY;
    for (unsigned round = 1; !has_news(self); round++) {
        int now_in = atomic_load(&self->pool->phase);
        if (now_in == PHASE_RESTING)
            return false;
        spin(round);
        if (round % SPINS_BEFORE_YIELD)
            continue;
        double now = rp_clock_seconds();
        deadline = fmin(deadline, now + spin_seconds[now_in]);
        if (now >= deadline)
            return false;
    }
    return true;
}

static void sleep_until_news(member *self)
{
    rp_threads *pool = self->pool;
    rp_mutex_lock(&pool->lock);
    atomic_fetch_add(&pool->sleepers, 1);
    for (unsigned alarms = pool->alarms; alarms == pool->alarms && !has_news(self);)
        rp_condition_wait(&pool->wake, &pool->lock);
    rp_mutex_unlock(&pool->lock);
}

static void *work(void *argument)
{
    member *self = argument;
    rp_threads *pool = self->pool;
    rp_thread_allow_fault_handlers();
    while (!atomic_load(&pool->is_stopping)) {
        take_all_pieces(pool, (uint32_t)(self - pool->members));
        if (!spin_for_news(self))
            sleep_until_news(self);
    }
    return NULL;
}

static void start_workers(rp_threads *pool)
{
    pool->owner = rp_process_id();
    for (pool->started = 1; pool->started < pool->count; pool->started++) {
        member *worker = &pool->members[pool->started];
        worker->pool = pool;
        if (rp_thread_start(work, worker, &worker->thread) != 0) {
            rp_log(RP_LOG_WARNING, "only %u of %u threads started", pool->started, pool->count);
            break;
        }
    }
}

static void wake_sleepers(rp_threads *pool)
{
    // This exchange ensures that a worker that is about to sleep either is counted here or sees its
    // new pieces.
    if (atomic_exchange(&pool->sleepers, 0) == 0 || pool->owner != rp_process_id())
        return;
    rp_mutex_lock(&pool->lock);
    pool->alarms++;
    rp_mutex_unlock(&pool->lock);
    rp_condition_broadcast(&pool->wake);
}

static uint32_t default_count(void)
{
    uint32_t processors = rp_machine_processors();
    return RP_MIN(processors, (uint32_t)RP_MAX_THREADS);
}

rp_status rp_threads_create(uint32_t count, rp_threads **out_threads)
{
    *out_threads = NULL;
    if (count > RP_MAX_THREADS)
        return rp_fail(RP_ERROR_ARGUMENT, "expected at most %d threads, got %u", RP_MAX_THREADS,
                       count);
    if (count == 0)
        count = default_count();

    size_t size = sizeof(rp_threads) + count * sizeof(member);
    rp_threads *pool = rp_alloc_aligned(size);
    if (!pool)
        return RP_ERROR_MEMORY;
    memset(pool, 0, size);
    pool->count = count;
    pool->latest_rest = INFINITY;
    rp_mutex_init(&pool->lock);
    rp_condition_init(&pool->wake);
    *out_threads = pool;
    return RP_OK;
}

// The pools that the child of a fork inherits have no workers, so its new users get others.
static void forget_shared_pools(void)
{
    rp_mutex_init(&shared_pools.lock);
    shared_pools.first = NULL;
}

static void watch_forks(void)
{
    rp_process_on_fork(forget_shared_pools);
}

rp_status rp_threads_share(uint32_t count, const rp_core_set *cores, rp_threads **out_threads)
{
    static rp_once once = RP_ONCE_INITIALIZER;
    rp_call_once(&once, watch_forks);
    count = count ? count : default_count();
    rp_mutex_lock(&shared_pools.lock);
    rp_threads *pool = shared_pools.first;
    while (pool && (pool->count != count || memcmp(&pool->cores, cores, sizeof *cores) != 0))
        pool = pool->next_shared;
    rp_status status = pool ? RP_OK : rp_threads_create(count, &pool);
    if (status == RP_OK && pool->users++ == 0) {
        pool->is_shared = true;
        pool->cores = *cores;
        pool->next_shared = shared_pools.first;
        shared_pools.first = pool;
    }
    rp_mutex_unlock(&shared_pools.lock);
    *out_threads = pool;
    return status;
}

// Returns whether the caller was the pool's last user.
static bool leave_shared(rp_threads *pool)
{
    rp_mutex_lock(&shared_pools.lock);
    bool was_last = --pool->users == 0;
    rp_threads **link = &shared_pools.first;
    while (*link && *link != pool)
        link = &(*link)->next_shared;
    if (was_last && *link)
        *link = pool->next_shared;
    rp_mutex_unlock(&shared_pools.lock);
    return was_last;
}

void rp_threads_destroy(rp_threads *threads)
{
    if (!threads || (threads->is_shared && !leave_shared(threads)))
        return;
    if (!threads->started || threads->owner == rp_process_id()) {
        atomic_store(&threads->is_stopping, true);
        wake_sleepers(threads);
        for (uint32_t i = 1; i < threads->started; i++)
            rp_thread_join(threads->members[i].thread);
        rp_condition_destroy(&threads->wake);
        rp_mutex_destroy(&threads->lock);
    }
    rp_free(threads);
}

uint32_t rp_threads_count(const rp_threads *threads)
{
    return threads->count;
}

static bool take_workers(rp_threads *pool)
{
    return !pool->is_shared ||
           !atomic_exchange_explicit(&pool->is_taken, true, memory_order_acquire);
}

static void give_back_workers(rp_threads *pool)
{
    atomic_store_explicit(&pool->is_taken, false, memory_order_release);
}

// Deals the items from `start` up to `count`.
static void deal_shares(rp_threads *pool, rp_task task, void *context, size_t start, size_t count,
                        size_t grain)
{
    size_t pieces = RP_DIV_UP(count - start, grain), first = 0;
    for (uint32_t i = 0; i < pool->count; i++) {
        size_t end = RP_DIV_UP(pieces * (i + 1), pool->count);
        if (end == first)
            continue;
        share *to = &pool->members[i].share;
        to->task = task;
        to->context = context;
        to->first = start + first * grain;
        to->end = count;
        to->grain = grain;
        atomic_store_explicit(&to->unfinished, (unsigned)(end - first), memory_order_relaxed);
        atomic_store_explicit(&to->untaken, (unsigned)(end - first) << PIECE_BITS,
                              memory_order_release);
        first = end;
    }
}

static void await_shares(rp_threads *pool)
{
    for (uint32_t i = 0; i < pool->count; i++) {
        for (unsigned round = 1; atomic_load(&pool->members[i].share.unfinished); round++) {
            spin(round);
            if (round % SPINS_BEFORE_YIELD == 0 && pool->owner != rp_process_id())
                return;
        }
    }
}

void rp_threads_run(rp_threads *threads, rp_task task, void *context, size_t count, size_t grain)
{
    if (count <= grain || threads->count == 1) {
        if (count)
            task(context, 0, count, 0);
        return;
    }

    grain = RP_MAX(grain, count / MOST_PIECES + 1);
    size_t done = 0;
    for (; !take_workers(threads); done += grain) {
        task(context, done, RP_MIN(done + grain, count), 0);
        if (done + grain >= count)
            return;
    }

    if (threads->rest_start) {
        threads->latest_rest = rp_clock_seconds() - threads->rest_start;
        threads->rest_start = 0;
        atomic_store_explicit(&threads->phase, PHASE_WORKING, memory_order_relaxed);
    }
    deal_shares(threads, task, context, done, count, grain);
    if (!threads->started)
        start_workers(threads);
    wake_sleepers(threads);
    take_all_pieces(threads, 0);
    await_shares(threads);
    give_back_workers(threads);
}

void rp_threads_rest(rp_threads *threads)
{
    if (!take_workers(threads))
        return;
    if (threads->started && !threads->rest_start) {
        threads->rest_start = rp_clock_seconds();
        bool is_brief = threads->latest_rest < spin_seconds[PHASE_PAUSED];
        atomic_store_explicit(&threads->phase, is_brief ? PHASE_PAUSED : PHASE_RESTING,
                              memory_order_relaxed);
    }
    give_back_workers(threads);
}
