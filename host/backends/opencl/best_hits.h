/* Launches the kernels of best_hits.cl. */
#ifndef QRT_BACKENDS_OPENCL_BEST_HITS_H
#define QRT_BACKENDS_OPENCL_BEST_HITS_H

#include "backends/opencl/opencl.h"

/* For each query, the greatest `kept` of `count` hits, in order. Offsets count bytes. */
typedef struct qrt_cl_selection {
    size_t queries, count, kept;
    cl_mem scratch, to;
    size_t from_at, working_at; /* In scratch. */
    size_t to_at;
} qrt_cl_selection;

/* The working memory that each query needs, in hits. */
size_t qrt_cl_selection_room(const qrt_queue *queue, size_t count, size_t kept);

qrt_status qrt_cl_select_hits(qrt_queue *queue, const qrt_cl_selection *s);

#endif
