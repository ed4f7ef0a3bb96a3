/* What an op's operand rule allows. `result` is the form that `infer` gave. */
#ifndef QRT_OPS_LAYOUTS_H
#define QRT_OPS_LAYOUTS_H

#include "ops/op.h"

/* The alignment, in bytes, that an operand's first element needs. */
static inline size_t qrt_op_alignment(const qrt_op *op, const qrt_device *device, qrt_dtype dtype)
{
    const size_t vector = op->type->operands == QRT_ELEMENTWISE ? device->alignment : 1;
    return QRT_MAX(qrt_dtype_bytes(dtype), vector);
}

/* Whether the kernels take input `index` with these strides. */
bool qrt_op_reads(const qrt_op *op, size_t index, const qrt_form *input, const qrt_form *result);

bool qrt_op_writes(const qrt_op *op, const qrt_form *output, const qrt_form *result);

/* The layout that the kernels get when an input has to be copied. */
qrt_status qrt_op_staged_form(const qrt_op *op, const qrt_form *input, const qrt_form *result,
                              qrt_form *form);

#endif
