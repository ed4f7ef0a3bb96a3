/* qbench --sweep: each device and "auto" across sizes. */
#ifndef QRT_BENCH_SWEEP_H
#define QRT_BENCH_SWEEP_H

#include "qbench/command.h"

#include <stdio.h>

#define MAX_SWEEP_SIZES 64

typedef struct sweep_point {
    list_text size;
    int64_t items;
    size_t bytes;
    double *seconds; /* For each device, and then for "auto". 0 where it was not timed. */
    size_t best;     /* The fastest device. */
    const char *auto_chose;
    double auto_over_best; /* 1.1 is 10% slower. */
} sweep_point;

/* Between two sizes the fastest device changes. */
typedef struct crossover {
    size_t from, to;
    double items;
} crossover;

typedef struct sweep {
    const char *op, *unit;
    char description[256]; /* Of the largest case. */
    const char *const *devices;
    size_t device_count; /* "auto" follows the last. */
    sweep_point points[MAX_SWEEP_SIZES];
    crossover crossovers[MAX_SWEEP_SIZES];
    size_t point_count, crossover_count;
    size_t best_choices;      /* Sizes at which "auto" chose the fastest device. */
    const sweep_point *worst; /* For "auto". */
    double auto_adds_seconds; /* "auto" less the device that it chose, at the smallest size. */
} sweep;

void run_sweeps(const command *c, qrt_context *context, FILE *out);

void print_sweep(FILE *out, const sweep *s);
void print_sweeps_json(FILE *out, qrt_context *context, const command *c, const sweep *sweeps,
                       size_t count);
void plot_sweeps(FILE *out, qrt_context *context, const command *c, const sweep *sweeps,
                 size_t count);

#endif
