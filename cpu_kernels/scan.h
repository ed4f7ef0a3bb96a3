/* The kernels that score a run of table rows against queries. See docs/search.md. */
#ifndef QRT_CPU_KERNELS_SCAN_H
#define QRT_CPU_KERNELS_SCAN_H

#include "cpu_kernels/kernels.h"

/* A kernel may read rows up to a multiple of this count, and QRT_SCAN_SLACK bytes past those. */
#define QRT_SCAN_ROWS ((size_t)64)
#define QRT_SCAN_SLACK ((size_t)64)

/* Queries are coded, and scored, in tiles of this many. */
#define QRT_SCAN_QUERIES ((size_t)4)

/* Takes a row that may be among a query's best. Once it holds as many as it wants, it returns true
 * and gives the worst of their scores: a later row need not be offered unless it beats that. */
typedef bool (*qrt_scan_offer)(void *taker, size_t query, size_t row, float score, float *worst);

typedef struct qrt_scan_args {
    qrt_elem type;
    bool half_params;
    size_t dim, code_bytes, stride;
    const float *queries; /* [query_count][dim] */
    size_t query_count;
    void *memory; /* qrt_scan_bytes(), aligned to 64. It is kept from `start` to the last run. */

    const uint8_t *rows;
    size_t row_count;
    uintptr_t next_rows; /* Where the next run probably lies, for prefetching. */

    /* A product stores every score, plus its row's bias if there are any. */
    float *scores;
    size_t scores_stride;
    const float *bias;

    /* A search has no `scores`, and offers each query's rows in order. */
    qrt_scan_offer offer;
    void *taker;
} qrt_scan_args;

typedef struct qrt_scan_kernel {
    void (*start)(const qrt_scan_args *args); /* For new queries. It reads no row. May be NULL. */
    void (*run)(const qrt_scan_args *args);
} qrt_scan_kernel;

/* The bytes of one query's floats or digits, padded so that kernels load whole vectors. */
static inline size_t qrt_scan_plane_bytes(const qrt_scan_args *args)
{
    const size_t bits = qrt_elem_bits(args->type), padded = (args->code_bytes + 63) / 64 * 64;
    return padded * (bits > 8 ? 32 / bits : 8 / bits);
}

/* A coded query is one cache line of numbers, then its floats or three planes of digits. */
static inline size_t qrt_scan_query_bytes(const qrt_scan_args *args)
{
    return 64 + (qrt_elem_bits(args->type) > 8 ? 1 : 3) * qrt_scan_plane_bytes(args);
}

/* Room for the coded queries, and for a block of rows that is transposed. */
static inline size_t qrt_scan_bytes(const qrt_scan_args *args)
{
    return (args->query_count + QRT_SCAN_QUERIES) * qrt_scan_query_bytes(args) +
           QRT_SCAN_ROWS * qrt_scan_plane_bytes(args);
}

void qrt_scan_scalar(const qrt_scan_args *args);

#endif
