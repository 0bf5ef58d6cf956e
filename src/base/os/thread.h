// The system's threads, and the process that they belong to. base/threads.h builds a pool on them.
#ifndef RP_BASE_OS_THREAD_H
#define RP_BASE_OS_THREAD_H

#include <pthread.h>
#include <stdbool.h>

typedef pthread_t rp_thread;

// Starts a thread that takes none of the application's signals, and has a stack of at least 2 MiB.
// Returns 0, or the errno value that says why it could not.
int rp_thread_start(void *(*function)(void *), void *argument, rp_thread *out_thread);

// Lets the application's handlers see the calling thread's memory faults, such as the one that
// comes of reading a mapped file that has shrunk.
void rp_thread_allow_fault_handlers(void);

// Each thread that was started must be either joined or detached.
void rp_thread_join(rp_thread thread);
void rp_thread_detach(rp_thread thread);

bool rp_thread_is_current(rp_thread thread);

// Offers the calling thread's processor to another thread.
void rp_thread_yield(void);

// A number that differs between a process and a child that it forks.
long rp_process_id(void);

// Has `function` called in the child of each later fork, which has only the thread that forked.
void rp_process_on_fork(void (*function)(void));

#endif
