/* qbench --calibrate: measures this machine, and saves a profile for each device. */
#ifndef QRT_BENCH_CALIBRATE_H
#define QRT_BENCH_CALIBRATE_H

#include "qbench/command.h"

#include <jansson.h>
#include <stdio.h>

void calibrate(const command *c, qrt_context *context, FILE *out);

/* Leaves each tunable of the OpenCL device at its fastest choice. Returns a list of what was
 * measured: {"name", "value", "choices": [{"value", "seconds"}]}. */
json_t *tune_kernels(const command *c, qrt_context *context, const char *device);

#endif
