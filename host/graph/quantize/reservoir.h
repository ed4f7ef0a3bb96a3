/* A bounded, uniform sample of the rows that a layer reads during calibration. */
#ifndef QRT_GRAPH_QUANTIZE_RESERVOIR_H
#define QRT_GRAPH_QUANTIZE_RESERVOIR_H

#include "graph/quantize/matrix.h"

typedef struct qrt_row_tag {
    uint8_t level; /* The row stays until the sample is thinned past one in 2^level. */
    bool held_out;
} qrt_row_tag;

/* Starts zeroed, except for the first three fields. Rows with a NaN or an infinity are left out. */
typedef struct qrt_reservoir {
    int axis;
    size_t columns, most_rows;
    uint64_t seen, pending_seen;
    size_t count, pending_count; /* The running batch's rows follow the others. */
    float *rows;
    qrt_row_tag *tags;
} qrt_reservoir;

/* Adds rows of a float32 tensor as pending. */
qrt_status qrt_reservoir_observe(qrt_stream *stream, qrt_reservoir *reservoir, const qrt_tensor *x,
                                 bool held_out);

/* Keeps the pending rows, or drops them. */
void qrt_reservoir_settle(qrt_reservoir *reservoir, bool keep);

void qrt_reservoir_clear(qrt_reservoir *reservoir);

#endif
