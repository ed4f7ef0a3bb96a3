/* qbench's two kinds of output. */
#ifndef QRT_BENCH_REPORT_H
#define QRT_BENCH_REPORT_H

#include "qbench/bench.h"

#include <stdio.h>

typedef struct reporter {
    void (*begin)(FILE *out, qrt_context *context, const command *c);
    void (*add)(FILE *out, const benchmark *b, const result *results, size_t count);
    void (*end)(FILE *out);
} reporter;

extern const reporter text_reporter, json_reporter;

/* 0 for a time that was not measured. */
static inline double per_second(double amount, double seconds)
{
    return seconds > 0 ? amount / seconds : 0;
}

#endif
