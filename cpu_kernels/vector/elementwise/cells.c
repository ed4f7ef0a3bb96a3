/* The cells of recurrent layers. Each activation is a short loop over a run of units, since one
 * loop of them all is too long a chain for the processor to overlap. */
#include "cpu_kernels/recurrent.h"
#include "cpu_kernels/vector/elementwise/float_math.h"

#define RUN_VECTORS 16

/* Some units of one sample. The pointers are to their first gate. */
typedef struct run {
    const float *x, *sums, *reset_sums;
    float *y, *h, *c;
    size_t units, hidden;
} run;

INLINE __m256 sigmoid(__m256 x)
{
    return finish_activation(QRT_FN_SIGMOID, begin_activation(QRT_FN_SIGMOID, x));
}

INLINE __m256 squash(__m256 x)
{
    return finish_activation(QRT_FN_TANH, begin_activation(QRT_FN_TANH, x));
}

/* `is_whole` says that the run ends with a whole vector, and is constant in each caller. */
INLINE __m256 load(const float *from, size_t v, const run *r, bool is_whole)
{
    return is_whole ? _mm256_loadu_ps(from + 8 * v)
                    : _mm256_maskload_ps(from + 8 * v, first_lanes((int)(r->units - 8 * v)));
}

INLINE void store(float *to, size_t v, __m256 value, const run *r, bool is_whole)
{
    store_floats(to + 8 * v, value, QRT_F32, is_whole ? 8 : min_size(r->units - 8 * v, 8));
}

INLINE __m256 gate(const run *r, const float *sums, size_t index, size_t v, bool is_whole)
{
    const size_t at = index * r->hidden;
    return plus(load(r->x + at, v, r, is_whole), load(sums + at, v, r, is_whole));
}

INLINE void lstm(const run *r, bool is_whole, __m256 *out)
{
    const size_t vectors = ceil_div(r->units, 8);
    __m256 c[RUN_VECTORS];
    for (size_t v = 0; v < vectors; v++)
        c[v] = squash(gate(r, r->sums, 2, v, is_whole));
    for (size_t v = 0; v < vectors; v++)
        c[v] = times(sigmoid(gate(r, r->sums, 0, v, is_whole)), c[v]);
    for (size_t v = 0; v < vectors; v++)
        c[v] = _mm256_fmadd_ps(sigmoid(gate(r, r->sums, 1, v, is_whole)),
                               load(r->c, v, r, is_whole), c[v]);
    for (size_t v = 0; v < vectors; v++)
        out[v] = sigmoid(gate(r, r->sums, 3, v, is_whole));
    for (size_t v = 0; v < vectors; v++) {
        store(r->c, v, c[v], r, is_whole);
        out[v] = times(out[v], squash(c[v]));
    }
}

INLINE void gru(const run *r, bool resets_first, bool is_whole, __m256 *out)
{
    const size_t vectors = ceil_div(r->units, 8), last = 2 * r->hidden;
    for (size_t v = 0; v < vectors; v++)
        out[v] = resets_first ? gate(r, r->reset_sums, 2, v, is_whole)
                              : _mm256_fmadd_ps(sigmoid(gate(r, r->sums, 0, v, is_whole)),
                                                load(r->sums + last, v, r, is_whole),
                                                load(r->x + last, v, r, is_whole));
    for (size_t v = 0; v < vectors; v++)
        out[v] = squash(out[v]);
    for (size_t v = 0; v < vectors; v++)
        out[v] = _mm256_fmadd_ps(sigmoid(gate(r, r->sums, 1, v, is_whole)),
                                 minus(load(r->h, v, r, is_whole), out[v]), out[v]);
}

INLINE void advance(qrt_cell_step cell, const run *r, bool is_whole)
{
    const size_t vectors = ceil_div(r->units, 8);
    __m256 out[RUN_VECTORS];
    if (cell == QRT_STEP_LSTM)
        lstm(r, is_whole, out);
    else if (cell == QRT_STEP_GRU || cell == QRT_STEP_GRU_RESET_FIRST)
        gru(r, cell == QRT_STEP_GRU_RESET_FIRST, is_whole, out);
    else
        for (size_t v = 0; v < vectors; v++) {
            const __m256 first = gate(r, r->sums, 0, v, is_whole);
            out[v] = cell == QRT_STEP_TANH   ? squash(first)
                     : cell == QRT_STEP_RELU ? rectify(first)
                                             : times(sigmoid(first), load(r->h, v, r, is_whole));
        }
    for (size_t v = 0; v < vectors; v++) {
        store(r->y, v, out[v], r, is_whole);
        if (cell != QRT_STEP_RESET)
            store(r->h, v, out[v], r, is_whole);
    }
}

void qrt_cell_vector(const void *cell_args, size_t begin, size_t end)
{
    const qrt_cell_args *a = cell_args;
    for (size_t sample = begin; sample < end; sample++) {
        if (qrt_cell_is_idle(a, sample)) {
            memset(a->y + sample * a->y_stride, 0, a->hidden * sizeof(float));
            continue;
        }
        for (size_t j = 0; j < a->hidden; j += 8 * RUN_VECTORS) {
            const size_t sums_at = sample * a->gates * a->hidden + j, at = sample * a->y_stride + j;
            const run r = {.x = a->x + sample * a->x_stride + j,
                           .sums = a->sums + sums_at,
                           .reset_sums = a->reset_sums + sums_at,
                           .y = a->y + at,
                           .h = a->h + at,
                           .c = a->c + at,
                           .units = min_size(a->hidden - j, 8 * RUN_VECTORS),
                           .hidden = a->hidden};
            if (r.units % 8)
                advance(a->cell, &r, false);
            else
                advance(a->cell, &r, true);
        }
    }
}
