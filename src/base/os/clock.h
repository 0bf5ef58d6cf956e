// The system's clocks.
#ifndef RP_BASE_OS_CLOCK_H
#define RP_BASE_OS_CLOCK_H

#include <stdint.h>

// Seconds on a clock that never steps. Every deadline in the library is a time on this clock.
double rp_clock_seconds(void);

// Seconds since 1970, for comparison with the times of files. This clock steps when it is set.
int64_t rp_clock_date(void);

#endif
