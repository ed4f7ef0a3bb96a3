/* qbench's command line. */
#ifndef QRT_BENCH_COMMAND_H
#define QRT_BENCH_COMMAND_H

#include "qbench/shapes.h"

typedef struct command {
    const char *op; /* NULL means all. */
    const char *device, *isa;
    int threads;
    int64_t seed;
    int64_t repeats; /* 0 means as many as fit in `seconds`. */
    double seconds;
    bool resident, json, no_limits, help;
    shape_choices shape;
} command;

extern const char usage[];

command parse_command(int argc, char **argv);

#endif
