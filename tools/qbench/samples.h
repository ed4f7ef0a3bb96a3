/* Repeated timings. */
#ifndef QRT_BENCH_SAMPLES_H
#define QRT_BENCH_SAMPLES_H

#include <stdbool.h>
#include <stdint.h>

#define MAX_SAMPLES 1000000

typedef struct samples {
    double *seconds;
    int64_t count, least, most;
    double deadline;
} samples;

/* Takes exactly `repeats`, or if that is 0, what fits in `seconds` and at least five. */
samples samples_start(int64_t repeats, double seconds);
bool samples_wanted(const samples *s);
void samples_add(samples *s, double seconds);

/* The least sample that `percent` of them do not exceed. */
double samples_percentile(samples *s, int percent);

/* Gives the median, and frees the samples. */
double samples_finish(samples *s);

#endif
