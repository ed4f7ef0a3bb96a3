/* How close a result is to the exact one, by a measure that a few large values cannot inflate. The
 * section "The measure" of docs/quantization.md defines it. */
#ifndef QRT_GRAPH_QUANTIZE_ACCURACY_H
#define QRT_GRAPH_QUANTIZE_ACCURACY_H

#include "graph/quantize/matrix.h"

/* Evenly spread rows and columns of one value in one batch. It starts zeroed. */
typedef struct qrt_excerpt {
    size_t rows, columns;
    size_t all_rows, samples; /* Of the whole value. Samples lie along its first axis. */
    float *exact, *got;       /* [rows][columns]. Free `exact`, which holds both. */
    bool has_got;             /* Otherwise it is left out. */
} qrt_excerpt;

/* Sizes the excerpt, for at most so many elements but at least one row, and fills `exact`. */
qrt_status qrt_excerpt_take(qrt_excerpt *excerpt, const qrt_matrix *exact, size_t most_columns,
                            size_t most_elements);

/* Fills `to`, which is the excerpt's `exact` or `got`, from a matrix of the same shape. */
void qrt_excerpt_read(const qrt_excerpt *excerpt, const qrt_matrix *matrix, float *to);

typedef struct qrt_accuracy {
    double snr_db; /* Infinite without any error, and NaN without any value. */
    /* The row with the most error for its size. */
    size_t worst_excerpt, worst_row;
    double worst_snr_db;
} qrt_accuracy;

/* Judges by row. With `as_output`, also by column and by the differences within a row. */
qrt_status qrt_judge(const qrt_excerpt *excerpts, size_t count, bool as_output, qrt_accuracy *out);

/* Values at or below the result are masks, such as -1e4 or -1e9: they lie far below zero, and a
 * wide gap separates them from all the others. */
float qrt_mask_level(const float *values, size_t count);

#endif
