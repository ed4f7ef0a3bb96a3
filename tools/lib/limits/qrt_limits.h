/* What the memory system allows: loops that move an op's bytes and compute nothing.
 *
 * Each measuring call runs once and returns its seconds, or a negative number if it cannot run.
 * Starting threads or kernels is left out, so the time is a bound on any op that moves the same
 * bytes. A handle is used by one thread at a time. */
#ifndef QRT_LIMITS_H
#define QRT_LIMITS_H

#include <stddef.h>

#define QRT_LIMITS_API __attribute__((visibility("default")))

typedef struct qrt_limits qrt_limits;

/* Both return NULL on failure. `cl_queue` comes from qrt_opencl_handles(). */
QRT_LIMITS_API qrt_limits *qrt_limits_on_host(int threads);
QRT_LIMITS_API qrt_limits *qrt_limits_on_opencl(void *cl_queue);
QRT_LIMITS_API void qrt_limits_release(qrt_limits *limits);

/* Reads `bytes` and writes as many, in the handle's own memory. */
QRT_LIMITS_API double qrt_limits_copy(qrt_limits *limits, size_t bytes);

/* Brings in every cache line of `bytes`. */
QRT_LIMITS_API double qrt_limits_read(qrt_limits *limits, size_t bytes);

typedef enum qrt_limits_products {
    QRT_LIMITS_FLOAT, /* Fused multiply-adds. */
    QRT_LIMITS_INT8   /* AVX-512's vpdpbusd, or else vpmaddwd and the addition that each needs. */
} qrt_limits_products;

/* Computes as many products in vector registers, without touching memory. On the host only. */
QRT_LIMITS_API double qrt_limits_multiply(qrt_limits *limits, size_t products,
                                          qrt_limits_products kind);

/* One table and the rows to touch in it, all in host memory. An OpenCL handle touches the same
 * places in device memory of the same size. Indices are not checked. */
typedef struct qrt_limits_lookup {
    const void *rows;
    size_t row_count;
    size_t row_bytes;
    const void *indices;
    size_t index_count;
    size_t index_bytes; /* 4 or 8. */
} qrt_limits_lookup;

/* Brings in every cache line of every indexed row. The best way to keep rows in flight depends on
 * the machine and the table: time each `variant` in [0, qrt_limits_touch_variants()), with fresh
 * indices for every call, and take the fastest. */
QRT_LIMITS_API double qrt_limits_touch(qrt_limits *limits, const qrt_limits_lookup *lookups,
                                       size_t lookup_count, int variant);
QRT_LIMITS_API int qrt_limits_touch_variants(const qrt_limits *limits);

#endif
