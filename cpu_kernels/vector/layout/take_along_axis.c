/* Each element is a load of its own: gather instructions are no faster, and NEON has none. */
#include "cpu_kernels/take_along_axis.h"

#include "cpu_kernels/simd/compiler.h"

/* False if an index is out of range. `is_last` says that `inner` is 1. */
INLINE bool take(const qrt_take_args *a, size_t size, bool wide, bool is_last, size_t at,
                 size_t end)
{
    const size_t length = a->length, inner = is_last ? 1 : a->inner, plane = a->count * inner;
    const void *indices = a->indices;
    const char *x = (const char *)a->x + at / plane * length * inner * size;
    char *y = a->y;
    size_t column = at % inner;
    for (size_t stop = at - at % plane + plane; at < end; stop += plane, x += length * inner * size)
        for (const size_t last = min_size(stop, end); at < last; at++) {
            const size_t index =
                (size_t)(wide ? ((const int64_t *)indices)[at] : ((const int32_t *)indices)[at]);
            if (index >= length)
                return false;
            memcpy(y + at * size, x + (index * inner + column) * size, size);
            column = is_last || column + 1 == inner ? 0 : column + 1;
        }
    return true;
}

INLINE bool take_of_size(const qrt_take_args *a, size_t size, size_t begin, size_t end)
{
    if (a->inner == 1)
        return a->wide_indices ? take(a, size, true, true, begin, end)
                               : take(a, size, false, true, begin, end);
    return a->wide_indices ? take(a, size, true, false, begin, end)
                           : take(a, size, false, false, begin, end);
}

void qrt_take_along_axis_vector(const void *take_args, size_t begin, size_t end)
{
    const qrt_take_args *a = take_args;
    const bool is_good = a->element_bytes == 4   ? take_of_size(a, 4, begin, end)
                         : a->element_bytes == 8 ? take_of_size(a, 8, begin, end)
                                                 : take_of_size(a, 1, begin, end);
    if (!is_good)
        *a->met_bad_index = true;
}
