// A model and its inputs, as the command line gives them.
#ifndef CLI_COMMANDS_JOB_H
#define CLI_COMMANDS_JOB_H

#include "options.h"
#include "redpoll/redpoll.h"

typedef struct job {
    const arguments *args;
    rp_model *model;
    const rp_model_info *info;
    picture_settings picture;
    rp_tensor **inputs; // One for each of the model's; NULL until it is loaded.
} job;

job job_open(const arguments *args);
void job_close(job *work);

// Reads the inputs that -i names. The others are an error, or else are filled at random: returns
// why that cannot be done, or NULL.
void job_read_inputs(job *work);
const char *job_read_or_invent_inputs(job *work);

// From -d, --precision, --threads and --tuning-file.
rp_session_options job_session_options(const job *work);

// As rp_session_create(), but an ill-formed list of devices ends the program as wrong usage.
rp_status job_create_session(const job *work, const rp_session_options *options,
                             rp_session **out_session);

rp_status job_bind_inputs(const job *work, rp_session *session);

// Shares out "[NAME=]VALUE" words among the inputs or outputs, which `get` lists. Words without a
// name go in order to those not named. Returns a value or NULL for each.
typedef const rp_port *port_getter(const rp_model *model, size_t index);
const char **job_assign(const job *work, port_getter *get, const word_list *words,
                        const char *option);

// "vulkan:0 (its name)" or "cpu (its name, 4 threads)".
const char *describe_device(const rp_session *session);
void report_device(const rp_session *session);
void report_memory(const rp_session *session);

double seconds_now(void);

#endif
