/* Indirect convolution, mostly for groups of up to 32 outputs. So few would not repay im2col or
 * Winograd's transforms, so a tile of neighbouring outputs reads its windows in place. */
#define SIMD_AVX512
#include "cpu_kernels/avx512/methods.h"
#include "cpu_kernels/simd/simd.h"
#include "cpu_kernels/vector/dense/pixel_grid.h"

#define TILE QRT_WINDOW_TILE
#define MAX_VECTORS ((size_t)2)
#define STRIP (MAX_VECTORS * SIMD_LANES)
#define MAX_SLIDE ((size_t)3)
/* The epilogue runs once this many pixels are ready, so that short lines share a call. */
#define FINISHED_PIXELS ((size_t)48)
/* Past these, the grid would be mostly waste, and could take any amount of memory. */
#define MAX_STRIDE 4
#define MAX_SPAN 16
/* im2col moves four times as much for floats, so more outputs gain, while the weights stay in L2.
 */
#define MAX_FLOAT_BYTES ((size_t)640 << 10)

static size_t vectors_of(const qrt_dense_args *a)
{
    return ceil_div(a->outputs, SIMD_LANES);
}

static size_t panel_bytes(const qrt_dense_args *a)
{
    return depth_of(a) * element_bytes(a->weight_type) * PANEL;
}

static size_t packed_bytes(const qrt_dense_args *a)
{
    return a->groups * vectors_of(a) * panel_bytes(a);
}

static void pack(const qrt_dense_args *a, void *zeroed)
{
    pack_panels(a, zeroed, panel_bytes(a), 4);
}

static qrt_dense_plan plan(const qrt_dense_args *a, size_t threads)
{
    const size_t sums = (FINISHED_PIXELS + tiled_width(a)) * MAX_VECTORS * SIMD_BYTES;
    return plan_lines(a, threads, a->groups * ceil_div(a->outputs, STRIP),
                      grid_for(a).bytes + sums);
}

/* One line of one group. Offsets and steps are in bytes, except between the grid's pointers. */
typedef struct line_job {
    const char *const *pixels;
    size_t row_step, stride, dilation, height, width, outputs;
    size_t first, end; /* The group's channels within a pixel. */
    /* Neighbouring taps that lie end to end, unless one is `blank`: a whole row of them, or 1. */
    size_t run;
    const char *blank, *weights;
    size_t panel_step;
    simd_int start[MAX_VECTORS];
    simd_int *sums;
} line_job;

/* A tile's constants. With a `slide` of 3, at a stride of 1, each input serves three outputs, which
 * changes the order of the sum. */
typedef struct variant {
    bool floats;
    size_t vectors, slide;
} variant;

INLINE void add_word(const line_job *job, variant v, const char *const *pixels, size_t at,
                     const char *weights, simd_int *sums)
{
    const size_t tap_step = (job->end - job->first) * PANEL;
    simd_int w[MAX_SLIDE * MAX_VECTORS];
    UNROLL
    for (size_t i = 0; i < v.slide * v.vectors; i++)
        w[i] = simd_load(weights + i / v.vectors * tap_step + i % v.vectors * job->panel_step);
    UNROLL
    for (size_t p = 0; p < TILE + v.slide - 1; p++) {
        const simd_int word = simd_load_word(pixels[p] + at);
        UNROLL
        for (size_t i = 0; i < v.slide * v.vectors; i++) {
            const size_t t = p - i / v.vectors, s = t * v.vectors + i % v.vectors;
            if (t < TILE)
                sums[s] = v.floats ? simd_fma_word(sums[s], word, w[i])
                                   : simd_dot_bytes_word(sums[s], word, w[i]);
        }
    }
}

/* Adds `slide` neighbouring taps, from the group's first input up to byte `end`. */
INLINE void add_taps(const line_job *job, variant v, const char *const *pixels, size_t end,
                     const char *weights, simd_int *sums)
{
    const char *held[TILE + MAX_SLIDE - 1];
    UNROLL
    for (size_t i = 0; i < TILE + v.slide - 1; i++)
        held[i] = pixels[v.slide > 1 ? i : i * job->stride];
    size_t at = job->first;
    do {
        add_word(job, v, held, at, weights, sums);
        weights += SIMD_BYTES;
        at += 4;
        OPAQUE(at); /* Otherwise each pixel gets a pointer that moves. */
    } while (at != end);
}

INLINE void convolve(const line_job *job, variant v)
{
    for (size_t x = 0; x < job->outputs; x += TILE) {
        simd_int sums[TILE * MAX_VECTORS];
        UNROLL
        for (size_t i = 0; i < TILE * v.vectors; i++)
            sums[i] = job->start[i % v.vectors];
        const char *weights = job->weights;
        for (size_t ky = 0; ky < job->height; ky++) {
            const char *const *pixels = job->pixels + ky * job->row_step + x * job->stride;
            const size_t last = (TILE - 1) * job->stride + job->run - 1,
                         bytes = job->end - job->first;
            const bool is_one_run =
                v.slide == 1 && pixels[0] != job->blank && pixels[last] != job->blank;
            const size_t run = is_one_run ? job->run : 1;
            for (size_t kx = 0; kx < job->width; kx += run * v.slide) {
                add_taps(job, v, pixels + kx * job->dilation, job->first + run * bytes, weights,
                         sums);
                weights += run * v.slide * bytes * PANEL;
            }
        }
        simd_int *const out = job->sums + x * v.vectors;
        UNROLL
        for (size_t i = 0; i < TILE * v.vectors; i++)
            simd_store(out + i, sums[i]);
    }
}

