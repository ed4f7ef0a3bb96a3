/* Conversions between dtypes. */
#ifndef QRT_OPS_CAST_H
#define QRT_OPS_CAST_H

#include "ops/op.h"

extern const qrt_op_class qrt_cast_class;

#endif
