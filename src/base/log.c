// The log. The user's callback may call into the library, as a garbage collector does unasked, so
// no lock is held while it runs. A message that cannot be delivered at once waits in a queue.
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/os/lock.h"

typedef struct waiting_message {
    struct waiting_message *next;
    rp_log_level level;
    char text[];
} waiting_message;

static struct {
    rp_mutex lock;
    rp_condition call_ended;
    rp_log_callback callback;
    void *user_data;
    rp_log_level level;
    bool is_calling; // Whether a thread is in the callback. That thread empties the queue.
    unsigned call_count;
    waiting_message *first, *last;
} logger = {.lock = RP_MUTEX_INITIALIZER, .call_ended = RP_CONDITION_INITIALIZER};

static _Thread_local unsigned postponements;
static _Thread_local bool is_in_callback;

static bool is_wanted(rp_log_level level)
{
    return logger.callback && level <= logger.level;
}

// Calls the callback, and gives up the lock for the length of that call.
static void deliver(rp_log_level level, const char *text)
{
    rp_log_callback callback = logger.callback;
    void *user_data = logger.user_data;
    logger.is_calling = is_in_callback = true;
    rp_mutex_unlock(&logger.lock);

    char error[RP_MESSAGE_CAPACITY]; // The callback's own failures must not replace it.
    snprintf(error, sizeof error, "%s", rp_last_error());
    callback(user_data, level, text);
    rp_error_set("%s", error);

    rp_mutex_lock(&logger.lock);
    logger.is_calling = is_in_callback = false;
    logger.call_count++;
    rp_condition_broadcast(&logger.call_ended);
}

static void deliver_queue(void)
{
    while (logger.first && !logger.is_calling && !postponements) {
        waiting_message *message = logger.first;
        logger.first = message->next;
        if (is_wanted(message->level))
            deliver(message->level, message->text);
        free(message);
    }
}

// A message for which there is no memory is dropped. rp_alloc() would replace the last error.
static void enqueue(rp_log_level level, const char *text)
{
    size_t size = strlen(text) + 1;
    waiting_message *message = calloc(1, sizeof *message + size);
    if (!message)
        return;
    message->level = level;
    memcpy(message->text, text, size);
    *(logger.first ? &logger.last->next : &logger.first) = message;
    logger.last = message;
}

void rp_log(rp_log_level level, const char *format, ...)
{
    rp_mutex_lock(&logger.lock);
    if (is_wanted(level)) {
        char text[RP_MESSAGE_CAPACITY];
        va_list arguments;
        va_start(arguments, format);
        rp_format_message(text, true, format, arguments);
        va_end(arguments);
        if (logger.first || logger.is_calling || postponements)
            enqueue(level, text);
        else
            deliver(level, text);
        deliver_queue();
    }
    rp_mutex_unlock(&logger.lock);
}

void rp_log_postpone(void)
{
    postponements++;
}

void rp_log_resume(void)
{
    postponements--;
    rp_mutex_lock(&logger.lock);
    deliver_queue();
    rp_mutex_unlock(&logger.lock);
}

void rp_log_set_callback(rp_log_callback callback, void *user_data, rp_log_level level)
{
    rp_mutex_lock(&logger.lock);
    logger.callback = callback;
    logger.user_data = user_data;
    logger.level = level;
    // Once this returns, the caller may free what the old callback uses.
    unsigned calls = logger.call_count;
    while (logger.is_calling && !is_in_callback && logger.call_count == calls)
        rp_condition_wait(&logger.call_ended, &logger.lock);
    rp_mutex_unlock(&logger.lock);
}
