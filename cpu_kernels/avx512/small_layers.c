/* int8 linear and 1x1 layers whose weights stay in L2, for many rows. Their depth is short, so a
 * separate epilogue would take about as long as the products. Here a tile's sums are finished in
 * their registers, and a tile of rows meets all the weights before the next begins, so the output
 * is written in order. */
#define SIMD_AVX512
#include "cpu_kernels/avx512/methods.h"
#include "cpu_kernels/avx512/short_rows.h"
#include "cpu_kernels/vector/dense/parts.h"

/* With more, the usual GEMM is as fast, since it reads a strip of them from L1. */
#define MAX_WEIGHT_BYTES ((size_t)112 << 10)
/* A dynamic layer's tile is 7 rows by 3 vectors. Codes are stored four vectors at a time, so a
 * static layer's is 6 by 4. */
#define MAX_TILE_ROWS ((size_t)7)
#define MAX_VECTORS ((size_t)4)
/* Rows that are quantized at once: whole tiles, and whole groups of short rows. */
#define BLOCK_ROWS (MAX_TILE_ROWS * SIMD_LANES)
#define PARTS_PER_THREAD 4

INLINE size_t tile_rows(bool dynamic)
{
    return dynamic ? 7 : 6;
}

/* The vectors of the next strip, with `left` of them to go. One alone would wait for its loads. */
INLINE size_t strip_vectors(size_t left, bool dynamic)
{
    return !dynamic ? min_size(left, 4) : left == 4 ? 2 : min_size(left, 3);
}

INLINE size_t words_of(const qrt_dense_args *a)
{
    return ceil_div(a->inputs, 4);
}

static size_t packed_bytes(const qrt_dense_args *a)
{
    return ceil_div(a->outputs, SIMD_LANES) * words_of(a) * SIMD_BYTES;
}

/* The weights are [strip][word][vector], in the order of their use. */
static void pack(const qrt_dense_args *a, char *zeroed, bool dynamic)
{
    for (size_t first = 0, width; first < a->outputs; first += width) {
        width = SIMD_LANES * strip_vectors(ceil_div(a->outputs - first, SIMD_LANES), dynamic);
        for (size_t c = 0; c < min_size(width, a->outputs - first); c++)
            for (size_t k = 0; k < a->inputs; k += 4)
                memcpy(zeroed + first * 4 * words_of(a) + k * width + 4 * c,
                       (const char *)a->weights + (first + c) * a->inputs + k,
                       min_size(a->inputs - k, 4));
    }
}

static qrt_dense_plan plan(const qrt_dense_args *a, size_t threads)
{
    const bool dynamic = qrt_dense_quantizes_rows(a);
    const size_t blocks = within(a->pixels / BLOCK_ROWS / threads, 1, PARTS_PER_THREAD);
    return (qrt_dense_plan){
        .row_parts = threads > 1 ? within(a->pixels / tile_rows(dynamic), 1, threads * blocks) : 1,
        .column_parts = 1,
        .scratch_bytes = dynamic ? qrt_coded_rows_bytes(a, BLOCK_ROWS) : 0,
        .calls_hooks = true};
}

typedef struct tile {
    const char *x;
    size_t pitch, pixel;
    const qrt_row_coding *codings;
} tile;

INLINE void add_products(const qrt_dense_args *a, const tile *t, const char *weights, size_t rows,
                         size_t vectors, simd_int *sums)
{
    const char *x = t->x, *const end = x + 4 * words_of(a);
    do {
        simd_int held[MAX_VECTORS];
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            held[v] = simd_load(weights + v * SIMD_BYTES);
        UNROLL
        for (size_t r = 0; r < rows; r++) {
            const simd_int word = simd_load_word(x + r * t->pitch);
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[r * vectors + v] = simd_dot_bytes_word(sums[r * vectors + v], word, held[v]);
        }
        x += 4;
        weights += vectors * SIMD_BYTES;
        OPAQUE(x); /* Otherwise each row gets its own pointer. */
    } while (x != end);
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        SIMD_OPAQUE(sums[i]); /* Otherwise GCC keeps two copies of each in the loop. */
}

typedef struct factors {
    simd_float alpha[MAX_VECTORS], beta[MAX_VECTORS];
} factors;

INLINE factors load_factors(const qrt_dense_args *a, size_t column, size_t vectors)
{
    factors f = {0};
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        f.alpha[v] = (simd_float)simd_load(a->alpha + column + v * SIMD_LANES);
        f.beta[v] = (simd_float)simd_load(a->beta + column + v * SIMD_LANES);
    }
    return f;
}

