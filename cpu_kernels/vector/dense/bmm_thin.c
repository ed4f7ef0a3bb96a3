/* Products of bmm with one row, few columns or little depth, for which packing would not pay. */
#include "cpu_kernels/vector/dense/bmm_parts.h"

#define STREAMED_COLUMNS 2048
#define MAX_STREAMED_DEPTH 4
#define FEW_COLUMNS 4

/* GEMV: one row by a panel of a transposed b, which is used once and so is not packed. */
static void multiply_row(const qrt_bmm_args *args, size_t first_column)
{
    const float *columns[8];
    UNROLL
    for (size_t i = 0; i < 8; i++)
        columns[i] = address(&args->b, first_column + i, 0);
    const float *a = args->a.data;
    const ptrdiff_t half = 8 * args->b.outer, depth = (ptrdiff_t)args->depth;
    const uintptr_t panel_bytes = 2 * (uintptr_t)half * sizeof(float);
    __m256 sums[2] = {_mm256_setzero_ps(), _mm256_setzero_ps()};
    ptrdiff_t k = 0;
    for (; k + 4 <= depth; k += 4) {
        UNROLL
        for (int v = 0; v < 2; v++) {
            __m256 b[4];
            load_transposed(columns, k + v * half, b);
            UNROLL
            for (int i = 0; i < 4; i++)
                sums[v] = _mm256_fmadd_ps(_mm256_set1_ps(a[k + i]), b[i], sums[v]);
            if (k % LINE_FLOATS)
                continue;
            UNROLL
            for (int i = 0; i < 8; i++)
                prefetch((uintptr_t)(columns[i] + k + v * half) + panel_bytes);
        }
    }
    for (; k < depth; k++) {
        UNROLL
        for (int v = 0; v < 2; v++)
            sums[v] =
                _mm256_fmadd_ps(_mm256_set1_ps(a[k]), load_across(columns, k + v * half), sums[v]);
    }
    _mm256_storeu_ps(args->y + first_column, sums[0]);
    _mm256_storeu_ps(args->y + first_column + 8, sums[1]);
}

/* Up to 16 rows by a few columns, which would leave most of a vector empty. The rows fill the lanes
 * instead. Spare lanes repeat the last row. */
INLINE void multiply_band(const qrt_bmm_args *args, size_t first, size_t vectors, size_t columns)
{
    const float *rows[2][8];
    __m256 sums[2][FEW_COLUMNS] = {0};
    UNROLL
    for (size_t i = 0; i < 8 * vectors; i++)
        rows[i / 8][i % 8] = address(&args->a, min_size(first + i, args->rows - 1), 0);
    const qrt_bmm_operand b = args->b;
    uintptr_t ahead = (uintptr_t)rows[0][0] + 16 * (uintptr_t)args->a.outer * sizeof(float);
    size_t k = 0;
    for (; k + 4 <= args->depth; k += 4) {
        UNROLL
        for (size_t v = 0; v < vectors; v++, ahead += 2 * LINE_BYTES) {
            __m256 steps[4];
            prefetch(ahead);
            prefetch(ahead + LINE_BYTES);
            load_transposed(rows[v], (ptrdiff_t)k, steps);
            UNROLL
            for (size_t i = 0; i < 4 * columns; i++)
                sums[v][i % columns] = _mm256_fmadd_ps(
                    steps[i / columns], _mm256_set1_ps(*address(&b, i % columns, k + i / columns)),
                    sums[v][i % columns]);
        }
    }
    for (; k < args->depth; k++) {
        UNROLL
        for (size_t i = 0; i < vectors * columns; i++)
            sums[i / columns][i % columns] = _mm256_fmadd_ps(
                load_across(rows[i / columns], (ptrdiff_t)k),
                _mm256_set1_ps(*address(&b, i % columns, k)), sums[i / columns][i % columns]);
    }
    float held[FEW_COLUMNS][16];
    UNROLL
    for (size_t i = 0; i < vectors * columns; i++)
        _mm256_storeu_ps(held[i % columns] + i / columns * 8, sums[i / columns][i % columns]);
    for (size_t row = 0; row < min_size(args->rows - first, 8 * vectors); row++)
        for (size_t n = 0; n < columns; n++)
            args->y[(first + row) * args->y_row + n] = held[n][row];
}

INLINE void multiply_bands(const qrt_bmm_args *args, size_t columns)
{
    size_t first = 0;
    for (; first + 8 < args->rows; first += 16)
        multiply_band(args, first, 2, columns);
    if (first < args->rows)
        multiply_band(args, first, 1, columns);
}

