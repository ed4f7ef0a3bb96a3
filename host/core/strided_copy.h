/* Copies between any two layouts of one shape. */
#ifndef QRT_CORE_STRIDED_COPY_H
#define QRT_CORE_STRIDED_COPY_H

#include "core/form.h"

/* In host memory, at any alignment. The two must not overlap. */
void qrt_strided_copy(const qrt_tensor_info *from, const qrt_tensor_info *to);

#endif
