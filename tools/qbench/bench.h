/* A benchmark, and what was measured of it. Times are in seconds. */
#ifndef QRT_BENCH_BENCH_H
#define QRT_BENCH_BENCH_H

#include "cases/compare.h"
#include "qbench/command.h"

typedef struct benchmark {
    const command *command;
    qrt_context *context;
    const case_generator *generator;
    const case_shape *shape;
    case_rng rng;
    const char *checker; /* The device that gives the right answer. */
    op_case c;
    const char *unit; /* "rows" looked up, or "values" read. */
    int64_t items;
    size_t bytes; /* Rows, inputs and output. */
} benchmark;

/* Each is 0 if it was not measured. */
typedef struct limit_times {
    double copy, read, touch;
} limit_times;

typedef struct result {
    const char *device; /* As asked for. */
    qrt_placement placement;
    bool on_opencl, resident;
    bool correct; /* If not, `why` says what differed and nothing was timed. */
    verdict why;
    int64_t repeats;
    double median, p99, kernel, transfer;
    uint64_t launches;
    double speedup; /* Over the oracle; 0 if that was not timed. */
    limit_times limits;
} result;

/* Makes the case, once for all devices. Release it with case_release(). */
void benchmark_prepare(benchmark *b);

/* Draws new indices, if the op has any. */
void benchmark_refresh(benchmark *b);

result measure(benchmark *b, const char *device);

/* `stream` gives the OpenCL queue if the result's op ran there. */
limit_times measure_limits(benchmark *b, qrt_stream *stream, const result *r);

/* The touch limit's time for lookups, or else the copy's, over the op's. 0 if there is none. */
double fraction_of_limit(const benchmark *b, const result *r);

#endif
