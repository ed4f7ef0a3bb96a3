/* The parts of embedding bags that go a whole row at a time: bags of one row, max pooling, and
 * conversion of the output. */
#include "cpu_kernels/vector/bags/parts.h"

/* Eight values, as a bag of one gives them. `bias` is never -0. */
INLINE __m256 decode(const uint8_t *at, qrt_elem type, bool exact_product, __m256 scale,
                     __m256 bias)
{
    if (!is_quantized_table(type))
        return plus(times(scale, load_floats(at, type)), bias);
    const int bits = (int)qrt_elem_bits(type);
    const __m256i shifts = _mm256_slli_epi32(lane_numbers(), bits / 2);
    const __m256 codes = _mm256_cvtepi32_ps(
        type == QRT_U8 ? _mm256_cvtepu8_epi32(_mm_loadu_si64(at))
                       : _mm256_and_si256(_mm256_srlv_epi32(broadcast_32(at), shifts),
                                          _mm256_set1_epi32((1 << bits) - 1)));
    return exact_product ? _mm256_fmadd_ps(scale, codes, bias) : plus(times(scale, codes), bias);
}

/* Stores `value`, or with `raise` its maximum with the output, which must then be readable to a
 * multiple of 8. */
INLINE void put(float *out, __m256 value, bool raise, size_t count)
{
    if (raise)
        _mm256_storeu_ps(out, _mm256_max_ps(value, _mm256_loadu_ps(out)));
    else
        store_floats(out, value, QRT_F32, count);
}

/* A float16 scale times a code is exact, so an fma rounds it as the two steps would. */
INLINE void each_row(const qrt_bag_table *table, const qrt_row_list *shared_list, qrt_elem type,
                     bool exact_product, bool raise)
{
    const qrt_row_list list = *shared_list;
    const size_t step = qrt_elem_bits(type), codes_at = list.first_column / 8 * step;
    const size_t params_at = table->params_at, whole = list.columns / 8;
    const size_t fetched = min_size(table->stride - codes_at, (whole + 1) * step + 8);
    const bool half = table->half_params;
    const uint8_t *zero_row = qrt_zero_row(table);
    for (size_t i = 0; i < list.count; i++) {
        prefetch_bytes(list.rows[i + AHEAD] + codes_at, fetched);
        const uint8_t *row = list.rows[i], *codes = row + codes_at;
        if (raise && row == zero_row)
            continue;
        __m256 scale = _mm256_set1_ps(list.weights ? list.weights[i] : 1);
        __m256 bias = _mm256_setzero_ps();
        if (is_quantized_table(type)) {
            const __m256 params = times(scale, load_params(row + params_at, half));
            scale = _mm256_moveldup_ps(params);
            bias = plus(bias, _mm256_movehdup_ps(params));
        }
        float *out = list.out + i * list.out_stride;
        if (!raise && list.out_stride > list.columns)
            prefetch_output(out, list.out_stride, list.columns);
        size_t v = 0;
        for (; v + 2 <= whole; v += 2, codes += 2 * step) {
            put(out + 8 * v, decode(codes, type, exact_product, scale, bias), raise, 8);
            put(out + 8 * v + 8, decode(codes + step, type, exact_product, scale, bias), raise, 8);
        }
        for (; 8 * v < list.columns; v++, codes += step)
            put(out + 8 * v, decode(codes, type, exact_product, scale, bias), raise,
                min_size(list.columns - 8 * v, 8));
    }
}

INLINE void each_quantized_row(const qrt_bag_table *table, const qrt_row_list *list, qrt_elem type,
                               bool raise)
{
    if (table->half_params && !list->weights)
        each_row(table, list, type, true, raise);
    else
        each_row(table, list, type, false, raise);
}

INLINE void by_type(const qrt_bag_table *table, const qrt_row_list *list, bool raise)
{
    switch (table->type) {
    case QRT_U8:
        each_quantized_row(table, list, QRT_U8, raise);
        break;
    case QRT_U4:
        each_quantized_row(table, list, QRT_U4, raise);
        break;
    case QRT_U2:
        each_quantized_row(table, list, QRT_U2, raise);
        break;
    case QRT_F16:
        each_row(table, list, QRT_F16, false, raise);
        break;
    case QRT_BF16:
        each_row(table, list, QRT_BF16, false, raise);
        break;
    default:
        each_row(table, list, QRT_F32, false, raise);
    }
}

void qrt_decode_rows(const qrt_bag_table *table, const qrt_row_list *list)
{
    by_type(table, list, false);
}

void qrt_raise_to_rows(const qrt_bag_table *table, const qrt_row_list *list)
{
    by_type(table, list, true);
}

INLINE void emit_floats(const float *from, char *to, size_t columns, qrt_elem type)
{
    const size_t size = qrt_elem_bits(type) / 8;
    size_t j = 0;
    for (; j + 8 <= columns; j += 8)
        store_floats(to + j * size, _mm256_loadu_ps(from + j), type, 8);
    if (j < columns)
        store_floats(to + j * size, _mm256_loadu_ps(from + j), type, columns - j);
}

INLINE void emit_codes(const qrt_bag_batch *batch, const float *from, char *to, size_t columns)
{
    const __m256 inverse = _mm256_set1_ps(batch->out_inverse_scale);
    const __m256i zero_point = _mm256_set1_epi32(batch->out_zero_point);
    for (size_t j = 0; j < columns; j += 32) {
        __m256i codes[4];
        UNROLL
        for (size_t v = 0; v < 4; v++)
            codes[v] = _mm256_add_epi32(
                round_steps(times(_mm256_loadu_ps(from + j + 8 * v), inverse)), zero_point);
        store_bytes(to + j, narrow_to_bytes(codes, QRT_U8), min_size(columns - j, 32));
    }
}

void qrt_emit_rows(const qrt_bag_batch *batch, const float *from, size_t from_stride, char *to,
                   size_t to_stride, size_t rows, size_t columns)
{
    for (size_t i = 0; i < rows; i++, from += from_stride, to += to_stride) {
        if (batch->out_type == QRT_F16)
            emit_floats(from, to, columns, QRT_F16);
        else if (batch->out_type == QRT_BF16)
            emit_floats(from, to, columns, QRT_BF16);
        else if (batch->out_type == QRT_U8)
            emit_codes(batch, from, to, columns);
        else
            emit_floats(from, to, columns, QRT_F32);
    }
}