INLINE void finish_floats(const qrt_dense_args *a, tile t, size_t column, size_t vectors,
                          const simd_int *sums, bool adds)
{
    const size_t tail = min_size(a->outputs - column - (vectors - 1) * SIMD_LANES, SIMD_LANES);
    const factors f = load_factors(a, column, vectors);
    const simd_float floor = simd_splat_float(a->relu ? 0 : -__builtin_inff());
    float *y = (float *)a->y + t.pixel * a->out_stride + column;
    const float *residual = adds ? (const float *)a->residual + t.pixel * a->outputs + column : y;
    const size_t ahead = tile_rows(true) * a->out_stride * sizeof(float);
    UNROLL
    for (size_t r = 0; r < tile_rows(true); r++, y += a->out_stride, residual += a->outputs) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const size_t at = v * SIMD_LANES, lanes = v + 1 < vectors ? SIMD_LANES : tail;
            const simd_float sum = simd_to_float(sums[r * vectors + v]) * t.codings[r].scale;
            simd_float value = simd_fma(sum, f.alpha[v], f.beta[v]);
            if (adds)
                value = simd_fma(simd_load_first(residual + at, lanes), simd_splat_float(a->gamma),
                                 value);
            if (adds)
                PREFETCH_TO_L1((uintptr_t)(residual + at) + ahead, 0);
            PREFETCH_TO_L1((uintptr_t)(y + at) + ahead, 0);
            simd_store_floats(y + at, simd_max_float(floor, value), lanes);
        }
    }
}

INLINE void finish_codes(const qrt_dense_args *a, tile t, size_t column, size_t vectors,
                         const simd_int *sums, bool adds)
{
    const uint64_t stored = UINT64_MAX >> (SIMD_BYTES - min_size(a->outputs - column, SIMD_BYTES));
    const factors f = load_factors(a, column, vectors);
    char *y = (char *)a->y + t.pixel * a->out_stride + column;
    const char *residual = adds ? (const char *)a->residual + t.pixel * a->outputs + column : y;
    UNROLL
    for (size_t r = 0; r < tile_rows(false); r++, y += a->out_stride, residual += a->outputs) {
        simd_int steps[MAX_VECTORS] = {0};
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const size_t at = v * SIMD_LANES;
            simd_float value =
                simd_fma(simd_to_float(sums[r * vectors + v]), f.alpha[v], f.beta[v]);
            if (adds)
                value = simd_fma(simd_to_float(simd_load_codes(residual + at, false) -
                                               (uint32_t)a->residual_zero_point),
                                 simd_splat_float(a->gamma), value);
            steps[v] = simd_round(value);
        }
        if (adds)
            PREFETCH_TO_L1((uintptr_t)residual + tile_rows(false) * a->outputs, 0);
        PREFETCH_TO_L1((uintptr_t)y + tile_rows(false) * a->out_stride, 0);
        _mm512_mask_storeu_epi8(y, stored, (__m512i)simd_narrow(steps, a->out_zero_point));
    }
}

INLINE void compute_strip(const qrt_dense_args *a, const tile *t, size_t column, size_t vectors,
                          bool dynamic, bool adds)
{
    const size_t rows = tile_rows(dynamic);
    simd_int sums[MAX_TILE_ROWS * MAX_VECTORS];
    /* Zero-point compensation: the sums start at -zero_point * weight sum. */
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        const simd_int totals = -simd_load(a->weight_totals + column + v * SIMD_LANES);
        UNROLL
        for (size_t r = 0; r < rows; r++)
            sums[r * vectors + v] =
                totals * (uint32_t)(dynamic ? t->codings[r].zero_point : a->in_zero_point);
    }
    add_products(a, t, (const char *)a->weights + column * 4 * words_of(a), rows, vectors, sums);
    const qrt_dense_args copy = *a; /* A local copy, which the stores cannot alias. */
    if (dynamic)
        finish_floats(&copy, *t, column, vectors, sums, adds);
    else
        finish_codes(&copy, *t, column, vectors, sums, adds);
}

/* Each is a function of its own, since GCC copies the sums about in a larger one. */
#define STRIP(name, vectors, dynamic, adds)                                                        \
    static void name(const qrt_dense_args *a, const tile *t, size_t column)                        \
    {                                                                                              \
        compute_strip(a, t, column, vectors, dynamic, adds);                                       \
    }
