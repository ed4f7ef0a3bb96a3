/* qbench MODEL, and what it measures. Times are in seconds. */
#ifndef QRT_BENCH_MODEL_H
#define QRT_BENCH_MODEL_H

#include "qbench/command.h"

#include <stdio.h>

typedef struct model_bench {
    const command *command;
    qrt_context *context;
    qrt_model *model;
    const qrt_graph *graph;
    double load_seconds;
    input_plan plan;
} model_bench;

/* What some clients got, each with a thread and a session of its own. */
typedef struct model_load {
    int clients, threads; /* The threads of each. */
    int64_t calls;
    double p50, p99, calls_per_second;
} model_load;

typedef enum agreement { SAME_BITS, INEXACT, WRONG } agreement;

typedef struct model_result {
    const char *device;  /* As asked for. */
    agreement agreement; /* With "cpu". A wrong result is not timed. */
    double first_call;
    model_load load;
    qrt_node_run *nodes; /* By value, with median times. Sources have no device. */
} model_result;

/* Returns the exit status. */
int bench_model(const command *c, qrt_context *context, FILE *out);

qrt_session *open_session(const model_bench *b, const char *device);

/* Gives the time of one call. Its outputs are dropped unless `kept` has room for them. */
double call_model(const model_bench *b, qrt_session *session, qrt_tensor *const *inputs,
                  qrt_tensor **kept);

model_load measure_clients(const model_bench *b, const char *device);

void print_model_text(FILE *out, const model_bench *b, const model_result *results, size_t count);
void print_model_json(FILE *out, const model_bench *b, const model_result *results, size_t count);

#endif
