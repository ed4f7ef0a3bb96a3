/* From sums to outputs: scale, bias, residual, ReLU and requantization, 32 columns at a time. */
#include "cpu_kernels/vector/dense/parts.h"

#define VECTORS 4
#define COLUMNS ((size_t)8 * VECTORS)
#define MOST_JOINED_COLUMNS 16

typedef enum sum_kind {
    FLOAT_SUMS,
    INTEGER_SUMS,
    PLAIN_SUMS, /* Integers too, bounded, for uint8 with no clamp but its own range. */
    ROW_SCALED_SUMS
} sum_kind;

/* int8 codes are handled as uint8, with their top bit flipped. */
typedef struct finishing {
    __m256 alpha[VECTORS], beta[VECTORS];
    __m256 gamma, floor;
    __m256i flip, residual_zero_point, out_zero_point, lowest;
} finishing;

INLINE __m256 scale_sums(const finishing *f, const int32_t *sums, int i, const float *row_scale,
                         sum_kind kind)
{
    const __m256i bits = load_256(sums);
    __m256 sum = kind == FLOAT_SUMS ? _mm256_castsi256_ps(bits) : _mm256_cvtepi32_ps(bits);
    if (kind == ROW_SCALED_SUMS)
        sum = _mm256_mul_ps(sum, _mm256_broadcast_ss(row_scale));
    return _mm256_fmadd_ps(sum, f->alpha[i], f->beta[i]);
}

INLINE __m256 load_residual(const finishing *f, const char *at, int i, qrt_elem type)
{
    if (type == QRT_F32)
        return _mm256_loadu_ps((const float *)at + 8 * i);
    const __m128i codes = _mm_loadu_si64(at + 8 * i);
    const __m256i wide = type == QRT_I8 ? _mm256_cvtepi8_epi32(codes) : _mm256_cvtepu8_epi32(codes);
    return _mm256_cvtepi32_ps(_mm256_sub_epi32(wide, f->residual_zero_point));
}

INLINE __m256i to_codes(const finishing *f, const __m256 values[VECTORS], sum_kind kind)
{
    __m256i steps[VECTORS];
    /* Integer sums give no NaN, and the conversion saturates downwards by itself. */
    UNROLL
    for (int i = 0; i < VECTORS; i++)
        steps[i] = kind == PLAIN_SUMS ? _mm256_cvtps_epi32(values[i])
                   : kind == INTEGER_SUMS
                       ? _mm256_cvtps_epi32(_mm256_min_ps(values[i], _mm256_set1_ps(1024)))
                       : round_steps(values[i]);
    const __m256i low =
        _mm256_adds_epi16(_mm256_packs_epi32(steps[0], steps[1]), f->out_zero_point);
    const __m256i high =
        _mm256_adds_epi16(_mm256_packs_epi32(steps[2], steps[3]), f->out_zero_point);
    const __m256i codes = saturate_bytes(low, high, QRT_U8);
    return order_bytes(
        kind == PLAIN_SUMS ? codes : _mm256_xor_si256(_mm256_max_epu8(codes, f->lowest), f->flip));
}

INLINE void finish_pixel(const finishing *f, const int32_t *sums, const float *row_scale,
                         const char *residual, char *y, size_t columns, sum_kind kind,
                         qrt_elem type, bool floats)
{
    __m256 values[VECTORS];
    UNROLL
    for (int i = 0; i < VECTORS; i++)
        values[i] = scale_sums(f, sums + 8 * i, i, row_scale, kind);
    if (residual) {
        UNROLL
        for (int i = 0; i < VECTORS; i++)
            values[i] = _mm256_fmadd_ps(load_residual(f, residual, i, floats ? QRT_F32 : type),
                                        f->gamma, values[i]);
    }
    if (!floats) {
        store_bytes(y, to_codes(f, values, kind), columns);
        return;
    }
    UNROLL
    for (size_t i = 0; i < VECTORS; i++)
        if (8 * i < columns)
            store_floats(y + 32 * i, _mm256_max_ps(f->floor, values[i]), QRT_F32,
                         min_size(columns - 8 * i, 8));
}

