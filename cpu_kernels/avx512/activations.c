/* The activations at 512 bits. Other functions are bound by memory, or rare. */
#define SIMD_AVX512
#include "cpu_kernels/vector/elementwise/activations.h"
#include "cpu_kernels/avx512/kernels.h"

/* The two stages of neighbouring vectors overlap, since each is a long chain of latencies. */
INLINE void activate_row(int kind, const float *x, float *y, size_t count)
{
    activation begun = begin_activation(kind, simd_load_first(x, count));
    size_t i = 0;
    for (; i + 2 * WIDE_LANES <= count; i += WIDE_LANES) {
        const wide done = finish_activation(kind, begun);
        begun = begin_activation(kind, wide_load(x + i + WIDE_LANES));
        wide_store(y + i, done);
    }
    for (; i < count; i += WIDE_LANES) {
        const wide done = finish_activation(kind, begun);
        const size_t lanes = min_size(count - i, WIDE_LANES);
        if (i + lanes < count)
            begun = begin_activation(kind, simd_load_first(x + i + lanes, count - i - lanes));
        simd_store_first(y + i, (simd_int)done, lanes * sizeof(float));
    }
}

INLINE void activate(int kind, const qrt_planes *p)
{
    for (ptrdiff_t row = 0; row < (ptrdiff_t)p->rows; row++)
        activate_row(kind, (const float *)p->a.data + row * p->a.row,
                     (float *)p->y.data + row * p->y.row, p->columns);
}

void qrt_map_avx512(const qrt_map_args *args, const qrt_planes *planes)
{
    const int kind = (int)args->function;
    if (!is_activation(kind) || args->type != QRT_F32 || args->relu || planes->a.column != 1 ||
        planes->y.column != 1 || planes->columns < WIDE_LANES)
        qrt_map_vector(args, planes);
    else if (kind == QRT_FN_GELU)
        activate(QRT_FN_GELU, planes);
    else if (kind == QRT_FN_GELU_TANH)
        activate(QRT_FN_GELU_TANH, planes);
    else if (kind == QRT_FN_SILU)
        activate(QRT_FN_SILU, planes);
    else if (kind == QRT_FN_TANH)
        activate(QRT_FN_TANH, planes);
    else
        activate(QRT_FN_SIGMOID, planes);
}
