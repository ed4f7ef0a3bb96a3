/* The cells of recurrent layers. Each activation is a short loop over a run of units, since one
 * loop of them all is too long a chain for the processor to overlap. */
#ifndef QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_CELLS_H
#define QRT_CPU_KERNELS_VECTOR_ELEMENTWISE_CELLS_H

#include "cpu_kernels/recurrent.h"
#include "cpu_kernels/vector/elementwise/activations.h"

#define RUN_VECTORS 16

/* Some units of one sample. The pointers are to their first gate. */
typedef struct unit_run {
    const float *x, *sums, *reset_sums;
    float *y, *h, *c;
    size_t units, hidden;
} unit_run;

INLINE wide cell_sigmoid(wide x)
{
    return finish_activation(QRT_FN_SIGMOID, begin_activation(QRT_FN_SIGMOID, x));
}

INLINE wide cell_tanh(wide x)
{
    return finish_activation(QRT_FN_TANH, begin_activation(QRT_FN_TANH, x));
}

/* `is_whole` says that the run ends with a whole vector, and is constant in each caller. */
INLINE wide load_units(const float *from, size_t v, const unit_run *r, bool is_whole)
{
    const size_t at = v * WIDE_LANES, count = min_size(r->units - at, WIDE_LANES);
    if (is_whole)
        return wide_load(from + at);
#ifdef SIMD_AVX512
    return simd_load_first(from + at, count);
#else
    return _mm256_maskload_ps(from + at, first_lanes((int)count));
#endif
}

INLINE void store_units(float *to, size_t v, wide value, const unit_run *r, bool is_whole)
{
    const size_t at = v * WIDE_LANES, count = r->units - at;
    if (is_whole || count >= WIDE_LANES) {
        wide_store(to + at, value);
        return;
    }
#ifdef SIMD_AVX512
    simd_store_first(to + at, (simd_int)value, count * sizeof(float));
#else
    store_floats(to + at, value, QRT_F32, count);
#endif
}

INLINE wide gate_of(const unit_run *r, const float *sums, size_t index, size_t v, bool is_whole)
{
    const size_t at = index * r->hidden;
    return WIDE(add_ps)(load_units(r->x + at, v, r, is_whole),
                        load_units(sums + at, v, r, is_whole));
}

INLINE void advance_lstm(const unit_run *r, bool is_whole, wide *out)
{
    const size_t vectors = ceil_div(r->units, WIDE_LANES);
    wide c[RUN_VECTORS];
    for (size_t v = 0; v < vectors; v++)
        c[v] = cell_tanh(gate_of(r, r->sums, 2, v, is_whole));
    for (size_t v = 0; v < vectors; v++)
        c[v] = WIDE(mul_ps)(cell_sigmoid(gate_of(r, r->sums, 0, v, is_whole)), c[v]);
    for (size_t v = 0; v < vectors; v++)
        c[v] = WIDE(fmadd_ps)(cell_sigmoid(gate_of(r, r->sums, 1, v, is_whole)),
                              load_units(r->c, v, r, is_whole), c[v]);
    for (size_t v = 0; v < vectors; v++)
        out[v] = cell_sigmoid(gate_of(r, r->sums, 3, v, is_whole));
    for (size_t v = 0; v < vectors; v++) {
        store_units(r->c, v, c[v], r, is_whole);
        out[v] = WIDE(mul_ps)(out[v], cell_tanh(c[v]));
    }
}

INLINE void advance_gru(const unit_run *r, bool resets_first, bool is_whole, wide *out)
{
    const size_t vectors = ceil_div(r->units, WIDE_LANES), last = 2 * r->hidden;
    for (size_t v = 0; v < vectors; v++)
        out[v] = resets_first ? gate_of(r, r->reset_sums, 2, v, is_whole)
                              : WIDE(fmadd_ps)(cell_sigmoid(gate_of(r, r->sums, 0, v, is_whole)),
                                               load_units(r->sums + last, v, r, is_whole),
                                               load_units(r->x + last, v, r, is_whole));
    for (size_t v = 0; v < vectors; v++)
        out[v] = cell_tanh(out[v]);
    for (size_t v = 0; v < vectors; v++)
        out[v] = WIDE(fmadd_ps)(cell_sigmoid(gate_of(r, r->sums, 1, v, is_whole)),
                                WIDE(sub_ps)(load_units(r->h, v, r, is_whole), out[v]), out[v]);
}

INLINE void advance_units(qrt_cell_step cell, const unit_run *r, bool is_whole)
{
    const size_t vectors = ceil_div(r->units, WIDE_LANES);
    wide out[RUN_VECTORS];
    if (cell == QRT_STEP_LSTM)
        advance_lstm(r, is_whole, out);
    else if (cell == QRT_STEP_GRU || cell == QRT_STEP_GRU_RESET_FIRST)
        advance_gru(r, cell == QRT_STEP_GRU_RESET_FIRST, is_whole, out);
    else
        for (size_t v = 0; v < vectors; v++) {
            const wide first = gate_of(r, r->sums, 0, v, is_whole);
            out[v] = cell == QRT_STEP_TANH ? cell_tanh(first)
                     : cell == QRT_STEP_RELU
                         ? WIDE(max_ps)(splat(0), first)
                         : WIDE(mul_ps)(cell_sigmoid(first), load_units(r->h, v, r, is_whole));
        }
    for (size_t v = 0; v < vectors; v++) {
        store_units(r->y, v, out[v], r, is_whole);
        if (cell != QRT_STEP_RESET)
            store_units(r->h, v, out[v], r, is_whole);
    }
}

INLINE void advance_cells(const void *cell_args, size_t begin, size_t end)
{
    const qrt_cell_args *a = cell_args;
    for (size_t sample = begin; sample < end; sample++) {
        if (qrt_cell_is_idle(a, sample)) {
            memset(a->y + sample * a->y_stride, 0, a->hidden * sizeof(float));
            continue;
        }
        for (size_t j = 0; j < a->hidden; j += WIDE_LANES * RUN_VECTORS) {
            const size_t sums_at = sample * a->gates * a->hidden + j, at = sample * a->y_stride + j;
            const unit_run r = {.x = a->x + sample * a->x_stride + j,
                                .sums = a->sums + sums_at,
                                .reset_sums = a->reset_sums + sums_at,
                                .y = a->y + at,
                                .h = a->h + at,
                                .c = a->c + at,
                                .units = min_size(a->hidden - j, WIDE_LANES * RUN_VECTORS),
                                .hidden = a->hidden};
            if (r.units % WIDE_LANES)
                advance_units(a->cell, &r, false);
            else
                advance_units(a->cell, &r, true);
        }
    }
}

#endif
