/* The oracle of take_along_axis. */
#include "cpu_kernels/take_along_axis.h"

#include <string.h>

void qrt_take_along_axis_scalar(const void *take_args, size_t begin, size_t end)
{
    const qrt_take_args *a = take_args;
    for (size_t at = begin; at < end; at++) {
        const int64_t index =
            a->wide_indices ? ((const int64_t *)a->indices)[at] : ((const int32_t *)a->indices)[at];
        if (index < 0 || index >= (int64_t)a->length) {
            *a->met_bad_index = true;
            return;
        }
        const size_t outer = at / a->inner / a->count;
        const size_t from = (outer * a->length + (size_t)index) * a->inner + at % a->inner;
        memcpy((char *)a->y + at * a->element_bytes, (const char *)a->x + from * a->element_bytes,
               a->element_bytes);
    }
}
