/* What the methods for linear and convolution layers share. */
#ifndef QRT_CPU_KERNELS_VECTOR_DENSE_PARTS_H
#define QRT_CPU_KERNELS_VECTOR_DENSE_PARTS_H

#include "cpu_kernels/microkernels.h"
#include "cpu_kernels/vector/vectors.h"

#define PANEL QRT_PANEL
#define VECTOR_BYTES ((size_t)32)

INLINE size_t within(size_t value, size_t least, size_t most)
{
    return min_size(max_size(value, least), most);
}

INLINE size_t round_up_to_cache_line(size_t bytes)
{
    return ceil_div(bytes, 64) * 64;
}

INLINE size_t element_bytes(qrt_elem type)
{
    return type == QRT_F32 ? 4 : 1;
}

INLINE void store_256(void *at, __m256i value)
{
    _mm256_storeu_si256((__m256i_u *)at, value);
}

/* Each half of the vectors is a square of four by four words. */
INLINE void transpose_within_halves(const __m256i in[4], __m256i out[4])
{
    const __m256i a = _mm256_unpacklo_epi32(in[0], in[1]), b = _mm256_unpacklo_epi32(in[2], in[3]);
    const __m256i c = _mm256_unpackhi_epi32(in[0], in[1]), d = _mm256_unpackhi_epi32(in[2], in[3]);
    out[0] = _mm256_unpacklo_epi64(a, b);
    out[1] = _mm256_unpackhi_epi64(a, b);
    out[2] = _mm256_unpacklo_epi64(c, d);
    out[3] = _mm256_unpackhi_epi64(c, d);
}

/* The epilogue for contiguous sums of a layer that is not dynamic. It is faster than the
 * microkernel alone if there are few channels. */
void qrt_dense_finish_gapless(const qrt_dense_args *a, qrt_sum_block block);

/* A method calls the hooks on about this much of its output at a time, which is then still in L1.
 */
#define HOOKED_BYTES ((size_t)12 << 10)

/* Runs the ops that are fused after the layer, if any, on output pixels [first, end). */
INLINE void run_fused_maps(const qrt_dense_args *a, size_t first, size_t end, size_t column,
                           size_t columns)
{
    if (a->hooks && a->hooks->finish_block)
        a->hooks->finish_block(a->hooks, first, end, column, columns);
}

/* im2col: copies the windows of one group's output pixels into rows, `pitch` bytes apart. It may
 * write 31 bytes past each window. */
void qrt_dense_gather_plain(const qrt_dense_args *a, size_t group, size_t first_pixel, size_t rows,
                            char *to, size_t pitch);

/* Whether the input's codes have the other sign than the microkernels take. */
INLINE bool flips_codes(const qrt_dense_args *a)
{
    return a->in_type == (a->microkernels->signed_codes ? QRT_U8 : QRT_I8);
}

/* The input's zero point, once its codes have the signedness that the microkernels take. */
INLINE int32_t kernel_zero_point(const qrt_dense_args *a)
{
    return a->in_zero_point + (!flips_codes(a) ? 0 : a->in_type == QRT_I8 ? 128 : -128);
}

/* The GEMM's K: the number of weights of one output. */
INLINE size_t depth_of(const qrt_dense_args *a)
{
    return (size_t)(a->height.kernel * a->width.kernel) * a->inputs;
}

/* Writes each group's weights as panels of [word][PANEL], with `word` bytes for an output. */
INLINE void pack_panels(const qrt_dense_args *a, char *zeroed, size_t panel_bytes, size_t word)
{
    const size_t bytes = depth_of(a) * element_bytes(a->weight_type), words = bytes / word;
    const char *from = a->weights;
    for (size_t group = 0; group < a->groups; group++)
        for (size_t column = 0; column < a->outputs; column++, from += bytes) {
            const size_t panel = group * ceil_div(a->outputs, PANEL) + column / PANEL;
            char *to = zeroed + panel * panel_bytes + column % PANEL * word;
            for (size_t i = 0; i < words; i++)
                memcpy(to + i * PANEL * word, from + i * word, word);
            if (bytes % word)
                memcpy(to + words * PANEL * word, from + words * word, bytes % word);
        }
}

INLINE size_t span_of(const qrt_dense_axis *axis)
{
    return (size_t)((axis->kernel - 1) * axis->dilation + 1);
}

INLINE bool has_pointwise_window(const qrt_dense_axis *axis)
{
    return axis->kernel == 1 && axis->stride == 1 && axis->padding == 0;
}

INLINE bool is_pointwise(const qrt_dense_args *a)
{
    return has_pointwise_window(&a->height) && has_pointwise_window(&a->width);
}

/* The blocked driver computes strips of columns for blocks of rows. A scheme fills in its steps. */
typedef struct row_block {
    size_t group, first, rows;
    char *tiles;
    void *sums, *spare;
    bool bundled; /* Whether the tiles hold bundled rows. */
} row_block;

typedef struct scheme {
    size_t rows, most_rows;       /* Rows in all, and the most in a block. */
    bool rows_are_tiles;          /* Of several pixels each. */
    size_t grain;                 /* Blocks start at multiples of this. */
    size_t strip;                 /* Columns that one call of `compute` takes, at most. */
    size_t tile_bytes, sum_bytes; /* For each grain of rows. */
    size_t spare_bytes;
    void (*gather)(const qrt_dense_args *a, row_block *block);
    void (*compute)(const qrt_dense_args *a, const row_block *block, size_t column, size_t columns);
} scheme;

typedef struct blocked_method {
    qrt_dense_method method;
    scheme (*scheme_of)(const qrt_dense_args *a);
} blocked_method;

qrt_dense_plan qrt_dense_plan_blocks(const qrt_dense_args *a, size_t threads);
void qrt_dense_run_block(const qrt_dense_args *a, const qrt_dense_plan *plan, size_t part,
                         void *scratch);

extern const qrt_dense_method qrt_dense_depthwise, qrt_dense_depthwise_floats, qrt_dense_lanes,
    qrt_dense_narrow_planes, qrt_dense_narrow_rows, qrt_dense_narrow_windows;

bool qrt_dense_suits_narrow_rows(const qrt_dense_args *a);
bool qrt_dense_suits_narrow_windows(const qrt_dense_args *a);
bool qrt_dense_suits_depthwise(const qrt_dense_args *a);

#endif
