/* The cells of recurrent layers. Each activation is a short loop over a run of units, since one
 * loop of them all is too long a chain for the processor to overlap. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_CELLS_H
#define QRT_CPU_KERNELS_MICROKERNELS_CELLS_H

#include "cpu_kernels/functions.h"
#include "cpu_kernels/recurrent.h"
#include "cpu_kernels/simd/simd.h"

#define RUN_VECTORS 16

/* Some units of one sample. The pointers are to their first gate. */
typedef struct unit_run {
    const float *x, *sums, *reset_sums;
    float *y, *h, *c;
    size_t units, hidden;
} unit_run;

/* Gives r, where x = n * ln 2 + r, and sets `*two` to 2^n. docs/pointwise.md has the formulas. */
INLINE simd_float cell_exponent(simd_float x, simd_float *two)
{
    const simd_float rounder = simd_splat_float(0x1.8p23f + 127);
    const simd_float raised = simd_fma(x, simd_splat_float(QRT_LOG2_E), rounder),
                     n = raised - rounder;
    *two = (simd_float)((simd_int)raised << 23);
    return simd_fma(n, simd_splat_float(-QRT_LN2_LOW),
                    simd_fma(n, simd_splat_float(-QRT_LN2_HIGH), x));
}

INLINE simd_float cell_polynomial(simd_float x, const float *coefficients, size_t count)
{
    simd_float sum = simd_splat_float(coefficients[0]);
    UNROLL
    for (size_t i = 1; i < count; i++)
        sum = simd_fma(sum, x, simd_splat_float(coefficients[i]));
    return sum;
}

INLINE simd_float cell_sigmoid(simd_float x)
{
    static const float p[] = {QRT_EXP_P};
    const simd_float one = simd_splat_float(1), limit = simd_splat_float(QRT_EXP_LIMIT);
    simd_float two;
    const simd_float r = cell_exponent(simd_min_float(limit, simd_max_float(-limit, -x)), &two);
    return one / simd_fma(cell_polynomial(r, p, sizeof p / sizeof *p), two, one);
}

INLINE simd_float cell_tanh(simd_float x)
{
    static const float q[] = {QRT_EXPM1_Q};
    const simd_float doubled = (simd_float)((simd_int)(x + x) & 0x7FFFFFFF);
    simd_float two;
    const simd_float r =
        cell_exponent(simd_min_float(simd_splat_float(QRT_TANH_LIMIT), doubled), &two);
    const simd_float t =
        simd_fma(simd_fma(r * r, cell_polynomial(r, q, sizeof q / sizeof *q), r), two, two - 1);
    return (simd_float)((simd_int)(t / (t + 2)) | ((simd_int)x & 0x80000000));
}

/* `is_whole` says that the run ends with a whole vector, and is constant in each caller. */
INLINE simd_float load_units(const float *from, size_t v, const unit_run *r, bool is_whole)
{
    const size_t at = v * SIMD_LANES;
    return is_whole ? (simd_float)simd_load(from + at)
                    : simd_load_first(from + at, min_size(r->units - at, SIMD_LANES));
}

INLINE void store_units(float *to, size_t v, simd_float value, const unit_run *r, bool is_whole)
{
    const size_t at = v * SIMD_LANES;
    if (is_whole || r->units - at >= SIMD_LANES)
        simd_store(to + at, (simd_int)value);
    else
        simd_store_first(to + at, (simd_int)value, (r->units - at) * sizeof(float));
}

INLINE simd_float gate_of(const unit_run *r, const float *sums, size_t index, size_t v,
                          bool is_whole)
{
    const size_t at = index * r->hidden;
    return load_units(r->x + at, v, r, is_whole) + load_units(sums + at, v, r, is_whole);
}

