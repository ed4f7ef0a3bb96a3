/* 3x3 convolution at stride 1 by Winograd's F(2x2, 3x3) and F(4x4, 3x3), exactly, in integers.
 *
 * An output tile is `side` by `side` pixels, and is one row of the GEMMs. Its input patch, two
 * pixels wider, is transformed, and each position of the transformed patch has a GEMM of its own.
 * The weight transform is scaled to integers, by 2 or 24 along each axis, and all operands fit
 * int16. F(2x2) leaves enough of that range for the faster microkernel of inner_product.h. */
#include "cpu_kernels/avx2/winograd.h"

#define STRIP QRT_WINOGRAD_STRIP
#define MAX_SIDE 4
#define MAX_PATCH (MAX_SIDE + 2)
#define BLOCK_BYTES ((size_t)160 << 10)
#define MIN_BLOCK_ROWS ((size_t)28)
#define MAX_BLOCK_ROWS ((size_t)32)

/* With fewer channels, the transforms cost more than they save. */
#define MIN_CHANNELS 16

/* The top left pixel of an output tile. */
typedef struct tile_origin {
    int64_t image, y, x;
} tile_origin;

INLINE tile_origin tile_origin_of(const qrt_dense_args *a, size_t row, size_t side)
{
    const size_t across = ceil_div((size_t)a->width.out, side);
    const size_t down = ceil_div((size_t)a->height.out, side);
    return (tile_origin){(int64_t)(row / across / down), (int64_t)(row / across % down * side),
                         (int64_t)(row % across * side)};
}

INLINE void next_tile_origin(tile_origin *at, const qrt_dense_args *a, size_t side)
{
    at->x += (int64_t)side;
    if (at->x < a->width.out)
        return;
    *at = (tile_origin){at->image, at->y + (int64_t)side, 0};
    if (at->y >= a->height.out)
        *at = (tile_origin){at->image + 1, 0, 0};
}

/* Bytes between the packed inputs of two transform positions. An odd number of cache lines avoids
 * set conflicts. */
INLINE size_t position_bytes(const qrt_dense_args *a, size_t rows, size_t side)
{
    return ceil_div(rows, grain_of(side)) * grain_of(side) * chunks_of(a) * VECTOR_BYTES | 64;
}

/* The offset of a row within one position's packed inputs, in vectors. */
INLINE size_t row_at(const qrt_dense_args *a, size_t row, size_t side)
{
    return (row - row % grain_of(side)) * chunks_of(a) + row % grain_of(side);
}

/* Points to each pixel of a patch, or to `blank` for padding. The pixels can be read in whole
 * chunks: the last ones of the input are copied to the spare memory after `blank`. */
INLINE void find_patch(const qrt_dense_args *a, size_t group, tile_origin at, char *blank,
                       const char **pixels, size_t side)
{
    const size_t pixel = a->in_stride, room = ceil_div(a->inputs, 16) * 16;
    const int64_t height = a->height.in, width = a->width.in;
    const int64_t top = at.y - a->height.padding, left = at.x - a->width.padding;
    const char *image =
        (const char *)a->x + (size_t)(at.image * height * width) * pixel + group * a->inputs;
    for (size_t i = 0; i < side + 2; i++) {
        UNROLL
        for (size_t j = 0; j < side + 2; j++) {
            const int64_t y = top + (int64_t)i, x = left + (int64_t)j;
            const bool inside = (uint64_t)y < (uint64_t)height && (uint64_t)x < (uint64_t)width;
            pixels[i * (side + 2) + j] = inside ? image + (size_t)(y * width + x) * pixel : blank;
        }
    }
    /* A pixel has at least 16 channels, so only the very last can need the copy. */
    for (size_t p = 0; room != a->inputs && p < positions(side); p++)
        if (pixels[p] != blank)
            pixels[p] = readable(pixels[p], room, a->x_end, blank + room);
}

INLINE void transform_patches(const qrt_dense_args *a, const row_block *b, size_t side)
{
    const char *pixels[MAX_PATCH * MAX_PATCH];
    qrt_winograd_patch patch = {.pixels = pixels,
                                .chunks = chunks_of(a),
                                .is_signed = a->in_type == QRT_I8,
                                .zero_point = a->in_zero_point,
                                .chunk_step = grain_of(side) * VECTOR_BYTES,
                                .position_step = position_bytes(a, b->rows, side)};
    memset(b->spare, a->in_zero_point, round_up_to_cache_line(a->inputs));
    tile_origin at = tile_origin_of(a, b->first, side);
    for (size_t r = 0; r < b->rows; r++, next_tile_origin(&at, a, side)) {
        find_patch(a, b->group, at, b->spare, pixels, side);
        patch.to = b->tiles + row_at(a, r, side) * VECTOR_BYTES;
        a->microkernels->winograd.transform_patch(&patch, side);
    }
}

