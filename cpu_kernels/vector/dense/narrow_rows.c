/* Float linear and 1x1 layers with few outputs. Rows are transposed in registers as they are read.
 * A turn is one call of the microkernel: up to TURN_ROWS rows by TURN_OUTPUTS outputs. */
#include "cpu_kernels/vector/dense/narrow.h"

#define STEP ((size_t)4)
#define MAX_VECTORS ((size_t)2)
#define TURN_ROWS (MAX_VECTORS * PIXEL_LANES)
#define TURN_OUTPUTS ((size_t)4)
#define BLOCK_ROWS ((size_t)512)
/* More outputs than a turn takes read the rows twice. That does not pay for few rows, or for a
 * stride that puts them all in a few sets of L1. */
#define MIN_TWICE_READ_ROWS 64
#define CLASHING_STRIDE 512

bool qrt_dense_suits_narrow_rows(const qrt_dense_args *a)
{
    const bool read_twice = a->pixels >= MIN_TWICE_READ_ROWS && a->in_stride % CLASHING_STRIDE;
    const size_t most = read_twice ? 2 * TURN_OUTPUTS : TURN_OUTPUTS;
    return a->weight_type == QRT_F32 && a->groups == 1 && a->outputs <= most && is_pointwise(a);
}

static qrt_dense_plan plan(const qrt_dense_args *a, size_t threads)
{
    const size_t blocks = ceil_div(ceil_div(a->pixels, BLOCK_ROWS), threads) * threads;
    return (qrt_dense_plan){.row_parts = min_size(blocks, ceil_div(a->pixels, TURN_ROWS)),
                            .column_parts = 1,
                            .scratch_bytes = sums_room(BLOCK_ROWS, a->outputs) * sizeof(float)};
}

/* Strides are in floats. */
typedef struct turn {
    const float *x, *weights;
    size_t last_row; /* The lanes after it repeat it. */
    size_t in_stride, depth;
    float *sums;
    size_t sums_pitch;
} turn;

/* Adds the products of `count` inputs from input `k`. Sums are [vector][output]. */
INLINE void add_step(const turn *t, size_t k, size_t count, size_t vectors, size_t outputs,
                     __m256 *sums)
{
    const __m128i mask = _mm256_castsi256_si128(first_lanes((int)count));
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        __m256i rows[STEP], inputs[STEP];
        UNROLL
        for (size_t i = 0; i < STEP; i++) {
            const size_t row = v * PIXEL_LANES + i;
            const float *low = t->x + k + min_size(row, t->last_row) * t->in_stride;
            const float *high = t->x + k + min_size(row + STEP, t->last_row) * t->in_stride;
            rows[i] = count == STEP ? load_halves((const char *)low, (const char *)high)
                                    : _mm256_castps_si256(_mm256_set_m128(
                                          _mm_maskload_ps(high, mask), _mm_maskload_ps(low, mask)));
        }
        transpose_within_halves(rows, inputs);
        UNROLL
        for (size_t i = 0; i < STEP; i++) {
            UNROLL
            for (size_t o = 0; o < outputs; o++)
                if (i < count)
                    sums[v * outputs + o] =
                        _mm256_fmadd_ps(_mm256_castsi256_ps(inputs[i]),
                                        _mm256_broadcast_ss(t->weights + o * t->depth + k + i),
                                        sums[v * outputs + o]);
        }
    }
}

INLINE void take_turn(const turn *t, size_t vectors, size_t outputs)
{
    __m256 sums[MAX_VECTORS * TURN_OUTPUTS];
    UNROLL
    for (size_t i = 0; i < vectors * outputs; i++)
        sums[i] = _mm256_setzero_ps();
    /* The hardware prefetcher misses so many short streams. The address may lie past the input. */
    uintptr_t ahead = (uintptr_t)t->x + TURN_ROWS * t->in_stride * sizeof(float);
    size_t k = 0;
    for (; k + STEP <= t->depth; k += STEP, ahead += TURN_ROWS * STEP * sizeof(float)) {
        if (vectors == MAX_VECTORS) {
            PREFETCH_TO_L2(ahead, 0);
            PREFETCH_TO_L2(ahead, 64);
            PREFETCH_TO_L2(ahead, 128);
            PREFETCH_TO_L2(ahead, 192);
        }
        add_step(t, k, STEP, vectors, outputs, sums);
    }
    if (k < t->depth)
        add_step(t, k, t->depth % STEP, vectors, outputs, sums);
    UNROLL
    for (size_t i = 0; i < vectors * outputs; i++)
        _mm256_storeu_ps(t->sums + i % outputs * t->sums_pitch + i / outputs * PIXEL_LANES,
                         sums[i]);
}

INLINE void take_rows(turn t, size_t rows, size_t outputs)
{
    const float *const x = t.x;
    size_t row = 0;
    for (; row + TURN_ROWS <= rows; row += TURN_ROWS, t.sums += TURN_ROWS) {
        t.x = x + row * t.in_stride;
        t.last_row = TURN_ROWS - 1;
        take_turn(&t, MAX_VECTORS, outputs);
    }
    for (; row < rows; row += PIXEL_LANES, t.sums += PIXEL_LANES) {
        t.x = x + row * t.in_stride;
        t.last_row = rows - row - 1;
        take_turn(&t, 1, outputs);
    }
}

static void run(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part, void *scratch)
{
    const size_t turns = ceil_div(a->pixels, TURN_ROWS), pitch = plane_pitch(BLOCK_ROWS);
    const size_t first = part * turns / p->row_parts * TURN_ROWS;
    const size_t rows = min_size((part + 1) * turns / p->row_parts * TURN_ROWS, a->pixels) - first;
    for (size_t o = 0; o < a->outputs; o += TURN_OUTPUTS) {
        const turn t = {.x = (const float *)a->x + first * a->in_stride,
                        .weights = (const float *)a->weights + o * a->inputs,
                        .in_stride = a->in_stride,
                        .depth = a->inputs,
                        .sums = (float *)scratch + o * pitch,
                        .sums_pitch = pitch};
        if (a->outputs - o == 1)
            take_rows(t, rows, 1);
        else if (a->outputs - o == 2)
            take_rows(t, rows, 2);
        else if (a->outputs - o == 3)
            take_rows(t, rows, 3);
        else
            take_rows(t, rows, TURN_OUTPUTS);
    }
    finish_planes(a, scratch, pitch,
                  (qrt_sum_block){.first_pixel = first, .width = rows, .columns = a->outputs});
}

const qrt_dense_method qrt_dense_narrow_rows = {plain_weight_bytes, copy_plain_weights, plan, run};
