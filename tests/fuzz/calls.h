/* Makes an op and its inputs from a fuzzer's choices. */
#ifndef QRT_FUZZ_CALLS_H
#define QRT_FUZZ_CALLS_H

#include "choices.h"

#define CALL_INPUTS 8

typedef struct call {
    choices choices;
    qrt_stream *stream;
    const char *name; /* With the dtype, a row of the registry. */
    qrt_dtype dtype;
    qrt_op *op;
    qrt_tensor *inputs[CALL_INPUTS];
    size_t input_count;
    qrt_tensor *output; /* Set in place of `op` by a call that is no op. */
} call;

/* By the name. One that it does not know counts as elementwise. */
qrt_status make_call(call *k);

/* These are in table_calls.c. */
qrt_status take_table(choices *c, qrt_stream *stream, qrt_dtype dtype, qrt_table **out);
qrt_status make_lookup(call *k);
qrt_status make_packing(call *k);

#endif
