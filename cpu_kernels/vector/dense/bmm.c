/* Batched float GEMM. b is packed in panels, a is broadcast in place, and the chains of fma
 * continue through y from one block of the depth to the next. */
#include "cpu_kernels/microkernels.h"
#include "cpu_kernels/vector/dense/bmm_parts.h"

#define TILE_ROWS 6
/* A matrix up to this size is prefetched while the one before it is multiplied. */
#define MAX_PREFETCHED_FLOATS 32768

#define STEPS_PER_PREFETCH 3

/* Two runs of cache lines to prefetch, `apart` bytes from each other. */
typedef struct prefetch_runs {
    uintptr_t at, apart;
    size_t lines;
} prefetch_runs;

typedef struct tile {
    qrt_bmm_operand a;
    const float *b;
    ptrdiff_t b_depth;
    float *y;
    size_t y_row, columns, depth;
    bool continues;
    prefetch_runs next;
} tile;

INLINE void step(__m256 sums[][2], const float *const *a, ptrdiff_t a_at, const float *b, int rows,
                 int vectors)
{
    const __m256 columns[2] = {_mm256_loadu_ps(b), _mm256_loadu_ps(vectors == 2 ? b + 8 : b)};
    UNROLL
    for (int r = 0; r < rows; r++) {
        const __m256 value = _mm256_set1_ps(a[r][a_at]);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = fma_in_place(sums[r][v], value, columns[v]);
    }
}

INLINE void multiply(tile *t, int rows, int vectors)
{
    __m256 sums[TILE_ROWS][2];
    const float *a[TILE_ROWS];
    const size_t last = t->columns - 8 * (size_t)(vectors - 1);
    UNROLL
    for (int r = 0; r < rows; r++) {
        a[r] = address(&t->a, (size_t)r, 0);
        prefetch((uintptr_t)(t->y + r * t->y_row) + sizeof(float) * (2 * PANEL - 1));
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = !t->continues ? _mm256_setzero_ps()
                                       : _mm256_maskload_ps(t->y + r * t->y_row + 8 * (size_t)v,
                                                            first_lanes((int)t->columns - 8 * v));
    }
    const ptrdiff_t a_depth = t->a.depth, b_depth = t->b_depth;
    const float *b = t->b;
    ptrdiff_t a_at = 0;
    step(sums, a, a_at, b, rows, vectors);
    const size_t lines = min_size(t->next.lines, (t->depth - 1) / STEPS_PER_PREFETCH);
    const uintptr_t end = t->next.at + lines * LINE_BYTES, apart = t->next.apart;
    for (uintptr_t line = t->next.at; line != end; line += LINE_BYTES) {
        PREFETCH_TO_L2(line, 0);
        PREFETCH_TO_L2(line + apart, 0);
        UNROLL
        for (int k = 0; k < STEPS_PER_PREFETCH; k++) {
            OPAQUE(a_at);
            OPAQUE(b);
            step(sums, a, a_at += a_depth, b += b_depth, rows, vectors);
        }
    }
    t->next = (prefetch_runs){end, apart, t->next.lines - lines};
    for (size_t k = t->depth - 1 - STEPS_PER_PREFETCH * lines; k; k--)
        step(sums, a, a_at += a_depth, b += b_depth, rows, vectors);
    UNROLL
    for (int r = 0; r < rows; r++) {
        float *y = t->y + r * t->y_row;
        if (vectors == 2)
            _mm256_storeu_ps(y, sums[r][0]);
        store_floats(y + 8 * (size_t)(vectors - 1), sums[r][vectors - 1], QRT_F32, last);
    }
}

INLINE void multiply_rows(tile *t, int rows)
{
    if (t->columns > 8)
        multiply(t, rows, 2);
    else
        multiply(t, rows, 1);
}

static __attribute__((noinline)) void multiply_tile(tile *t, size_t rows)
{
    switch (rows) {
    case 1:
        multiply_rows(t, 1);
        break;
    case 2:
        multiply_rows(t, 2);
        break;
    case 3:
        multiply_rows(t, 3);
        break;
    case 4:
        multiply_rows(t, 4);
        break;
    case 5:
        multiply_rows(t, 5);
        break;
    default:
        multiply_rows(t, TILE_ROWS);
    }
}

