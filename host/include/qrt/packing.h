/* The two ops behind qrt_table_quantize(). */
#ifndef QRT_PACKING_H
#define QRT_PACKING_H

#include <qrt/op.h>
#include <qrt/table.h>

QRT_BEGIN_DECLS

/* "row_range": float32 [rows, dim] to float32 [rows, 2], each row's least and greatest value.
 * A row that holds NaN gives NaN twice, and zeros come out positive. */
QRT_API qrt_status qrt_row_range_create(qrt_op **out);

/* "pack_rows": float32 [rows, dim] to uint8 [rows, row_bytes] in QRT_LAYOUT_NATIVE. Its registry
 * dtype is that of the codes. It checks nothing: scales and biases saturate, and NaN counts as the
 * lowest weight. The default scale dtype is that of QRT_LAYOUT_TORCH. */
QRT_API qrt_status qrt_pack_rows_create(const qrt_table_params *params, qrt_op **out);

QRT_END_DECLS

#endif