INLINE void finish_columns(const qrt_dense_args *a, const sum_block *b, const finishing *f,
                           size_t offset, size_t columns, sum_kind kind, bool floats, bool adds)
{
    const size_t size = floats ? 4 : 1, outputs = a->groups * a->outputs;
    const size_t column = b->column + offset, width = b->width, sums_step = b->pixel_stride;
    const size_t y_step = a->out_stride * size;
    const qrt_elem type = kind == PLAIN_SUMS ? QRT_U8 : a->out_type;
    const char *const residuals = a->residual;
    for (size_t line = 0; line < b->height; line++) {
        const size_t pixel = b->first_pixel + line * (size_t)a->width.out;
        const int32_t *sums = b->sums + line * b->line_stride + offset;
        char *y = (char *)a->y + pixel * y_step + column * size;
        for (size_t i = 0; i < width; i++) {
            char spare[COLUMNS * 4];
            const char *residual = NULL;
            if (adds) {
                residual = residuals + ((pixel + i) * outputs + column) * size;
                if (columns < COLUMNS)
                    residual = readable(residual, COLUMNS * size,
                                        residuals + a->pixels * outputs * size, spare);
            }
            finish_pixel(f, sums + i * sums_step,
                         kind == ROW_SCALED_SUMS ? b->row_scales + i : NULL, residual,
                         y + i * y_step, columns, kind, type, floats);
        }
    }
}

/* One or two vectors of plain sums for each pixel, so that several pixels make a step. The last
 * pixel stands in for any that are missing. */
INLINE void finish_part(const qrt_dense_args *a, const sum_block *b, finishing *f, size_t offset,
                        int vectors, bool adds)
{
    const size_t y_step = a->out_stride, sums_step = b->pixel_stride, width = b->width;
    const size_t outputs = a->groups * a->outputs, column = b->column + offset;
    UNROLL
    for (int i = vectors; i < VECTORS; i++) {
        f->alpha[i] = f->alpha[i - vectors];
        f->beta[i] = f->beta[i - vectors];
    }
    const int32_t *sums = b->sums + offset;
    const char *residual =
        adds ? (const char *)a->residual + b->first_pixel * outputs + column : NULL;
    char *y = (char *)a->y + b->first_pixel * y_step + column;
    for (size_t first = 0; first < width; first += (size_t)(VECTORS / vectors)) {
        __m256 values[VECTORS];
        size_t pixels[VECTORS];
        UNROLL
        for (int i = 0; i < VECTORS; i++) {
            pixels[i] = i < vectors ? first : min_size(first + (size_t)(i / vectors), width - 1);
            values[i] =
                scale_sums(f, sums + pixels[i] * sums_step + i % vectors * 8, i, NULL, PLAIN_SUMS);
            if (adds)
                values[i] = _mm256_fmadd_ps(
                    load_residual(f, residual + pixels[i] * outputs, i % vectors, QRT_U8), f->gamma,
                    values[i]);
        }
        const __m256i codes = to_codes(f, values, PLAIN_SUMS);
        UNROLL
        for (int i = 0; i < VECTORS; i += vectors) {
            const __m128i half =
                i < 2 ? _mm256_castsi256_si128(codes) : _mm256_extracti128_si256(codes, 1);
            store_bytes(y + pixels[i] * y_step,
                        _mm256_castsi128_si256(i % 2 ? _mm_unpackhi_epi64(half, half) : half),
                        8 * (size_t)vectors);
        }
    }
}

