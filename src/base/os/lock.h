// Mutexes and condition variables. The common operations are inline, so that they cost no more
// than the system's own.
#ifndef RP_BASE_OS_LOCK_H
#define RP_BASE_OS_LOCK_H

#include <pthread.h>
#include <stdbool.h>

typedef pthread_mutex_t rp_mutex;
typedef pthread_cond_t rp_condition;
typedef pthread_once_t rp_once;

#define RP_MUTEX_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define RP_CONDITION_INITIALIZER PTHREAD_COND_INITIALIZER
#define RP_ONCE_INITIALIZER PTHREAD_ONCE_INIT

static inline void rp_mutex_init(rp_mutex *mutex)
{
    pthread_mutex_init(mutex, NULL);
}

static inline void rp_mutex_destroy(rp_mutex *mutex)
{
    pthread_mutex_destroy(mutex);
}

static inline void rp_mutex_lock(rp_mutex *mutex)
{
    pthread_mutex_lock(mutex);
}

// Returns false, without the mutex, if another thread holds it for all of `seconds`.
bool rp_mutex_lock_within(rp_mutex *mutex, double seconds);

static inline void rp_mutex_unlock(rp_mutex *mutex)
{
    pthread_mutex_unlock(mutex);
}

void rp_condition_init(rp_condition *condition);

static inline void rp_condition_destroy(rp_condition *condition)
{
    pthread_cond_destroy(condition);
}

static inline void rp_condition_wait(rp_condition *condition, rp_mutex *mutex)
{
    pthread_cond_wait(condition, mutex);
}

// Waits at most until `deadline`, a finite time on rp_clock_seconds(). The condition must come from
// rp_condition_init(), because the static initialiser cannot choose that clock.
void rp_condition_wait_until(rp_condition *condition, rp_mutex *mutex, double deadline);

static inline void rp_condition_signal(rp_condition *condition)
{
    pthread_cond_signal(condition);
}

static inline void rp_condition_broadcast(rp_condition *condition)
{
    pthread_cond_broadcast(condition);
}

// Calls `function` unless an earlier call with the same `once` has, and returns when it has run.
static inline void rp_call_once(rp_once *once, void (*function)(void))
{
    pthread_once(once, function);
}

#endif
