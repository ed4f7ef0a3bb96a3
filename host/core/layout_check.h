/* Notices packed rows that are in another layout than the caller names. Any bytes can be read as
 * codes, a scale and a bias, so that mistake would otherwise give a table of wrong values. */
#ifndef QRT_CORE_LAYOUT_CHECK_H
#define QRT_CORE_LAYOUT_CHECK_H

#include <qrt/table.h>

/* `rows` is row-major uint8 [rows, bytes] on the host, and the dtypes in `params` are settled. */
qrt_status qrt_check_layout(const qrt_tensor_info *rows, const qrt_packed_params *params);

#endif
