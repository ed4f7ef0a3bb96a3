/* qbench --calibrate: measures this machine, and saves a profile for each device. */
#ifndef QRT_BENCH_CALIBRATE_H
#define QRT_BENCH_CALIBRATE_H

#include "qbench/command.h"

#include <jansson.h>
#include <stdio.h>

void calibrate(const command *options, qrt_context *context, FILE *out);

/* Measures the OpenCL device's launches and transfers into its profile. */
qrt_costs measure_overheads(const command *c, qrt_context *context, const char *device,
                            qrt_profile *profile);

/* Leaves each tunable of the OpenCL device at its fastest choice. Returns a list of what was
 * measured: {"name", "value", "choices": [{"value", "seconds"}]}. */
json_t *tune_kernels(const command *c, qrt_context *context, const char *device);

#endif