INLINE void convolve_vectors(const line_job *job, bool floats, size_t vectors)
{
    if (floats)
        convolve(job, (variant){true, vectors, 1});
    else if (job->width == MAX_SLIDE && job->stride == 1 && job->dilation == 1)
        convolve(job, (variant){false, vectors, MAX_SLIDE});
    else
        convolve(job, (variant){false, vectors, 1});
}

/* Not inlined, so that the driver takes no registers from the loops. */
static __attribute__((noinline)) void convolve_line(const line_job *job, bool floats,
                                                    size_t vectors)
{
    if (vectors == 1)
        convolve_vectors(job, floats, 1);
    else
        convolve_vectors(job, floats, 2);
}

static void compute_strip(const qrt_dense_args *a, const pixel_grid *grid, const grid_band *band,
                          size_t strip, simd_int *sums)
{
    const size_t strips = ceil_div(a->outputs, STRIP), group = strip / strips;
    const size_t column = strip % strips * STRIP, columns = min_size(a->outputs - column, STRIP);
    const bool floats = a->weight_type == QRT_F32;
    const size_t vectors = ceil_div(columns, SIMD_LANES),
                 bytes = a->inputs * element_bytes(a->in_type);
    line_job job = {
        .row_step = (size_t)a->height.dilation * grid->pitch,
        .stride = (size_t)a->width.stride,
        .dilation = (size_t)a->width.dilation,
        .height = (size_t)a->height.kernel,
        .width = (size_t)a->width.kernel,
        .outputs = (size_t)a->width.out,
        .first = group * bytes,
        .end = (group + 1) * bytes,
        .run = a->in_stride == a->inputs && a->width.dilation == 1 ? (size_t)a->width.kernel : 1,
        .blank = (const char *)band->pixels - grid->blank_bytes,
        .weights =
            (const char *)a->weights + (group * vectors_of(a) + column / PANEL) * panel_bytes(a),
        .panel_step = panel_bytes(a)};
    qrt_sum_block block = {.sums = (const int32_t *)sums,
                           .pixel_stride = vectors * SIMD_LANES,
                           .first_pixel = band->first * job.outputs,
                           .height = 1,
                           .column = group * a->outputs + column,
                           .columns = columns};
    /* Zero-point compensation: the sums start at -zero_point * weight sum. */
    for (size_t v = 0; !floats && v < vectors; v++)
        job.start[v] = simd_load(a->weight_totals + block.column + v * SIMD_LANES) *
                       (uint32_t)-a->in_zero_point;
    for (size_t line = 0; line < band->lines; line++) {
        job.pixels = pixels_of_line(a, grid, band, line);
        job.sums = sums + block.width * vectors;
        convolve_line(&job, floats, vectors);
        block.width += job.outputs;
        if (block.width >= FINISHED_PIXELS || line + 1 == band->lines) {
            a->microkernels->finish(a, &block);
            run_fused_maps(a, block.first_pixel, block.first_pixel + block.width, block.column,
                           columns);
            block.first_pixel += block.width;
            block.width = 0;
        }
    }
}

static void run(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part, void *scratch)
{
    const pixel_grid grid = grid_for(a);
    const size_t strips = a->groups * ceil_div(a->outputs, STRIP);
    const size_t share = part / p->row_parts, end = (share + 1) * strips / p->column_parts;
    for (grid_band band = start_bands(a, &grid, p, part, scratch); next_band(a, &grid, &band);)
        for (size_t strip = share * strips / p->column_parts; strip < end; strip++)
            compute_strip(a, &grid, &band, strip, (simd_int *)((char *)scratch + grid.bytes));
}

const qrt_dense_method *qrt_dense_indirect_for(const qrt_dense_args *a)
{
    static const qrt_dense_method indirect = {packed_bytes, pack, plan, run};
    const bool reads_words =
        a->weight_type == QRT_F32 || (a->in_type == QRT_U8 && a->inputs % 4 == 0);
    const bool is_small_float =
        a->weight_type == QRT_F32 && depth_of(a) > a->inputs && packed_bytes(a) <= MAX_FLOAT_BYTES;
    const bool fills_tiles = 4 * (size_t)a->width.out >= 3 * tiled_width(a);
    return reads_words && fills_tiles && (a->outputs <= STRIP || is_small_float) &&
                   !is_pointwise(a) && a->width.stride <= MAX_STRIDE &&
                   a->height.stride <= MAX_STRIDE &&
                   max_size(span_of(&a->height), span_of(&a->width)) <= MAX_SPAN
               ? &indirect
               : NULL;
}
