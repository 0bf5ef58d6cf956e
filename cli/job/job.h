// A model and its inputs, as the command line gives them.
#ifndef CLI_JOB_JOB_H
#define CLI_JOB_JOB_H

#include "options.h"
#include "redpoll/redpoll.h"

#define NO_INPUT SIZE_MAX

typedef struct job {
    const arguments *args;
    rp_model *model;
    const rp_model_info *info;
    file_settings settings;
    rp_tensor **inputs;    // Each of the model's inputs has one, which is NULL until it is loaded.
    rp_state_pair *states; // The pairs that --state gives.
    size_t state_count;
    const char *first_file; // The first file that an input was read from, or NULL.
    bool reads_picture;
    size_t frame_input;   // The input that --frames has replaced in `model`, or NO_INPUT.
    uint32_t sample_rate; // That of the sound that was read last, or 0.
    bool feeds_rate;      // An input is given that rate, since -i gives it none.
} job;

job job_open(const arguments *args);
void job_close(job *work);

// Replaces the model by one that takes the frames of --frames, if that is given.
void job_take_frames(job *work);

// Returns the model's input ports, with the sizes that --shape gives.
rp_port *job_input_ports(const job *work);
// Gives a port the shape that `text` spells, or fails. `option` names the source in a message.
void settle_shape(rp_port *port, const char *text, const char *option);

// A series is an input to which -i gives several files or a folder.
typedef struct series {
    size_t input;
    rp_port port;
    word_list files; // The list is empty if there is no such input.
} series;

// Reads the inputs that -i names, except for `streamed`, which may be NO_INPUT, and for a series,
// which it returns. A missing input is an error.
series job_read_inputs(job *work, size_t streamed);

// The next three return the problem, or NULL. The first makes a file the series' input.
const char *job_read_next(job *work, const series *each, const char *file);
// Fills the inputs that are still missing at random. The second reads those of -i first.
const char *job_invent_inputs(job *work, rp_port *ports);
const char *job_read_or_invent_inputs(job *work);

// Returns the session options that the command line asks for.
rp_session_options job_session_options(const job *work);

// As rp_session_create(), but an ill-formed list of devices ends the program as wrong usage.
rp_status job_create_session(const job *work, const rp_session_options *options,
                             rp_session **out_session);

// Adds the pairs of a decoder's cache to the states. Returns false if the model has none.
bool job_keep_cache(job *work);
// Whether --state pairs that input with an output.
bool job_is_state(const job *work, size_t input);
// The first writes the states that -i or --shape gave a value. The second binds the other inputs.
rp_status job_start_states(const job *work, rp_session *session);
rp_status job_bind_inputs(const job *work, rp_session *session);

// Runs a new session for the named tensors, or for the model's outputs if there are no names. That
// run does not advance its state. The caller releases the session, even after a failure. The second
// does the same with two sets of options.
rp_status job_compute(const job *work, const rp_session_options *options, const word_list *names,
                      rp_session **out_session);
rp_status job_compute_on_both(const job *work, const rp_session_options sides[2],
                              const word_list *names, rp_session *out_sessions[2]);

// Shares out "[NAME=]VALUE" words among the inputs or outputs, which `get` lists. Words without a
// name go in order to those not named. Returns a value or NULL for each.
typedef const rp_port *port_getter(const rp_model *model, size_t index);
const char **job_assign(const job *work, port_getter *get, const word_list *words,
                        const char *option);
// The same, but if only one port is not named, it takes all the words that have no name.
word_list *job_assign_many(const job *work, port_getter *get, const word_list *words,
                           const char *option);

// Fails if there is no port of that name.
size_t job_find_port(const job *work, port_getter *get, const char *name);

// Returns text such as "vulkan:0 (its name)" or "cpu (its name, 4 threads)".
const char *describe_device(const rp_session *session);

// Reports where a session ran. The text report includes that only if `is_shown`.
void report_session(const job *work, const rp_session *session, bool is_shown);
void report_memory(const rp_session *session);

double seconds_now(void);

#endif
