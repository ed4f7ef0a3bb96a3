/* A case bound to one device, ready to be timed. */
#ifndef QRT_BENCH_CALL_H
#define QRT_BENCH_CALL_H

#include "qbench/bench.h"

typedef struct call {
    benchmark *b;
    qrt_stream *stream;
    qrt_tensor *inputs[CASE_MAX_INPUTS];
    qrt_tensor *output;
} call;

bool is_opencl(const char *device);

/* Where --resident puts the tensors; under "auto" that is the first GPU, or any OpenCL device. */
const char *resident_device(qrt_context *context, const char *device);

/* The case's right answer, from the benchmark's checker. */
qrt_tensor *expected_output(const benchmark *b);

/* Puts the operands in the memory of that device, or if it is NULL leaves them on the host. Under
 * --resident-output the inputs stay there anyway. */
qrt_status call_bind(call *k, const qrt_tensor *expected, const char *memory);

qrt_status call_run(call *k);

/* After a run. */
bool call_is_correct(const call *k, const qrt_tensor *expected, verdict *why);

/* Draws new indices, if the op has any, and then times one run. */
double call_time(call *k);

/* Its two halves. */
void call_renew_inputs(call *k);
double call_time_same_inputs(call *k);

void call_release(call *k);

#endif
