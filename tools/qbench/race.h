/* Times several ways to run a case in turns, so that a change in the machine's speed meets all. */
#ifndef QRT_BENCH_RACE_H
#define QRT_BENCH_RACE_H

#include "qbench/bench.h"

typedef struct runner {
    benchmark *b;
    const char *device;  /* NULL sits the race out. */
    const char *memory;  /* Where the operands lie; NULL is the host. */
    int threads;         /* 0 is the context's number. */
    const char *tunable; /* Unless NULL, it is set to `value` whenever this one runs. */
    int value;

    double seconds;     /* The median, or 0 if the device could not run the case. */
    const char *ran_on; /* Valid as long as the context. */
    qrt_stream *stream; /* Whose latest op was the case. */
} runner;

/* Spends about `seconds` on each. A result that differs from the checker's ends the program. */
void race(runner *runners, size_t count, double seconds);

void release_runners(runner *runners, size_t count);

#endif
