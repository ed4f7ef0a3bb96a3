/* "row_range" and "pack_rows". */
#ifndef QRT_OPS_PACKING_H
#define QRT_OPS_PACKING_H

#include "ops/op.h"

#include <qrt/packing.h>

extern const qrt_op_class qrt_row_range_class, qrt_pack_rows_class;

typedef struct qrt_pack_op {
    qrt_op base;
    qrt_dtype dtype, scale_dtype;
    qrt_rounding rounding;
} qrt_pack_op;

/* Reads the caller's params, checks them and fills in the defaults. */
qrt_status qrt_settle_table_params(const qrt_table_params *params, qrt_table_params *settled);

/* Checks that `weights` is [rows, dim], with a dim that a table can have. */
qrt_status qrt_check_weights(const qrt_form *weights, qrt_dtype_set dtypes);

#endif
