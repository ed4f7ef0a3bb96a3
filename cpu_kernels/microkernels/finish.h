/* The GEMM epilogue: scale, bias, residual, ReLU and requantization, four vectors at a time. */
#ifndef QRT_CPU_KERNELS_MICROKERNELS_FINISH_H
#define QRT_CPU_KERNELS_MICROKERNELS_FINISH_H

#include "cpu_kernels/microkernels.h"
#include "cpu_kernels/simd/simd.h"

#define VECTORS ((size_t)4)
#define COLUMNS (VECTORS * SIMD_LANES)

typedef enum sum_kind {
    FLOAT_SUMS,
    INTEGER_SUMS,
    /* Integers that cannot overflow, for uint8 output that needs only saturation. */
    PLAIN_SUMS,
    ROW_SCALED_SUMS /* A dynamic layer's sums, before zero-point compensation. */
} sum_kind;

/* The epilogue's constants. int8 codes are handled as uint8, with their top bit flipped. */
typedef struct finishing {
    simd_float alpha[VECTORS], beta[VECTORS];
    simd_int weight_totals[VECTORS];
    simd_float gamma, floor;
    simd_int flip, residual_zero_point, lowest;
    int32_t out_zero_point;
} finishing;

INLINE simd_float scale_sums(const finishing *f, const int32_t *sums, size_t i, qrt_row_coding row,
                             sum_kind kind)
{
    simd_int bits = simd_load(sums);
    if (kind == ROW_SCALED_SUMS && row.zero_point)
        bits -= f->weight_totals[i] * (uint32_t)row.zero_point;
    simd_float sum = kind == FLOAT_SUMS ? (simd_float)bits : simd_to_float(bits);
    if (kind == ROW_SCALED_SUMS)
        sum *= row.scale;
    return simd_fma(sum, f->alpha[i], f->beta[i]);
}

INLINE simd_float load_residual(const finishing *f, const char *at, size_t i, qrt_elem type)
{
    if (type == QRT_F32)
        return (simd_float)simd_load(at + SIMD_BYTES * i);
    return simd_to_float(simd_load_codes(at + SIMD_LANES * i, type == QRT_I8) -
                         f->residual_zero_point);
}

INLINE simd_int to_codes(const finishing *f, const simd_float values[VECTORS], sum_kind kind)
{
    simd_int steps[VECTORS];
    UNROLL
    for (size_t i = 0; i < VECTORS; i++) {
        simd_float value = values[i];
        if (kind == FLOAT_SUMS || kind == ROW_SCALED_SUMS) /* NaN gives the zero point. */
            value = (simd_float)((simd_int)value & (simd_int)(value <= __builtin_inff()));
        /* The conversion saturates downwards by itself. */
        steps[i] =
            simd_round(kind == PLAIN_SUMS ? value : simd_min_float(value, simd_splat_float(1024)));
    }
    const simd_int codes = simd_narrow(steps, f->out_zero_point);
    return kind == PLAIN_SUMS ? codes : simd_max_bytes(codes, f->lowest) ^ f->flip;
}

INLINE void finish_pixel(const finishing *f, const int32_t *sums, qrt_row_coding row,
                         const char *residual, char *y, size_t columns, sum_kind kind,
                         qrt_elem type, bool floats)
{
    simd_float values[VECTORS] = {0};
    UNROLL
    for (size_t i = 0; i < VECTORS; i++) {
        const size_t first = SIMD_LANES * i;
        if (i && first >= columns)
            break;
        values[i] = scale_sums(f, sums + first, i, row, kind);
        if (residual)
            values[i] = simd_fma(load_residual(f, residual, i, floats ? QRT_F32 : type), f->gamma,
                                 values[i]);
        if (floats)
            simd_store_first(y + 4 * first, (simd_int)simd_max_float(f->floor, values[i]),
                             4 * min_size(columns - first, SIMD_LANES));
    }
    if (!floats)
        simd_store_first(y, to_codes(f, values, kind), columns);
}

