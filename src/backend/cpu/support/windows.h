// Sliding a window over each channel alone, an output row at a time, as depthwise convolution and
// pooling both do. The inner loops take float32, so rows of bytes are converted first.
#ifndef RP_BACKEND_CPU_SUPPORT_WINDOWS_H
#define RP_BACKEND_CPU_SUPPORT_WINDOWS_H

#include "backend/cpu/support/image.h"

// An output row, and where it goes.
typedef struct rp_windows_cursor {
    // For an input of bytes, this row's output is in the thread's scratch memory.
    rp_window_row row;
    size_t first_tap; // The first row of the window that lies inside the input.
    ptrdiff_t n, y;
    uint32_t thread;
} rp_windows_cursor;

typedef void (*rp_windows_task)(const rp_host_step *step, rp_windows_cursor *at);

typedef struct rp_windows {
    const rp_window *window;
    rp_dtype dtype; // The input's type.
    size_t channels;
    size_t columns;         // The width of the padded input, as far as the windows reach.
    const float *padding;   // One pixel of the value that lies outside the input.
    rp_windows_task finish; // Computes one output row.
    rp_scratch table;
    // An input of bytes needs these for each thread: some rows converted to float32, the numbers of
    // those rows, and one row of results.
    rp_scratch converted, held, results;
} rp_windows;

// Makes the step's state, of `size` bytes, which starts with an rp_windows.
rp_status rp_windows_prepare(rp_host_step *step, const rp_window *window, size_t size,
                             float padding, rp_windows_task finish);

double rp_windows_row_cycles(const rp_host_step *step, const rp_window *window);

// An algorithm that calls rp_windows_prepare() has these as its `run_rows` and its `run`.
void rp_windows_run_rows(const rp_host_step *step, size_t first, size_t end, uint32_t thread);
rp_status rp_windows_run(const rp_host_step *step);

#endif