/* Packs half a panel, which is 8 columns. Lanes past `width` repeat the last column. */
static void pack_strided(const qrt_bmm_operand *from, size_t width, size_t depth, float *to)
{
    const float *columns[8];
    UNROLL
    for (size_t i = 0; i < 8; i++)
        columns[i] = address(from, min_size(i, width - 1), 0);
    size_t k = 0;
    for (; from->depth == 1 && k + 4 <= depth; k += 4) {
        __m256 steps[4];
        load_transposed(columns, (ptrdiff_t)k, steps);
        UNROLL
        for (size_t i = 0; i < 4; i++)
            _mm256_store_ps(to + (k + i) * PANEL, steps[i]);
    }
    for (; k < depth; k++)
        _mm256_store_ps(to + k * PANEL, load_across(columns, (ptrdiff_t)k * from->depth));
}

/* Writes [panel][depth][PANEL], in whole halves of a panel. */
static void pack(qrt_bmm_operand from, size_t width, size_t depth, float *to)
{
    if (from.outer != 1) {
        for (size_t n = 0; n < width; n += 8) {
            const qrt_bmm_operand half = {address(&from, n, 0), 0, from.outer, from.depth};
            pack_strided(&half, width - n, depth, to + n / PANEL * PANEL * depth + n % PANEL);
        }
        return;
    }
    const size_t whole = width / 8 * 8;
    const __m256i rest = first_lanes((int)(width - whole));
    for (size_t k = 0; k < depth; k++) {
        const float *row = address(&from, 0, k);
        for (size_t n = 0; n < width; n += 8)
            _mm256_store_ps(to + n / PANEL * PANEL * depth + k * PANEL + n % PANEL,
                            n < whole ? _mm256_loadu_ps(row + n)
                                      : _mm256_maskload_ps(row + n, rest));
    }
}

/* One matrix of the batch. */
typedef struct product {
    qrt_bmm_args args;
    bool symmetric; /* b is a, transposed: the panels above the diagonal are copied from below. */
    tile tile;
} product;

/* Rows are shared evenly among the last tiles, since one of few rows waits for its own sums. */
static size_t tile_rows(size_t left)
{
    if (left >= 4 * (size_t)TILE_ROWS)
        return TILE_ROWS;
    const unsigned tiles = ((unsigned)left + TILE_ROWS - 1) / TILE_ROWS;
    return ((unsigned)left + tiles - 1) / tiles;
}

/* Gives a block's whole panels to the instruction set's own microkernel, if it has one and the rows
 * of a suit it. Returns how many columns that has done. */
static size_t multiply_natively(const product *p, const float *packed_b, size_t first_column,
                                size_t width, size_t first_step)
{
    _Static_assert(PANEL == QRT_PANEL, "b is packed as the microkernel reads it");
    const qrt_bmm_args *args = &p->args;
    if (!args->microkernels->multiply[QRT_WORD_FLOAT] || p->symmetric || args->a.depth != 1 ||
        args->a.outer < 0)
        return 0;
    char *y = (char *)(args->y + first_column);
    args->microkernels->multiply[QRT_WORD_FLOAT](&(qrt_gemm_job){
        .x = (const char *)address(&args->a, 0, first_step),
        .weights = (const char *)packed_b,
        .rows = args->rows,
        .words = p->tile.depth,
        .panels = width / PANEL,
        .row_stride = (size_t)args->a.outer * sizeof(float),
        .panel_stride = PANEL * p->tile.depth * sizeof(float),
        .start = p->tile.continues ? y : NULL,
        .sums = y,
        .start_stride = args->y_row * sizeof(float),
        .sums_stride = args->y_row * sizeof(float),
    });
    return width / PANEL * PANEL;
}

static void multiply_block(product *p, size_t first_column, size_t width, size_t first_step)
{
    const qrt_bmm_args *args = &p->args;
    tile *t = &p->tile;
    qrt_bmm_operand b = args->b;
    b.data = address(&b, first_column, first_step);
    /* Packing does not pay for one tile of rows. */
    const bool in_place = b.outer == 1 && args->rows <= TILE_ROWS && width % 8 == 0;
    float *packed_a = args->scratch, *packed_b = packed_a + PANEL * t->depth;
    if (!in_place)
        pack(b, width, t->depth, packed_b);
    const size_t done =
        in_place ? 0 : multiply_natively(p, packed_b, first_column, width, first_step);
    if (done == width)
        return;
    t->b_depth = in_place ? b.depth : PANEL;
    for (size_t m = p->symmetric ? first_column : 0, rows; m < args->rows; m += rows) {
        rows =
            tile_rows(p->symmetric ? min_size(PANEL - m % PANEL, args->rows - m) : args->rows - m);
        t->a = args->a;
        t->a.data = address(&args->a, m, first_step);
        /* Packed, since its strided values could all fall in one cache set. */
        if (t->a.depth != 1 && width > 2 * (size_t)PANEL) {
            pack(t->a, rows, t->depth, packed_a);
            t->a = (qrt_bmm_operand){packed_a, 0, 1, PANEL};
        }
        const size_t end = p->symmetric ? min_size(width, m + 1 - first_column) : width;
        for (size_t n = done; n < end; n += PANEL) {
            t->b = in_place ? b.data + n : packed_b + n * t->depth;
            t->y = args->y + m * args->y_row + first_column + n;
            t->columns = min_size(width - n, PANEL);
            multiply_tile(t, rows);
        }
    }
}

