// How far a tensor is from one that is trusted, and whether that is too far.
#ifndef CLI_JOB_DIFFERENCE_H
#define CLI_JOB_DIFFERENCE_H

#include "options.h"
#include "support/report.h"

typedef struct yardstick {
    const number_list *given; // The value of --tolerance.
    bool has_halves;          // Whether fp16 was asked for, or has turned up in the model.
} yardstick;

// Returns the relative L2 error that is allowed.
double tolerance(const yardstick *rule);

typedef struct difference {
    const char *tensor;
    const char *shapes;   // If the shapes differ, this text has both.
    double relative;      // The L2 norm of the difference over that of the trusted tensor.
    double largest;       // The largest difference in any element.
    size_t largest_index; // These are that element's index and its two values.
    double values[2];
    bool too_large;
} difference;

difference measure_difference(yardstick *rule, const char *name, const rp_tensor *doubted,
                              const rp_tensor *trusted);

// Adds the tensor's name, its errors and whether it agrees to the table's last row.
void add_difference(table *rows, const difference *found);

// Describes the difference in one or two sentences.
const char *describe_difference(const difference *found);

#endif
