/* Measuring and passing time. */
#pragma once

/* Seconds on a clock that never steps. */
double clock_now(void);
/* Returns early when a signal arrives. */
void clock_sleep(double seconds);