/* The row terms of inner_product.h: [position][MAX_BLOCK_ROWS], after the spare pixels. */
INLINE int32_t *row_terms_of(const qrt_dense_args *a, const row_block *b)
{
    return (int32_t *)b->spare + 2 * round_up_to_cache_line(a->inputs) / sizeof(int32_t);
}

static void find_row_terms(const qrt_dense_args *a, const row_block *b)
{
    for (size_t p = 0; p < positions(2); p++)
        for (size_t r = 0; r < b->rows; r++) {
            const __m256i *row =
                (const __m256i *)(b->tiles + p * position_bytes(a, b->rows, 2)) + row_at(a, r, 2);
            __m256i terms = _mm256_setzero_si256();
            for (size_t chunk = 0; chunk < chunks_of(a); chunk++)
                terms = subtract_row_term(terms, row[chunk * INNER_MR]);
            row_terms_of(a, b)[p * MAX_BLOCK_ROWS + r] = sum_of_even_lanes(terms);
        }
}

INLINE void gather(const qrt_dense_args *a, const row_block *b, size_t side)
{
    transform_patches(a, b, side);
    if (side == 2)
        find_row_terms(a, b);
}

/* int32 values between the sums of two rows: [position][STRIP], and a cache line of padding. */
INLINE size_t sums_stride(size_t side)
{
    return positions(side) * STRIP + 16;
}

/* The GEMM of one position of F(2x2). `skipped` has a bit for each row tile to leave out. Rows that
 * pad the last row tile hold anything, and their sums are not used. */
static void multiply_row_tiles(const product *p, const int32_t *row_terms, unsigned skipped)
{
    const size_t chunks = ceil_div(p->words, CHUNK_WORDS), stride = p->sums_stride / 8;
    const __m256i *weights = (const __m256i *)p->weights,
                  *terms = weights + 2 * CHUNK_WORDS * chunks;
    const size_t share = CHUNK_WORDS * panel_step(INT16_WEIGHTS) / (1 + (p->rows - 1) / INNER_MR);
    prefetcher ahead = {(uintptr_t)(terms + 2), min_size(share, 128)};
    for (size_t r = 0; r < p->rows; r += INNER_MR) {
        if (skipped >> r / INNER_MR & 1)
            continue;
        __m256i start[2 * INNER_MR];
        UNROLL
        for (size_t i = 0; i < 2 * INNER_MR; i++)
            start[i] = _mm256_sub_epi32(broadcast_32(row_terms + r + i / 2), terms[i % 2]);
        multiply_row_tile(start, (const __m256i *)p->tiles + r * chunks, weights, chunks,
                          (__m256i *)p->sums + r * stride, stride, &ahead);
    }
}

/* A bit for each row tile whose output tiles all overhang the image's bottom edge. Only their upper
 * pixels are stored, and those do not depend on the last four positions. */
static unsigned bottom_row_tiles(const qrt_dense_args *a, const row_block *b)
{
    unsigned row_tiles = ~0u;
    tile_origin at = tile_origin_of(a, b->first, 2);
    for (size_t r = 0; r < b->rows; r++, next_tile_origin(&at, a, 2))
        if (at.y + 1 < a->height.out)
            row_tiles &= ~(1u << r / INNER_MR);
    return row_tiles;
}

/* The GEMMs of F(4x4), on vpdpwssd. */
static void multiply_on_vnni(const qrt_dense_args *a, const row_block *b, size_t column,
                             size_t columns)
{
    qrt_gemm_job job = {.weights = (const char *)a->weights + panel_offset(a, b->group, column, 4),
                        .rows = b->rows,
                        .words = words_of(a),
                        .panels = ceil_div(columns, PANEL),
                        .row_stride = VECTOR_BYTES,
                        .tile_stride = tile_bytes(words_of(a)),
                        .run_words = CHUNK_WORDS,
                        .run_gap = CHUNK_BYTES - VECTOR_BYTES,
                        .panel_stride = positions(4) * weight_bytes(a, 4),
                        .sums_stride = sums_stride(4) * sizeof(int32_t)};
    for (size_t position = 0; position < positions(4); position++) {
        job.x = b->tiles + position * position_bytes(a, b->rows, 4);
        job.sums = (char *)b->sums + position * STRIP * sizeof(int32_t);
        job.next_weights = (uintptr_t)job.weights + weight_bytes(a, 4);
        a->microkernels->multiply[QRT_WORD_PAIR](&job);
        job.weights += weight_bytes(a, 4);
    }
}

