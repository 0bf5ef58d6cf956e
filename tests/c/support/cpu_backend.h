// The CPU back end at one level, and random layers to run on it.
#ifndef TESTS_SUPPORT_CPU_BACKEND_H
#define TESTS_SUPPORT_CPU_BACKEND_H

#include "backend/cpu/support/step.h"
#include "graph/build/builder.h"
#include "support/testing.h"

// How many random cases to check of each kind. REDPOLL_TEST_CASES raises it for a long search, or
// lowers it under an emulator.
int cpu_case_count(void);

rp_cpu_backend *open_cpu(const rp_cpu_level *level, uint32_t threads);
rp_cpu_backend *open_cpu_in(rp_precision precision, const rp_cpu_level *level, uint32_t threads);
void close_cpu(rp_cpu_backend *cpu);

rp_window random_window(random_source *source, bool may_dilate);

// With random weights, of float32 or int8 as `x` is.
rp_view add_random_conv(random_source *source, rp_builder *b, rp_view x, rp_conv_params params,
                        int64_t outputs);

#endif
