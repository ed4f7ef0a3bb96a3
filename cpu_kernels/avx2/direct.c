/* The default AVX2 method: im2col, and then one GEMM for each group. Large products are split by
 * Strassen's method (strassen.c), and blocks of small activations go to bundled_rows.c. */
#include "cpu_kernels/avx2/parts.h"

#define STRIP ((size_t)64)
/* A block's packed rows should stay in L2, and be enough to amortize reading the weights. */
#define BLOCK_BYTES ((size_t)192 << 10)
#define MIN_BLOCK_TILES 9
#define MAX_BLOCK_TILES 16

/* Below these sizes, Strassen's split costs more additions than it saves multiplications. */
#define MIN_SPLIT_ROWS 40
#define MIN_SPLIT_WORDS 96
#define MIN_SPLIT_OUTPUTS 128
/* A split block needs many rows, so this bounds the scratch memory. */
#define MAX_SPLIT_WORDS 4096
#define SPLIT_GRAIN (4 * TILE_ROWS)
#define SPLIT_BYTES ((size_t)1536 << 10)
#define MIN_SPLIT_GRAINS 5
#define MAX_SPLIT_GRAINS 9

static weight_format format_of(const qrt_dense_args *a)
{
    return a->weight_type == QRT_F32 ? FLOAT_WEIGHTS : INT8_WEIGHTS;
}

static size_t words_of(const qrt_dense_args *a)
{
    return a->weight_type == QRT_F32 ? depth_of(a) : ceil_div(depth_of(a), 2);
}

static bool may_split(const qrt_dense_args *a)
{
    return a->weight_type == QRT_I8 && a->pixels >= MIN_SPLIT_ROWS &&
           a->outputs >= MIN_SPLIT_OUTPUTS && words_of(a) >= MIN_SPLIT_WORDS &&
           words_of(a) <= MAX_SPLIT_WORDS;
}

/* Filling the rows up to a multiple of eight must waste less than splitting saves. */
static bool splits(const qrt_dense_args *a, size_t rows)
{
    return may_split(a) && rows >= MIN_SPLIT_ROWS && 16 * (-rows % 8) <= rows;
}

/* The scratch for Strassen's method, which follows the block's sums. */
static void *split_room(const row_block *b)
{
    return (int32_t *)b->sums + ceil_div(b->rows, SPLIT_GRAIN) * SPLIT_GRAIN * STRIP;
}

static size_t panel_offset(const qrt_dense_args *a, size_t group, size_t column)
{
    const size_t panel = group * ceil_div(a->outputs, PANEL) + column / PANEL;
    return panel * words_of(a) * panel_step(format_of(a));
}

/* Bundled rows read a word past the last panel. */
static size_t packed_bytes(const qrt_dense_args *a)
{
    return panel_offset(a, a->groups, 0) + panel_step(format_of(a));
}

static void pack(const qrt_dense_args *a, void *zeroed)
{
    if (a->weight_type == QRT_F32)
        pack_panels(a, zeroed, panel_offset(a, 0, PANEL), 4);
    else
        pack_panels(a, zeroed, panel_offset(a, 0, PANEL), 2);
}

static void gather(const qrt_dense_args *a, row_block *b)
{
    b->bundled = qrt_dense_suits_bundled_rows(a) && qrt_dense_gather_bundled_rows(a, b);
    if (b->bundled)
        return;
    qrt_dense_gather(a, b->group, b->first, b->rows, b->tiles, b->spare);
    if (splits(a, b->rows))
        qrt_dense_split_rows(b->tiles, b->rows, words_of(a), split_room(b));
}

static void compute(const qrt_dense_args *a, const row_block *b, size_t column, size_t columns)
{
    const product p = {
        .format = format_of(a),
        .tiles = b->tiles,
        .weights = (const char *)a->weights + panel_offset(a, b->group, column),
        .rows = b->rows,
        .words = words_of(a),
        .panels = ceil_div(columns, PANEL),
        .sums = b->sums,
        .sums_stride = STRIP,
        .ends_in_half = -columns % PANEL >= PANEL / 2,
    };
    const size_t output = b->group * a->outputs + column;
    if (b->bundled)
        qrt_dense_multiply_bundled_rows(&p, a->weight_totals + output, unsigned_zero_point(a));
    else if (splits(a, b->rows))
        qrt_dense_multiply_split(&p, split_room(b));
    else
        qrt_dense_multiply(&p);
    a->microkernels->finish(a, &(qrt_sum_block){.sums = b->sums,
                                                .pixel_stride = STRIP,
                                                .first_pixel = b->first,
                                                .height = 1,
                                                .width = b->rows,
                                                .column = output,
                                                .columns = columns});
}

static scheme scheme_of(const qrt_dense_args *a)
{
    const bool split = may_split(a);
    const size_t grain = split ? SPLIT_GRAIN : TILE_ROWS;
    const size_t tiles = max_size(
        grain / TILE_ROWS * tile_bytes(words_of(a)),
        qrt_dense_suits_bundled_rows(a) ? grain * qrt_dense_bundled_row_bytes(words_of(a)) : 0);
    const size_t room = split ? qrt_dense_split_bytes(grain, words_of(a)) : 0;
    const size_t rows =
        grain * (split
                     ? within(SPLIT_BYTES / room, MIN_SPLIT_GRAINS, MAX_SPLIT_GRAINS)
                     : within(BLOCK_BYTES / max_size(tiles, 1), MIN_BLOCK_TILES, MAX_BLOCK_TILES));
    const size_t window = round_up_to_cache_line(depth_of(a) * element_bytes(a->weight_type)) + 64;
    return (scheme){.rows = a->pixels,
                    .most_rows = rows,
                    .grain = grain,
                    .strip = STRIP,
                    .tile_bytes = tiles,
                    .sum_bytes = grain * STRIP * sizeof(int32_t) + room,
                    .spare_bytes = max_size(TILE_ROWS * window, MIN_SPARE_BYTES),
                    .gather = gather,
                    .compute = compute};
}

const blocked_method qrt_dense_direct = {
    {packed_bytes, pack, qrt_dense_plan_blocks, qrt_dense_run_block}, scheme_of};
