// Sliding a window over each channel alone, an output row at a time: what depthwise convolution and
// pooling have in common. The inner loops take float32, so rows of bytes are converted on the way
// in.
#ifndef RP_BACKEND_CPU_SUPPORT_WINDOWS_H
#define RP_BACKEND_CPU_SUPPORT_WINDOWS_H

#include "backend/cpu/support/image.h"

// An output row, and where it goes.
typedef struct rp_windows_cursor {
    rp_window_row row; // For bytes, its output is the thread's row of results.
    size_t first_tap;  // The first row of the window that lies inside the input.
    ptrdiff_t n, y;
    uint32_t thread;
} rp_windows_cursor;

typedef void (*rp_windows_task)(const rp_host_step *step, rp_windows_cursor *at);

typedef struct rp_windows {
    const rp_window *window;
    rp_dtype dtype; // Of the input.
    size_t channels;
    size_t columns;         // Of the padded input, as far as the windows reach.
    const float *padding;   // One pixel.
    rp_windows_task finish; // Computes a row.
    rp_scratch table;
    // For bytes: the converted rows that a thread holds, which ones they are, and a row of results.
    rp_scratch converted, held, results;
} rp_windows;

// Makes the step's state, of `size` bytes, which starts with an rp_windows.
rp_status rp_windows_prepare(rp_host_step *step, const rp_window *window, size_t size,
                             float padding, rp_windows_task finish);

double rp_windows_row_cycles(const rp_host_step *step, const rp_window *window);

// The `run_rows` and the `run` of such a kernel.
void rp_windows_run_rows(const rp_host_step *step, size_t first, size_t end, uint32_t thread);
rp_status rp_windows_run(const rp_host_step *step);

#endif