INLINE void finish(const qrt_dense_args *a, const sum_block *b, sum_kind kind, bool floats)
{
    const int flip = a->out_type == QRT_I8 ? 128 : 0, zero_point = a->out_zero_point + flip;
    finishing f = {.gamma = _mm256_set1_ps(a->gamma),
                   .floor = _mm256_set1_ps(a->relu ? 0 : -__builtin_inff()),
                   .flip = _mm256_set1_epi8((char)flip),
                   .residual_zero_point = _mm256_set1_epi32(a->residual_zero_point),
                   .out_zero_point = _mm256_set1_epi16((short)zero_point),
                   .lowest = _mm256_set1_epi8((char)(a->relu ? zero_point : 0))};
    for (size_t offset = 0; offset < b->columns; offset += COLUMNS) {
        UNROLL
        for (size_t i = 0; i < VECTORS; i++) {
            f.alpha[i] = _mm256_loadu_ps(a->alpha + b->column + offset + 8 * i);
            f.beta[i] = _mm256_loadu_ps(a->beta + b->column + offset + 8 * i);
        }
        const bool plain_line = kind == PLAIN_SUMS && b->height == 1;
        const size_t left = b->columns - offset;
        if (plain_line && left == 16 && a->residual)
            finish_part(a, b, &f, offset, 2, true);
        else if (plain_line && left == 16)
            finish_part(a, b, &f, offset, 2, false);
        else if (plain_line && left == 8 && !a->residual)
            finish_part(a, b, &f, offset, 1, false);
        else if (plain_line && left == 24 && a->residual)
            finish_columns(a, b, &f, offset, 24, kind, floats, true);
        else if (plain_line && left == 24)
            finish_columns(a, b, &f, offset, 24, kind, floats, false);
        else if (kind == FLOAT_SUMS && floats && left == 16 && !a->residual)
            finish_columns(a, b, &f, offset, 16, kind, floats, false);
        else if (kind == FLOAT_SUMS && floats && left < COLUMNS && !a->residual)
            finish_columns(a, b, &f, offset, left, kind, floats, false);
        else if (left < COLUMNS)
            finish_columns(a, b, &f, offset, left, kind, floats, a->residual);
        else if (a->residual)
            finish_columns(a, b, &f, offset, COLUMNS, kind, floats, true);
        else
            finish_columns(a, b, &f, offset, COLUMNS, kind, floats, false);
    }
}

INLINE void finish_as(const qrt_dense_args *a, const sum_block *block, sum_kind kind)
{
    if (a->out_type == QRT_F32)
        finish(a, block, kind, true);
    else
        finish(a, block, kind, false);
}

/* Apart, so that the many loops of the first take no registers from the second. */
static __attribute__((noinline)) void finish_plain(const qrt_dense_args *a, const sum_block *block)
{
    finish(a, block, PLAIN_SUMS, false);
}

static __attribute__((noinline)) void finish_floats(const qrt_dense_args *a, const sum_block *block)
{
    finish_as(a, block, FLOAT_SUMS);
}

void qrt_dense_finish(const qrt_dense_args *a, const sum_block *block)
{
    if (a->bounded && a->out_type == QRT_U8 && !(a->relu && a->out_zero_point))
        finish_plain(a, block);
    else if (a->in_type != QRT_F32)
        finish_as(a, block, INTEGER_SUMS);
    else if (a->weight_type == QRT_F32)
        finish_floats(a, block);
    else
        finish_as(a, block, ROW_SCALED_SUMS);
}

/* Neighbouring pixels are joined into wide ones, whose factors and terms repeat. */
void qrt_dense_finish_gapless(const qrt_dense_args *a, sum_block block)
{
    const size_t columns = block.columns;
    const size_t joined = COLUMNS >> __builtin_ctzll(columns | COLUMNS), wide = joined * columns;
    if (columns <= MOST_JOINED_COLUMNS && columns == a->out_stride && block.width >= 2 * joined) {
        float alpha[MOST_JOINED_COLUMNS * COLUMNS], beta[MOST_JOINED_COLUMNS * COLUMNS];
        for (size_t i = 0; i < wide; i++) {
            alpha[i] = i < columns ? a->alpha[i] : alpha[i - columns];
            beta[i] = i < columns ? a->beta[i] : beta[i - columns];
        }
        const size_t skipped = block.first_pixel * columns * element_bytes(a->out_type);
        qrt_dense_args layer = *a;
        layer.y = (char *)a->y + skipped;
        layer.residual = a->residual ? (const char *)a->residual + skipped : NULL;
        layer.groups = 1;
        layer.outputs = layer.out_stride = wide;
        layer.pixels = block.width / joined;
        layer.alpha = alpha;
        layer.beta = beta;
        qrt_dense_finish(&layer, &(sum_block){.sums = block.sums,
                                              .pixel_stride = wide,
                                              .height = 1,
                                              .width = layer.pixels,
                                              .columns = wide});
        block.sums += layer.pixels * wide;
        block.first_pixel += layer.pixels * joined;
        block.width %= joined;
    }
    qrt_dense_finish(a, &block);
}
