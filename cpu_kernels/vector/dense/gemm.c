/* Any layer as one GEMM for each group, on the instruction set's own microkernel. A row is an
 * output pixel's window. Linear and 1x1 layers are read in place if they can be, and the rest take
 * im2col. */
#include "cpu_kernels/vector/dense/parts.h"

#define STRIP ((size_t)64)
#define SUMS_STRIDE (STRIP * sizeof(int32_t))
/* A block's rows should stay in L2, and be enough to repay reading the weights from L3. */
#define BLOCK_BYTES ((size_t)256 << 10)
#define MIN_BLOCK_TILES 8
#define MAX_BLOCK_TILES 32
/* The epilogue runs after this many rows, while their sums are still in L1. */
#define FINISHED_ROWS (8 * QRT_TILE_ROWS)
/* A strip's weights for so many words stay in L2 while the rows pass over them. */
#define SLICE_WORDS ((size_t)512)

static size_t window_bytes(const qrt_dense_args *a)
{
    return depth_of(a) * element_bytes(a->weight_type);
}

static size_t panel_bytes(const qrt_dense_args *a)
{
    return ceil_div(window_bytes(a), 4) * 4 * PANEL;
}

static size_t panel_offset(const qrt_dense_args *a, size_t group, size_t column)
{
    return (group * ceil_div(a->outputs, PANEL) + column / PANEL) * panel_bytes(a);
}

static size_t packed_bytes(const qrt_dense_args *a)
{
    return panel_offset(a, a->groups, 0);
}

static void pack(const qrt_dense_args *a, void *zeroed)
{
    pack_panels(a, zeroed, panel_bytes(a), 4);
}

/* Bytes between im2col rows. An odd number of cache lines avoids set conflicts. */
static size_t row_bytes(const qrt_dense_args *a)
{
    return round_up_to_cache_line(window_bytes(a) + VECTOR_BYTES) | 64;
}

/* The block's rows as the input holds them, or NULL if they must be gathered. */
static const char *rows_in_place(const qrt_dense_args *a, const row_block *b)
{
    if (!is_pointwise(a) || flips_codes(a))
        return NULL;
    const size_t size = element_bytes(a->in_type);
    const char *first =
        (const char *)a->x + (b->first * a->in_stride + b->group * a->inputs) * size;
    const size_t reach = (b->rows - 1) * a->in_stride * size + ceil_div(window_bytes(a), 4) * 4;
    return reach <= (size_t)((const char *)a->x_end - first) ? first : NULL;
}

static void gather(const qrt_dense_args *a, row_block *b)
{
    if (rows_in_place(a, b))
        return;
    const size_t pitch = row_bytes(a), bytes = window_bytes(a), rows = b->rows;
    qrt_dense_gather_plain(a, b->group, b->first, rows, b->tiles, pitch);
    if (!flips_codes(a))
        return;
    for (char *row = b->tiles, *end = row + rows * pitch; row < end; row += pitch)
        for (size_t at = 0; at < bytes; at += VECTOR_BYTES)
            store_256(row + at, flip_if_signed(load_256(row + at), QRT_I8));
}

/* Float chains go on from one slice to the next through the sums, which changes no bit. */
static void multiply_slices(const qrt_dense_args *a, qrt_gemm_job job, bool fetches_next_strip)
{
    const qrt_word_format format = a->weight_type == QRT_F32 ? QRT_WORD_FLOAT : QRT_WORD_BYTES;
    const uintptr_t next_strip = (uintptr_t)job.weights + job.panels * job.panel_stride;
    for (size_t left = job.words;;) {
        job.words = min_size(left, SLICE_WORDS);
        left -= job.words;
        job.next_weights = left                 ? (uintptr_t)job.weights + job.words * 4 * PANEL
                           : fetches_next_strip ? next_strip
                                                : 0;
        a->microkernels->multiply[format](&job);
        if (!left)
            return;
        job.x += 4 * job.words;
        job.weights += job.words * 4 * PANEL;
        job.start = job.sums;
        job.start_stride = job.sums_stride;
    }
}

static void compute(const qrt_dense_args *a, const row_block *b, size_t column, size_t columns)
{
    const char *const in_place = rows_in_place(a, b);
    const size_t output = b->group * a->outputs + column;
    /* Zero-point compensation: the sums start at -zero_point * weight sum. */
    __m256i start[STRIP / 8];
    const int32_t zero_point = kernel_zero_point(a);
    for (size_t i = 0; zero_point && i < STRIP / 8; i++)
        start[i] = _mm256_mullo_epi32(load_256(a->weight_totals + output + 8 * i),
                                      _mm256_set1_epi32(-zero_point));
    qrt_gemm_job job = {
        .weights = (const char *)a->weights + panel_offset(a, b->group, column),
        .words = ceil_div(window_bytes(a), 4),
        .panels = ceil_div(columns, PANEL),
        .row_stride = in_place ? a->in_stride * element_bytes(a->in_type) : row_bytes(a),
        .panel_stride = panel_bytes(a),
        .start = zero_point ? (const char *)start : NULL,
        .sums = b->sums,
        .sums_stride = SUMS_STRIDE,
    };
    const size_t step = job.words > SLICE_WORDS ? b->rows : FINISHED_ROWS;
    for (size_t done = 0; done < b->rows; done += job.rows) {
        const size_t left = b->rows - done;
        job.rows = left < step + QRT_TILE_ROWS ? left : step;
        job.x = (in_place ? in_place : b->tiles) + done * job.row_stride;
        multiply_slices(a, job, done == 0);
        a->microkernels->finish(a, &(qrt_sum_block){.sums = b->sums,
                                                    .pixel_stride = STRIP,
                                                    .first_pixel = b->first + done,
                                                    .height = 1,
                                                    .width = job.rows,
                                                    .column = output,
                                                    .columns = columns});
    }
}

static scheme scheme_of(const qrt_dense_args *a)
{
    const size_t tile = QRT_TILE_ROWS * row_bytes(a);
    return (scheme){.rows = a->pixels,
                    .most_rows = QRT_TILE_ROWS *
                                 within(BLOCK_BYTES / tile, MIN_BLOCK_TILES, MAX_BLOCK_TILES),
                    .grain = QRT_TILE_ROWS,
                    .strip = STRIP,
                    .tile_bytes = tile,
                    .sum_bytes = QRT_TILE_ROWS * SUMS_STRIDE,
                    .gather = gather,
                    .compute = compute};
}

static const blocked_method gemm = {
    {packed_bytes, pack, qrt_dense_plan_blocks, qrt_dense_run_block}, scheme_of};

qrt_dense_choice qrt_dense_choose_gemm(const qrt_dense_args *a)
{
    (void)a;
    return (qrt_dense_choice){&gemm.method, NULL};
}
