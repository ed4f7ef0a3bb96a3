#ifndef QRT_OPS_BMM_H
#define QRT_OPS_BMM_H

#include "ops/op.h"

extern const qrt_op_class qrt_bmm_class;

#endif
