// The sample rate of a job's sound, against the one that the model wants.
#ifndef CLI_JOB_RATE_H
#define CLI_JOB_RATE_H

#include "job/job.h"

// Whether an input is a single number that is named as a sample rate is, such as "sr".
bool is_rate_input(const rp_port *port);

// Checks the sound that was read last against the model's "sample_rate" property, and against any
// rate that -i gives. A rate input that -i leaves out is given the sound's. Returns the problem, or
// NULL.
const char *job_settle_rate(job *work);

#endif
