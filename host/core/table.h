/* A table's storage, and how the rest of the library builds one. */
#ifndef QRT_CORE_TABLE_H
#define QRT_CORE_TABLE_H

#include "core/device_cache.h"
#include "core/half.h"

#include <qrt/table.h>

/* A row of zeros follows the last row, for skipped indices. Kernels may read this far past it. */
#define QRT_ROW_SLACK 64

/* Memory from mmap(). */
typedef struct qrt_pages {
    void *start;
    size_t bytes;
} qrt_pages;

/* Immutable host rows, shared by tables and mirrored on devices. A mapping has 4-byte rows. */
typedef struct qrt_rows {
    qrt_refs refs;
    uint8_t *data;
    qrt_pages pages; /* Hold `data` if it is mapped from a file. */
    int64_t count;
    size_t row_bytes;
    size_t code_bytes;  /* A row's start, */
    size_t param_bytes; /* then its scale and bias. */
    /* The range of magnitudes among the nonzero scales and biases. It tells fast kernels whether
     * they may work at another power of two. */
    float min_param, max_param;
    qrt_device_cache mirrors;
} qrt_rows;

struct qrt_table {
    qrt_refs refs;
    qrt_table_info info;
    qrt_rows *rows;
    qrt_rows *mapping;
    _Atomic uint64_t skipped;
};

/* float32 at 8 bits, float16 below, and QRT_DTYPE_DEFAULT for float tables. */
qrt_dtype qrt_default_scale_dtype(qrt_dtype dtype);

/* Checks that the dtypes make a table, and replaces QRT_DTYPE_DEFAULT in either. */
qrt_status qrt_settle_table_dtypes(qrt_dtype *dtype, qrt_dtype *scale_dtype);

qrt_status qrt_check_table_size(int64_t rows, int64_t dim);

size_t qrt_code_bytes(qrt_dtype dtype, int64_t dim);
size_t qrt_row_bytes(qrt_dtype dtype, qrt_dtype scale_dtype, int64_t dim);

/* Reads a row's scale and bias from where they are stored. */
static inline void qrt_load_row_params(const uint8_t *at, qrt_dtype scale_dtype, float params[2])
{
    if (scale_dtype == QRT_FLOAT32) {
        memcpy(params, at, 2 * sizeof(float));
        return;
    }
    uint16_t halves[2];
    memcpy(halves, at, sizeof halves);
    params[0] = qrt_half_to_float(halves[0]);
    params[1] = qrt_half_to_float(halves[1]);
}

/* Checks the arguments and allocates. The caller fills `(*out)->rows->data`, then seals. */
qrt_status qrt_table_alloc(int64_t rows, int64_t dim, qrt_dtype dtype, qrt_dtype scale_dtype,
                           qrt_table **out);

/* The same for rows that lie at `data`, with their zeros after them. Takes over the pages, also on
 * failure. */
qrt_status qrt_table_over_pages(const qrt_table_info *form, qrt_pages pages, uint8_t *data,
                                qrt_table **out);

/* Takes in the magnitudes of some rows. It replaces the seal for rows known to be finite. */
void qrt_table_measure(qrt_table *table, int64_t first, int64_t count);

/* Refuses scales, biases or float values that are not finite. On failure it releases the table
 * and sets `*table` to NULL. */
qrt_status qrt_table_seal(qrt_table **table);

/* The same rows, indexed directly. */
qrt_status qrt_table_unmapped(const qrt_table *table, qrt_table **out);

#endif