static void mirror(float *y, size_t y_row, size_t size)
{
    for (size_t n = PANEL; n < size; n += 8) {
        const size_t count = min_size(size - n, 8);
        const float *below[8];
        UNROLL
        for (size_t i = 0; i < 8; i++)
            below[i] = y + (n + min_size(i, count - 1)) * y_row;
        for (size_t m = 0; m < n / PANEL * PANEL; m += 4) {
            __m256 above[4];
            load_transposed(below, (ptrdiff_t)m, above);
            UNROLL
            for (size_t i = 0; i < 4; i++)
                store_floats(y + (m + i) * y_row + n, above[i], QRT_F32, count);
        }
    }
}

static void multiply_matrix(product *p)
{
    const qrt_bmm_args *args = &p->args;
    const size_t done = qrt_bmm_thin(args);
    if (done == args->columns)
        return;
    for (size_t n = done; n < args->columns; n += QRT_BMM_BLOCK_COLUMNS)
        for (size_t k = 0; k < args->depth; k += QRT_BMM_BLOCK_DEPTH) {
            p->tile.depth = min_size(args->depth - k, QRT_BMM_BLOCK_DEPTH);
            p->tile.continues = k > 0;
            multiply_block(p, n, min_size(args->columns - n, QRT_BMM_BLOCK_COLUMNS), k);
        }
    if (p->symmetric)
        mirror(args->y, args->y_row, args->rows);
}

/* The floats of a matrix, if they are few and lie side by side; otherwise 0. */
static size_t prefetched_floats(const qrt_bmm_operand *of, size_t extent, size_t depth)
{
    const bool gapless = (of->depth == 1 && of->outer == (ptrdiff_t)depth) ||
                         (of->outer == 1 && of->depth == (ptrdiff_t)extent);
    return gapless && extent * depth <= MAX_PREFETCHED_FLOATS ? extent * depth : 0;
}

/* Two runs of equal length that cover the matrices at which `args` points. */
static prefetch_runs plan_prefetch(const qrt_bmm_args *args, bool symmetric)
{
    const size_t a = prefetched_floats(&args->a, args->rows, args->depth);
    const size_t b = symmetric ? 0 : prefetched_floats(&args->b, args->columns, args->depth);
    const uintptr_t a_at = (uintptr_t)args->a.data, b_at = (uintptr_t)args->b.data;
    if (a == b)
        return (prefetch_runs){a_at, b_at - a_at, a / LINE_FLOATS};
    const uintptr_t larger = a > b ? a_at : b_at;
    const size_t lines = ((a > b ? a : b) / LINE_FLOATS + 1) / 2;
    return (prefetch_runs){larger, lines * LINE_BYTES, lines};
}

void qrt_bmm_vector(const qrt_bmm_args *args)
{
    assert(args->batch && args->rows && args->columns && args->depth);
    assert(is_aligned(args->scratch, 32));
    if (args->columns < PANEL && args->y_batch == args->columns && args->a.depth == 1 &&
        args->b.depth == 1) {
        qrt_bmm_across_batch(args);
        return;
    }
    qrt_bmm_args next = *args;
    product p = {.tile.y_row = next.y_row};
    for (size_t i = 0; i < args->batch; i++) {
        p.args = next;
        p.symmetric = next.a.data == next.b.data && next.a.outer == next.b.outer &&
                      next.a.depth == next.b.depth && next.rows == next.columns;
        p.tile.next.lines = 0;
        if (i + 1 < args->batch) {
            next.a.data += next.a.batch;
            next.b.data += next.b.batch;
            next.y += next.y_batch;
            p.tile.next = plan_prefetch(&next, p.symmetric);
        }
        multiply_matrix(&p);
    }
}
