/* Checks shared by the ops whose operands are floats, or codes with one scale. */
#ifndef QRT_OPS_OPERANDS_H
#define QRT_OPS_OPERANDS_H

#include "ops/op.h"

#define QRT_BYTE_CODES (QRT_SET(QRT_UINT8) | QRT_SET(QRT_INT8))
#define QRT_COMPUTED_DTYPES (QRT_SET(QRT_FLOAT32) | QRT_BYTE_CODES)
#define QRT_FLOAT32_ONLY QRT_SET(QRT_FLOAT32)
#define QRT_NUMBER_DTYPES (QRT_SET(QRT_FLOAT32) | QRT_INDEX_DTYPES)
#define QRT_ANY_NUMBER_DTYPES (QRT_NUMBER_DTYPES | QRT_SET(QRT_FLOAT64))
#define QRT_MOVED_DTYPES (QRT_ANY_NUMBER_DTYPES | QRT_BYTE_CODES | QRT_SET(QRT_BOOL))

static inline qrt_qparams qrt_qparams_or_none(const qrt_qparams *qparams)
{
    return qparams ? *qparams : (qrt_qparams){0};
}

/* Checks and copies the qparams of the operand `what`; NULL means none. Only 8-bit codes may have
 * them, and they must if `needed`. */
qrt_status qrt_take_qparams(const char *what, qrt_dtype dtype, const qrt_qparams *given,
                            bool needed, qrt_qparams *out);

/* As qrt_take_qparams(), for an output, which has qparams if `input` has. All zero selects
 * `fallback`, which may be NULL. */
qrt_status qrt_take_out_qparams(qrt_dtype dtype, const qrt_qparams *input, float scale,
                                int32_t zero_point, const qrt_qparams *fallback, qrt_qparams *out);

/* Checks a tensor's dtype, and its qparams if it has any, against those the op was made for. */
qrt_status qrt_check_operand(const char *what, const qrt_tensor_info *tensor, qrt_dtype dtype,
                             const qrt_qparams *qparams);

/* Fails unless a constant folded from the scales is finite. */
qrt_status qrt_check_folded(float factor);

/* Counts a negative axis from the last. */
qrt_status qrt_resolve_axis(int32_t axis, int rank, int *out);

#endif