/* Adds `steps` rows of b, times a's values, to a row of y. The last vector of columns overlaps its
 * neighbour, so its sums are held apart until the row is done. */
INLINE void add_rows(float *y, __m256 *last, const float *a, ptrdiff_t a_depth, const float *b,
                     ptrdiff_t b_depth, size_t width, bool continues, ptrdiff_t steps)
{
    __m256 values[8];
    UNROLL
    for (ptrdiff_t k = 0; k < steps; k++) {
        values[k] = _mm256_set1_ps(a[k * a_depth]);
        *last = _mm256_fmadd_ps(values[k], _mm256_loadu_ps(b + width - 8 + k * b_depth), *last);
    }
    for (size_t n = 0; n + 8 < width; n += 8) {
        __m256 sum = continues ? _mm256_loadu_ps(y + n) : _mm256_setzero_ps();
        UNROLL
        for (ptrdiff_t k = 0; k < steps; k++)
            sum = _mm256_fmadd_ps(values[k], _mm256_loadu_ps(b + n + k * b_depth), sum);
        _mm256_storeu_ps(y + n, sum);
    }
}

static void stream_row(const qrt_bmm_args *args, size_t row, size_t first, size_t width)
{
    float *y = args->y + row * args->y_row + first;
    const ptrdiff_t a_depth = args->a.depth, b_depth = args->b.depth;
    __m256 last = _mm256_setzero_ps();
    size_t k = 0;
    UNROLL
    for (size_t steps = 8; steps; steps /= 2)
        for (; k + steps <= args->depth; k += steps)
            add_rows(y, &last, address(&args->a, row, k), a_depth, address(&args->b, first, k),
                     b_depth, width, k > 0, (ptrdiff_t)steps);
    _mm256_storeu_ps(y + width - 8, last);
}

/* With one row or little depth, packing would not pay. A row-major b and y are gone over in order.
 */
static void stream_rows(const qrt_bmm_args *args)
{
    const size_t strips = ceil_div(args->columns, STREAMED_COLUMNS);
    for (size_t strip = 0; strip < strips; strip++) {
        const size_t first = strip * args->columns / strips;
        for (size_t row = 0; row < args->rows; row++)
            stream_row(args, row, first, (strip + 1) * args->columns / strips - first);
    }
}

size_t qrt_bmm_thin(const qrt_bmm_args *args)
{
    if (args->b.outer == 1 &&
        (args->rows == 1 ? args->columns > PANEL
                         : args->depth <= MAX_STREAMED_DEPTH && args->columns >= 8 * PANEL)) {
        stream_rows(args);
        return args->columns;
    }
    if (args->columns > 1 && args->columns <= FEW_COLUMNS && args->a.depth == 1) {
        if (args->columns == 2)
            multiply_bands(args, 2);
        else if (args->columns == 3)
            multiply_bands(args, 3);
        else
            multiply_bands(args, FEW_COLUMNS);
        return args->columns;
    }
    size_t n = 0;
    if (args->rows == 1 && args->a.depth == 1 && args->b.depth == 1)
        for (; n + PANEL <= args->columns; n += PANEL)
            multiply_row(args, n);
    return n;
}

/* Eight dot products, one in each lane. */
static __m256 multiply_lanes(const float *const a[8], const float *const b[8], ptrdiff_t depth)
{
    __m256 sums = _mm256_setzero_ps();
    ptrdiff_t k = 0;
    for (; k + 4 <= depth; k += 4) {
        __m256 left[4], right[4];
        load_transposed(a, k, left);
        load_transposed(b, k, right);
        UNROLL
        for (int i = 0; i < 4; i++)
            sums = _mm256_fmadd_ps(left[i], right[i], sums);
    }
    for (; k < depth; k++)
        sums = _mm256_fmadd_ps(load_across(a, k), load_across(b, k), sums);
    return sums;
}

void qrt_bmm_across_batch(const qrt_bmm_args *args)
{
    const size_t total = args->batch * args->columns;
    for (size_t done = 0, matrix = 0, column = 0; done < total; done += 8) {
        const float *a[8], *b[8];
        for (size_t lane = 0; lane < 8; lane++) {
            a[lane] = args->a.data + (ptrdiff_t)matrix * args->a.batch;
            b[lane] = address(&args->b, column, 0) + (ptrdiff_t)matrix * args->b.batch;
            if (done + lane + 1 < total && ++column == args->columns) {
                column = 0;
                matrix++;
            }
        }
        store_floats(args->y + done, multiply_lanes(a, b, (ptrdiff_t)args->depth), QRT_F32,
                     min_size(total - done, 8));
    }
}
