// Working along the middle axis of [outer, axis, inner].
//
// A line is the elements along that axis, and a strip is some neighbouring lines.
#ifndef RP_BACKEND_CPU_SUPPORT_LINES_H
#define RP_BACKEND_CPU_SUPPORT_LINES_H

#include "backend/cpu/support/box.h"
#include "backend/cpu/support/step.h"

enum {
    RP_WIDE_STRIP = 128, // Lines, where vectors run across them.
    RP_NARROW_STRIP = 16 // Lines, where vectors run along them.
};

// The state of the step.
typedef struct rp_lines {
    rp_view in, out; // As the node has them, but the axis to cut strips from is last.
    size_t length;
    bool is_across; // Whether vectors run across the lines.
    size_t width, strip_count;
    rp_scratch scratch; // For the kernel to reserve.
} rp_lines;

typedef struct rp_strip {
    size_t lines;
    const void *in;
    ptrdiff_t in_strides[2]; // From line to line, and along one.
    ptrdiff_t output_offset;
} rp_strip;

// Short lines are always taken across, and with `prefers_across` also those that lie side by side.
rp_status rp_lines_prepare(rp_host_step *step, bool prefers_across);

rp_strip rp_strip_at(const rp_host_step *step, size_t index);

// The strides that a strip has in the scratch.
void rp_strip_dense_strides(const rp_lines *lines, const rp_strip *strip, ptrdiff_t *out_strides);

// Whether vectors can be loaded straight from the strips of a view.
bool rp_lines_are_direct(const rp_lines *lines, const rp_view *view);

// Makes the scratch room for a strip of float32.
void rp_lines_reserve_strip(rp_host_step *step);

// Copies the strip's input there, unless it is direct.
void rp_strip_gather(const rp_host_step *step, rp_strip *strip, uint32_t thread);

// Runs `task` on the strips, at about `cycles` for each element.
void rp_lines_share(const rp_host_step *step, rp_task task, double cycles);

#endif