INLINE void finish_columns(const qrt_dense_args *a, const qrt_sum_block *b, const finishing *f,
                           size_t offset, size_t columns, sum_kind kind, bool floats, bool adds)
{
    const size_t size = floats ? 4 : 1, outputs = a->groups * a->outputs;
    const size_t column = b->column + offset, width = b->width, sums_step = b->pixel_stride;
    const size_t y_step = a->out_stride * size;
    const qrt_elem type = kind == PLAIN_SUMS ? QRT_U8 : a->out_type;
    const char *const residuals = a->residual;
    const qrt_row_coding *const codings = a->codings;
    const int32_t *const row_map = kind == ROW_SCALED_SUMS ? a->row_map : NULL;
    const size_t rows = row_map ? (size_t)row_map[a->pixels - 1] + 1 : a->pixels;
    char *const y = (char *)a->y + column * size;
    for (size_t line = 0; line < b->height; line++) {
        const size_t pixel = b->first_pixel + line * (size_t)a->width.out;
        const int32_t *sums = b->sums + line * b->line_stride + offset;
        for (size_t i = 0; i < width; i++, sums += sums_step) {
            const size_t at = row_map ? (size_t)row_map[pixel + i] : pixel + i;
            char spare[COLUMNS * 4];
            const char *residual = NULL;
            if (adds) {
                residual = residuals + (at * outputs + column) * size;
                if (columns < COLUMNS)
                    residual = readable(residual, COLUMNS * size, residuals + rows * outputs * size,
                                        spare);
            }
            const qrt_row_coding row =
                kind == ROW_SCALED_SUMS ? codings[pixel + i] : (qrt_row_coding){0};
            /* Rows after a ReLU have a zero point of 0, and skip the multiplications by it. */
            if (row.zero_point)
                finish_pixel(f, sums, row, residual, y + at * y_step, columns, kind, type, floats);
            else
                finish_pixel(f, sums, (qrt_row_coding){.scale = row.scale}, residual,
                             y + at * y_step, columns, kind, type, floats);
        }
    }
}

/* The epilogue of PLAIN_SUMS with only one or two vectors for each pixel, so that an iteration
 * takes several pixels. The last pixel of a line stands in for any that are missing. */
INLINE void finish_narrow(const qrt_dense_args *a, const qrt_sum_block *b, finishing *f,
                          size_t offset, size_t vectors, bool adds)
{
    const size_t y_step = a->out_stride, sums_step = b->pixel_stride, width = b->width;
    const size_t outputs = a->groups * a->outputs, column = b->column + offset;
    UNROLL
    for (size_t i = vectors; i < VECTORS; i++) {
        f->alpha[i] = f->alpha[i - vectors];
        f->beta[i] = f->beta[i - vectors];
    }
    for (size_t line = 0; line < b->height; line++) {
        const size_t pixel = b->first_pixel + line * (size_t)a->width.out;
        const int32_t *sums = b->sums + line * b->line_stride + offset;
        const char *residual = adds ? (const char *)a->residual + pixel * outputs + column : NULL;
        char *y = (char *)a->y + pixel * y_step + column;
        for (size_t first = 0; first < width; first += VECTORS / vectors) {
            simd_float values[VECTORS];
            size_t pixels[VECTORS];
            UNROLL
            for (size_t i = 0; i < VECTORS; i++) {
                pixels[i] = i < vectors ? first : min_size(first + i / vectors, width - 1);
                values[i] = scale_sums(f, sums + pixels[i] * sums_step + i % vectors * SIMD_LANES,
                                       i, (qrt_row_coding){0}, PLAIN_SUMS);
                if (adds)
                    values[i] = simd_fma(
                        load_residual(f, residual + pixels[i] * outputs, i % vectors, QRT_U8),
                        f->gamma, values[i]);
            }
            const simd_int codes = to_codes(f, values, PLAIN_SUMS);
            UNROLL
            for (size_t i = 0; i < VECTORS; i += vectors)
                simd_store_quarters(y + pixels[i] * y_step, codes, i, vectors);
        }
    }
}

INLINE void load_factors(const qrt_dense_args *a, size_t column, size_t columns, sum_kind kind,
                         finishing *f)
{
    UNROLL
    for (size_t i = 0; i < VECTORS; i++) {
        const size_t at = column + (SIMD_LANES * i < columns ? SIMD_LANES * i : 0);
        f->alpha[i] = (simd_float)simd_load(a->alpha + at);
        f->beta[i] = (simd_float)simd_load(a->beta + at);
        if (kind == ROW_SCALED_SUMS)
            f->weight_totals[i] = simd_load(a->weight_totals + at);
    }
}

