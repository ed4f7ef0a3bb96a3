/* Comparing a device's result with the oracle's. */
#ifndef QRT_CASES_COMPARE_H
#define QRT_CASES_COMPARE_H

#include "cases/case.h"

/* The first difference found. */
typedef struct verdict {
    char text[768];
} verdict;

/* Writes the verdict and returns false. */
__attribute__((format(printf, 2, 3))) bool differs(verdict *why, const char *format, ...);

/* The elements, row-major, in memory that the caller frees. */
void *read_elements(qrt_stream *stream, const qrt_tensor *tensor);

/* Row-major elements must have the same bits, except that any NaN equals any other. */
bool same_elements(const qrt_tensor_info *info, const void *got, const void *want, verdict *why);

/* Adds row-major elements to a digest, where again any NaN equals any other. */
void mix_elements(case_rng *digest, const qrt_tensor_info *info, const void *elements);

/* The same dtype, shape and qparams. */
bool same_description(const qrt_tensor_info *got, const qrt_tensor_info *want, verdict *why);

/* Both of the above. */
bool same_tensor(qrt_stream *stream, const qrt_tensor *got, const qrt_tensor *want, verdict *why);

/* How far each result of an inexact row may lie from the oracle's, row-major, in memory that the
 * caller frees. NULL if the row that the stream last ran is exact. `device` computes them. */
float *error_bounds(qrt_context *context, const char *device, const op_case *c,
                    const qrt_stream *ran);

/* Replaces each element of `got` that is within its bound by the oracle's. `bounds` may be NULL. */
void accept_within(const float *bounds, const qrt_tensor_info *info, void *got, const void *want);

/* same_tensor() after accept_within(). */
bool close_tensor(qrt_stream *stream, const qrt_tensor *got, const qrt_tensor *want,
                  const float *bounds, verdict *why);

#endif
