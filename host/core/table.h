/* A table's storage, and how the rest of the library builds one. */
#ifndef QRT_CORE_TABLE_H
#define QRT_CORE_TABLE_H

#include "core/device_cache.h"

#include <qrt/table.h>

/* Kernels may read this far past the last row. */
#define QRT_ROW_SLACK 64

/* Immutable host rows, shared by tables and mirrored on devices. A mapping has 4-byte rows. */
typedef struct qrt_rows {
    qrt_refs refs;
    uint8_t *data;
    int64_t count;
    size_t row_bytes;
    size_t code_bytes;  /* A row's start, */
    size_t param_bytes; /* then its scale and bias. */
    qrt_device_cache mirrors;
} qrt_rows;

struct qrt_table {
    qrt_refs refs;
    qrt_table_info info;
    qrt_rows *rows;
    qrt_rows *mapping;
    /* The range of magnitudes among the nonzero scales and biases. It tells fast kernels whether
     * they may work at another power of two. */
    float least_param, greatest_param;
    _Atomic uint64_t skipped;
};

/* float32 at 8 bits, float16 below, and QRT_DTYPE_DEFAULT for float tables. */
qrt_dtype qrt_default_scale_dtype(qrt_dtype dtype);

/* Checks that the dtypes make a table, and replaces QRT_DTYPE_DEFAULT in either. */
qrt_status qrt_settle_table_dtypes(qrt_dtype *dtype, qrt_dtype *scale_dtype);

size_t qrt_code_bytes(qrt_dtype dtype, int64_t dim);
size_t qrt_row_bytes(qrt_dtype dtype, qrt_dtype scale_dtype, int64_t dim);

/* Checks the arguments and allocates. The caller fills `(*out)->rows->data`, then seals. */
qrt_status qrt_table_alloc(int64_t rows, int64_t dim, qrt_dtype dtype, qrt_dtype scale_dtype,
                           qrt_table **out);

/* Refuses scales, biases or float values that are not finite. On failure it releases the table
 * and sets `*table` to NULL. */
qrt_status qrt_table_seal(qrt_table **table);

#endif