#define STRIPS(name, vectors, dynamic)                                                             \
    STRIP(name##_##vectors, vectors, dynamic, false)                                               \
    STRIP(name##_##vectors##_adding, vectors, dynamic, true)

STRIPS(codes, 1, false)
STRIPS(codes, 2, false)
STRIPS(codes, 3, false)
STRIPS(codes, 4, false)
STRIPS(floats, 1, true)
STRIPS(floats, 2, true)
STRIPS(floats, 3, true)

static void (*const strips[2][MAX_VECTORS][2])(const qrt_dense_args *, const tile *, size_t) = {
    {{codes_1, codes_1_adding},
     {codes_2, codes_2_adding},
     {codes_3, codes_3_adding},
     {codes_4, codes_4_adding}},
    {{floats_1, floats_1_adding}, {floats_2, floats_2_adding}, {floats_3, floats_3_adding}}};

/* There are at least a tile's rows. The last tile moves back to end with them, and writes some
 * again. */
INLINE void compute_rows(const qrt_dense_args *a, tile first, size_t rows, bool dynamic)
{
    const size_t row_bytes = a->outputs * element_bytes(a->out_type);
    size_t mapped = 0;
    for (size_t next = 0; next < rows; next += tile_rows(dynamic)) {
        const size_t row = min_size(next, rows - tile_rows(dynamic));
        /* Only rows that the last tile will not write again may go on to the fused ops. */
        if ((row - mapped) * row_bytes >= HOOKED_BYTES) {
            run_fused_maps(a, first.pixel + mapped, first.pixel + row, 0, a->outputs);
            mapped = row;
        }
        const tile t = {first.x + row * first.pitch, first.pitch, first.pixel + row,
                        dynamic ? first.codings + row : NULL};
        for (size_t column = 0, vectors; column < a->outputs; column += vectors * SIMD_LANES) {
            vectors = strip_vectors(ceil_div(a->outputs - column, SIMD_LANES), dynamic);
            strips[dynamic][vectors - 1][a->residual != NULL](a, &t, column);
        }
    }
    run_fused_maps(a, first.pixel + mapped, first.pixel + rows, 0, a->outputs);
}

static size_t part_start(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part)
{
    const size_t rows = tile_rows(qrt_dense_quantizes_rows(a));
    return part == p->row_parts ? a->pixels : a->pixels / rows * part / p->row_parts * rows;
}

static void run_static(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part, void *scratch)
{
    (void)scratch;
    const size_t first = part_start(a, p, part);
    const tile t = {(const char *)a->x + first * a->in_stride, a->in_stride, .pixel = first};
    compute_rows(a, t, part_start(a, p, part + 1) - first, false);
}

static void run_dynamic(const qrt_dense_args *a, const qrt_dense_plan *p, size_t part,
                        void *scratch)
{
    const size_t end = part_start(a, p, part + 1);
    qrt_coded_rows rows = {a, part_start(a, p, part), BLOCK_ROWS, scratch};
    qrt_row_coding *const short_codings = qrt_codings_of(&rows);
    for (; rows.first < end; rows.first += rows.count) {
        const size_t left = end - rows.first;
        /* The last block must have a whole tile too. */
        rows.count = left <= BLOCK_ROWS
                         ? left
                         : min_size(BLOCK_ROWS, (left / MAX_TILE_ROWS - 1) * MAX_TILE_ROWS);
        tile t = {scratch, qrt_coded_pitch(a), rows.first, .codings = qrt_codings_of(&rows)};
        if (a->inputs <= MAX_SHORT_VECTORS * SIMD_LANES) {
            if (a->hooks && a->hooks->make_rows)
                a->hooks->make_rows(a->hooks, rows.first, rows.first + rows.count);
            quantize_short_rows(&rows, short_codings);
            t.pitch = ceil_div(a->inputs, SIMD_LANES) * SIMD_LANES;
            t.codings = short_codings;
        } else {
            quantize_rows(&rows, 0, rows.count);
        }
        compute_rows(a, t, rows.count, true);
    }
}

static void pack_static(const qrt_dense_args *a, void *zeroed)
{
    pack(a, zeroed, false);
}

static void pack_dynamic(const qrt_dense_args *a, void *zeroed)
{
    pack(a, zeroed, true);
}

static const qrt_dense_method static_layer = {packed_bytes, pack_static, plan, run_static},
                              dynamic_layer = {packed_bytes, pack_dynamic, plan, run_dynamic};

const qrt_dense_method *qrt_dense_small_layer_for(const qrt_dense_args *a)
{
    if (a->weight_type != QRT_I8 || a->groups > 1 || !is_pointwise(a) ||
        packed_bytes(a) > MAX_WEIGHT_BYTES)
        return NULL;
    if (qrt_dense_quantizes_rows(a))
        return a->out_type == QRT_F32 ? &dynamic_layer : NULL;
    /* Rows are read in whole words, and a residual in whole vectors. */
    const bool reads_whole = a->inputs % 4 == 0 && (!a->residual || a->outputs % SIMD_LANES == 0);
    const bool only_saturates =
        a->bounded && a->out_type == QRT_U8 && !(a->relu && a->out_zero_point);
    return a->in_type == QRT_U8 && reads_whole && only_saturates ? &static_layer : NULL;
}