INLINE void advance_lstm(const unit_run *r, bool is_whole, simd_float *out)
{
    const size_t vectors = ceil_div(r->units, SIMD_LANES);
    simd_float c[RUN_VECTORS];
    for (size_t v = 0; v < vectors; v++)
        c[v] = cell_tanh(gate_of(r, r->sums, 2, v, is_whole));
    for (size_t v = 0; v < vectors; v++)
        c[v] = cell_sigmoid(gate_of(r, r->sums, 0, v, is_whole)) * c[v];
    for (size_t v = 0; v < vectors; v++)
        c[v] = simd_fma(cell_sigmoid(gate_of(r, r->sums, 1, v, is_whole)),
                        load_units(r->c, v, r, is_whole), c[v]);
    for (size_t v = 0; v < vectors; v++)
        out[v] = cell_sigmoid(gate_of(r, r->sums, 3, v, is_whole));
    for (size_t v = 0; v < vectors; v++) {
        store_units(r->c, v, c[v], r, is_whole);
        out[v] = out[v] * cell_tanh(c[v]);
    }
}

INLINE void advance_gru(const unit_run *r, bool resets_first, bool is_whole, simd_float *out)
{
    const size_t vectors = ceil_div(r->units, SIMD_LANES), last = 2 * r->hidden;
    for (size_t v = 0; v < vectors; v++)
        out[v] = resets_first ? gate_of(r, r->reset_sums, 2, v, is_whole)
                              : simd_fma(cell_sigmoid(gate_of(r, r->sums, 0, v, is_whole)),
                                         load_units(r->sums + last, v, r, is_whole),
                                         load_units(r->x + last, v, r, is_whole));
    for (size_t v = 0; v < vectors; v++)
        out[v] = cell_tanh(out[v]);
    for (size_t v = 0; v < vectors; v++)
        out[v] = simd_fma(cell_sigmoid(gate_of(r, r->sums, 1, v, is_whole)),
                          load_units(r->h, v, r, is_whole) - out[v], out[v]);
}

INLINE void advance_units(qrt_cell_step cell, const unit_run *r, bool is_whole)
{
    const size_t vectors = ceil_div(r->units, SIMD_LANES);
    simd_float out[RUN_VECTORS];
    if (cell == QRT_STEP_LSTM)
        advance_lstm(r, is_whole, out);
    else if (cell == QRT_STEP_GRU || cell == QRT_STEP_GRU_RESET_FIRST)
        advance_gru(r, cell == QRT_STEP_GRU_RESET_FIRST, is_whole, out);
    else
        for (size_t v = 0; v < vectors; v++) {
            const simd_float first = gate_of(r, r->sums, 0, v, is_whole);
            out[v] = cell == QRT_STEP_TANH ? cell_tanh(first)
                     : cell == QRT_STEP_RELU
                         ? simd_max_float(simd_splat_float(0), first)
                         : cell_sigmoid(first) * load_units(r->h, v, r, is_whole);
        }
    for (size_t v = 0; v < vectors; v++) {
        store_units(r->y, v, out[v], r, is_whole);
        if (cell != QRT_STEP_RESET)
            store_units(r->h, v, out[v], r, is_whole);
    }
}

static void advance_cells(const void *cell_args, size_t begin, size_t end)
{
    const qrt_cell_args *a = cell_args;
    for (size_t sample = begin; sample < end; sample++) {
        if (qrt_cell_is_idle(a, sample)) {
            memset(a->y + sample * a->y_stride, 0, a->hidden * sizeof(float));
            continue;
        }
        for (size_t j = 0; j < a->hidden; j += SIMD_LANES * RUN_VECTORS) {
            const size_t sums_at = sample * a->gates * a->hidden + j, at = sample * a->y_stride + j;
            const unit_run r = {.x = a->x + sample * a->x_stride + j,
                                .sums = a->sums + sums_at,
                                .reset_sums = a->reset_sums + sums_at,
                                .y = a->y + at,
                                .h = a->h + at,
                                .c = a->c + at,
                                .units = min_size(a->hidden - j, SIMD_LANES * RUN_VECTORS),
                                .hidden = a->hidden};
            if (r.units % SIMD_LANES)
                advance_units(a->cell, &r, false);
            else
                advance_units(a->cell, &r, true);
        }
    }
}

#endif
