#include "cpu_kernels/avx2/vectors.h"

INLINE void cast(const qrt_cast_args *a, qrt_elem from, qrt_elem to, size_t i, size_t end)
{
    const size_t in_size = qrt_elem_bits(from) / 8, out_size = qrt_elem_bits(to) / 8;
    const char *x = a->x;
    char *y = a->y;
    for (; i + 8 <= end; i += 8)
        store_floats(y + i * out_size, load_floats(x + i * in_size, from), to, 8);
    double padded[8] = {0};
    memcpy(padded, x + i * in_size, (end - i) * in_size);
    store_floats(y + i * out_size, load_floats(padded, from), to, end - i);
}

void qrt_cast_avx2(const void *cast_args, size_t begin, size_t end)
{
    const qrt_cast_args *a = cast_args;
    if (a->to == QRT_F16)
        cast(a, QRT_F32, QRT_F16, begin, end);
    else if (a->to == QRT_BF16)
        cast(a, QRT_F32, QRT_BF16, begin, end);
    else if (a->from == QRT_F16)
        cast(a, QRT_F16, QRT_F32, begin, end);
    else if (a->from == QRT_BF16)
        cast(a, QRT_BF16, QRT_F32, begin, end);
    else if (a->from == QRT_F64)
        cast(a, QRT_F64, QRT_F32, begin, end);
    else
        cast(a, QRT_F32, QRT_F32, begin, end);
}
