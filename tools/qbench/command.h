/* qbench's command line. */
#ifndef QRT_BENCH_COMMAND_H
#define QRT_BENCH_COMMAND_H

#include "model_inputs/inputs.h"
#include "qbench/shapes.h"

typedef struct command {
    const char *op; /* NULL means all. */
    const char *device, *isa;
    int threads;
    int64_t seed;
    int64_t repeats; /* 0 means as many as fit in `seconds`. */
    double seconds;
    bool resident, resident_output, json, no_limits, checks_on_cpu, help;
    bool calibrate, sweep;
    const char *svg, *trace_path;
    qrt_trace *trace; /* main() makes it if there is a path, and saves it. */
    shape_choices shape;
    const char *model; /* A path, in place of `op`. The rest goes with it. */
    input_options inputs;
    int clients; /* 0 means 1. */
} command;

extern const char usage[];

command parse_command(int argc, char **argv);

/* Whether the op is the one named, or with none named, takes every shape option given. */
bool is_chosen(const command *c, const case_generator *generator);

/* Whether --calibrate and --sweep take the device: "cpu" always, and the others unless --device
 * names one. */
bool is_compared(const command *c, const char *device);

/* What the --resident options move, for the start of a sentence. */
const char *resident_operands(const command *c);

#endif
