/* Facts about the running process. */
#ifndef QRT_CORE_PROCESS_H
#define QRT_CORE_PROCESS_H

/* Grows in the child of each fork. Threads and drivers started under another value are gone. */
unsigned qrt_fork_generation(void);

/* Seconds on the monotonic clock. */
double qrt_seconds(void);

#endif
