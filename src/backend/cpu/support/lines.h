// Working along the middle axis of [outer, axis, inner].
//
// A line is the elements along that axis, and a strip is some neighbouring lines.
#ifndef RP_BACKEND_CPU_SUPPORT_LINES_H
#define RP_BACKEND_CPU_SUPPORT_LINES_H

#include "backend/cpu/support/box.h"
#include "backend/cpu/support/step.h"

enum {
    RP_WIDE_STRIP = 128, // The lines in a strip, when vectors run across the lines.
    RP_NARROW_STRIP = 16 // The lines in a strip, when vectors run along them.
};

// How a node is cut into strips. This struct is the step's state.
typedef struct rp_lines {
    rp_view in, out; // The node's views, permuted so that strips are cut from the last axis.
    size_t length;
    bool is_across; // Whether vectors run across the lines.
    size_t width, strip_count;
    rp_scratch scratch; // The algorithm may reserve this for its own use.
} rp_lines;

typedef struct rp_strip {
    size_t lines;
    const void *in;
    ptrdiff_t in_strides[2]; // From line to line, and along one.
    ptrdiff_t output_offset;
} rp_strip;

// Makes the step's state. Vectors always run across short lines. With `prefers_across`, they also
// run across lines that lie side by side in memory.
rp_status rp_lines_prepare(rp_host_step *step, bool prefers_across);

rp_strip rp_strip_at(const rp_host_step *step, size_t index);

// Gives the strides that a strip has when it is stored in scratch memory.
void rp_strip_dense_strides(const rp_lines *lines, const rp_strip *strip, ptrdiff_t *out_strides);

// Whether vectors can be loaded straight from the strips of a view.
bool rp_lines_are_direct(const rp_lines *lines, const rp_view *view);

// Reserves scratch memory for one strip of float32 in each thread.
void rp_lines_reserve_strip(rp_host_step *step);

// Copies the strip's input to that scratch memory, unless vectors can be loaded straight from it.
void rp_strip_gather(const rp_host_step *step, rp_strip *strip, uint32_t thread);

// Runs `task` on the strips, at about `cycles` for each element.
void rp_lines_share(const rp_host_step *step, rp_task task, double cycles);

#endif