INLINE void finish_as(const qrt_dense_args *a, const qrt_sum_block *b, sum_kind kind, bool floats)
{
    const uint32_t flip = a->out_type == QRT_I8 ? 128 : 0, each_byte = 0x01010101;
    const uint32_t zero_point = (uint32_t)a->out_zero_point + flip;
    finishing f = {.gamma = simd_splat_float(a->gamma),
                   .floor = simd_splat_float(a->relu ? 0 : -__builtin_inff()),
                   .flip = simd_splat(flip * each_byte),
                   .residual_zero_point = simd_splat((uint32_t)a->residual_zero_point),
                   .lowest = simd_splat(a->relu ? zero_point * each_byte : 0),
                   .out_zero_point = (int32_t)zero_point};
    const bool plain = kind == PLAIN_SUMS, all_floats = kind == FLOAT_SUMS && floats;
    for (size_t offset = 0; offset < b->columns; offset += COLUMNS) {
        const size_t left = b->columns - offset;
        load_factors(a, b->column + offset, left, kind, &f);
        if (left >= COLUMNS && a->residual)
            finish_columns(a, b, &f, offset, COLUMNS, kind, floats, true);
        else if (left >= COLUMNS)
            finish_columns(a, b, &f, offset, COLUMNS, kind, floats, false);
        else if (plain && left == 2 * SIMD_LANES && a->residual)
            finish_narrow(a, b, &f, offset, 2, true);
        else if (plain && left == 2 * SIMD_LANES)
            finish_narrow(a, b, &f, offset, 2, false);
        else if (plain && left == SIMD_LANES && !a->residual)
            finish_narrow(a, b, &f, offset, 1, false);
        else if (plain && left == 24 && a->residual)
            finish_columns(a, b, &f, offset, 24, kind, floats, true);
        else if (plain && left == 24)
            finish_columns(a, b, &f, offset, 24, kind, floats, false);
        else if (all_floats && left == 2 * SIMD_LANES && !a->residual)
            finish_columns(a, b, &f, offset, 2 * SIMD_LANES, kind, floats, false);
        else if (floats && !a->residual)
            finish_columns(a, b, &f, offset, left, kind, floats, false);
        else
            finish_columns(a, b, &f, offset, left, kind, floats, a->residual);
    }
}

INLINE void finish_any_output(const qrt_dense_args *a, const qrt_sum_block *block, sum_kind kind)
{
    if (a->out_type == QRT_F32)
        finish_as(a, block, kind, true);
    else
        finish_as(a, block, kind, false);
}

/* These are not inlined, so that the loops of one take no registers from the others. */
static __attribute__((noinline)) void finish_plain(const qrt_dense_args *a,
                                                   const qrt_sum_block *block)
{
    finish_as(a, block, PLAIN_SUMS, false);
}

static __attribute__((noinline)) void finish_floats(const qrt_dense_args *a,
                                                    const qrt_sum_block *block)
{
    finish_any_output(a, block, FLOAT_SUMS);
}

static __attribute__((noinline)) void finish_rows(const qrt_dense_args *a,
                                                  const qrt_sum_block *block)
{
    finish_any_output(a, block, ROW_SCALED_SUMS);
}

static __attribute__((noinline)) void finish_integers(const qrt_dense_args *a,
                                                      const qrt_sum_block *block)
{
    finish_any_output(a, block, INTEGER_SUMS);
}

static void finish(const qrt_dense_args *a, const qrt_sum_block *block)
{
    assert(block->column + block->columns <= a->groups * a->outputs);
    assert(!a->row_map || a->codings);
    if (a->bounded && a->out_type == QRT_U8 && !(a->relu && a->out_zero_point))
        finish_plain(a, block);
    else if (a->codings)
        finish_rows(a, block);
    else if (a->weight_type == QRT_F32)
        finish_floats(a, block);
    else
        finish_integers(a, block);
}

#endif