INLINE void multiply_on_avx2(const qrt_dense_args *a, const row_block *b, size_t column,
                             size_t columns, size_t side)
{
    product p = {.format = INT16_WEIGHTS,
                 .weights = (const char *)a->weights + panel_offset(a, b->group, column, side),
                 .rows = b->rows,
                 .words = words_of(a),
                 .panels = 1,
                 .sums_stride = sums_stride(side)};
    const unsigned bottom = side == 2 ? bottom_row_tiles(a, b) : 0;
    for (size_t offset = 0; offset < columns; offset += PANEL)
        for (size_t position = 0; position < positions(side); position++) {
            p.tiles = b->tiles + position * position_bytes(a, b->rows, side);
            p.sums = (int32_t *)b->sums + position * STRIP + offset;
            if (side == 2)
                multiply_row_tiles(&p, row_terms_of(a, b) + position * MAX_BLOCK_ROWS,
                                   position / 4 == 3 ? bottom : 0);
            else
                qrt_dense_multiply(&p);
            p.weights += weight_bytes(a, side);
        }
}

INLINE void compute(const qrt_dense_args *a, const row_block *b, size_t column, size_t columns,
                    size_t side)
{
    if (side == 4 && a->microkernels->multiply[QRT_WORD_PAIR])
        multiply_on_vnni(a, b, column, columns);
    else
        multiply_on_avx2(a, b, column, columns, side);

    _Alignas(64) int32_t output_tile[MAX_SIDE * MAX_SIDE * STRIP];
    qrt_sum_block block = {.sums = output_tile,
                           .pixel_stride = STRIP,
                           .line_stride = side * STRIP,
                           .column = b->group * a->outputs + column,
                           .columns = columns};
    tile_origin at = tile_origin_of(a, b->first, side);
    for (size_t r = 0; r < b->rows; r++, next_tile_origin(&at, a, side)) {
        a->microkernels->winograd.transform_tile((const int32_t *)b->sums + r * sums_stride(side),
                                                 columns, output_tile, side);
        block.first_pixel = (size_t)((at.image * a->height.out + at.y) * a->width.out + at.x);
        block.height = min_size(side, (size_t)(a->height.out - at.y));
        block.width = min_size(side, (size_t)(a->width.out - at.x));
        a->microkernels->finish(a, &block);
    }
}

static void gather_block(const qrt_dense_args *a, row_block *b)
{
    if (output_tile_side(a) == 2)
        gather(a, b, 2);
    else
        gather(a, b, 4);
}

static void compute_strip(const qrt_dense_args *a, const row_block *b, size_t column,
                          size_t columns)
{
    if (output_tile_side(a) == 2)
        compute(a, b, column, columns, 2);
    else
        compute(a, b, column, columns, 4);
}

static scheme scheme_of(const qrt_dense_args *a)
{
    const size_t side = output_tile_side(a);
    const size_t grain = grain_of(side);
    const size_t tile = positions(side) * (grain * chunks_of(a) * VECTOR_BYTES + 64);
    const size_t grains =
        within(BLOCK_BYTES / tile, MIN_BLOCK_ROWS / grain, MAX_BLOCK_ROWS / grain);
    return (scheme){.rows = output_tile_count(a, side),
                    .rows_are_tiles = true,
                    .most_rows = grains * grain,
                    .grain = grain,
                    .strip = STRIP,
                    .tile_bytes = tile,
                    .sum_bytes = grain * sums_stride(side) * sizeof(int32_t),
                    .spare_bytes = 2 * round_up_to_cache_line(a->inputs) +
                                   positions(2) * MAX_BLOCK_ROWS * sizeof(int32_t),
                    .gather = gather_block,
                    .compute = compute_strip};
}

#define METHOD                                                                                     \
    {                                                                                              \
        {qrt_dense_winograd_bytes, qrt_dense_winograd_pack, qrt_dense_plan_blocks,                 \
         qrt_dense_run_block},                                                                     \
            scheme_of                                                                              \
    }

/* Two methods with the same functions, because packed weights are cached by method. */
static const blocked_method small_tile = METHOD, large_tile = METHOD;

static bool is_plain_3x3(const qrt_dense_axis *axis)
{
    return axis->kernel == 3 && axis->stride == 1 && axis->dilation == 1;
}

double qrt_dense_winograd_cost(const qrt_dense_args *a)
{
    const size_t side = output_tile_side(a);
    return DIRECT_COST * (double)(output_tile_count(a, side) * positions(side)) /
           (double)(9 * a->pixels);
}

const blocked_method *qrt_dense_winograd_for(const qrt_dense_args *a)
{
    if (a->weight_type != QRT_I8 || !is_plain_3x3(&a->height) || !is_plain_3x3(&a->width) ||
        min_size(a->inputs, a->outputs) < MIN_CHANNELS || !has_headroom(a, 4))
        return NULL;
    return output_tile_side(a) == 2 ? &small_tile : &large_tile;
}
