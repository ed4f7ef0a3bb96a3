/* Gathers rows and convolution windows into the micro-kernel's tiles. */
#include "cpu_kernels/vector/dense/parts.h"

#include <math.h>

/* The input bytes that make one chunk of a row. */
INLINE size_t chunk_source(qrt_elem type)
{
    return type == QRT_F32 ? 32 : 16;
}

INLINE __m256i load_chunk(const char *at, qrt_elem type, __m256i zero_point)
{
    return type == QRT_F32 ? load_256(at) : load_steps(at, type, zero_point);
}

/* Whatever follows the bytes in the last chunk meets weights of zero, or is not used. */
INLINE char *put_chunks(char *to, const char *from, size_t bytes, const void *end, qrt_elem type,
                        __m256i zero_point)
{
    const size_t step = chunk_source(type);
    for (; bytes >= step; bytes -= step, from += step, to += CHUNK_BYTES)
        store_256(to, load_chunk(from, type, zero_point));
    char spare[32];
    if (bytes)
        store_256(to, load_chunk(readable(from, step, end, spare), type, zero_point));
    return to;
}

/* These three may write up to 31 bytes too many, and the first reads as many. */
INLINE void copy_vectors(char *to, const char *from, size_t bytes)
{
    store_256(to, load_256(from));
    for (size_t i = 32; i < bytes; i += 32) {
        __m256i value = load_256(from + i);
        OPAQUE_VECTOR(value);
        store_256(to + i, value);
    }
}

INLINE void copy_run(char *to, const char *from, size_t bytes, const void *end)
{
    if (bytes + 32 > (size_t)((const char *)end - from))
        memcpy(to, from, bytes);
    else
        copy_vectors(to, from, bytes);
}

INLINE void fill_run(char *to, __m256i value, size_t bytes)
{
    for (size_t i = 0; i < bytes; i += 32)
        store_256(to + i, value);
}

/* The output pixel that is being gathered. */
typedef struct cursor {
    int64_t image, y, x;
} cursor;

INLINE void advance(cursor *at, const qrt_dense_args *a)
{
    if (++at->x < a->width.out)
        return;
    at->x = 0;
    if (++at->y == a->height.out) {
        at->y = 0;
        at->image++;
    }
}

/* Writes a window as chunks if its taps are whole chunks, or else as a plain row. */
INLINE void put_window(const qrt_dense_args *a, const char *x, cursor at, char *to, qrt_elem type,
                       bool as_chunks)
{
    const qrt_dense_axis h = a->height, w = a->width;
    const size_t tap = a->inputs * element_bytes(type), pixel = a->in_stride * element_bytes(type);
    const int64_t top = at.y * h.stride - h.padding, left = at.x * w.stride - w.padding;
    const bool one_run = tap == pixel && w.dilation == 1 && left >= 0 && left + w.kernel <= w.in;
    const int64_t runs = one_run ? 1 : w.kernel;
    const size_t bytes = one_run ? (size_t)w.kernel * tap : tap;
    const __m256i zero_point = _mm256_set1_epi16((short)a->in_zero_point);
    const __m256i padding = _mm256_set1_epi8((char)a->in_zero_point);
    const void *end = a->x_end;
    for (int64_t ky = 0, y = top; ky < h.kernel; ky++, y += h.dilation)
        for (int64_t run = 0, column = left; run < runs; run++, column += w.dilation) {
            const bool inside = (uint64_t)y < (uint64_t)h.in && (uint64_t)column < (uint64_t)w.in;
            const char *from =
                inside ? x + (size_t)((at.image * h.in + y) * w.in + column) * pixel : NULL;
            if (as_chunks && inside) {
                to = put_chunks(to, from, bytes, end, type, zero_point);
            } else if (as_chunks) {
                for (size_t i = 0; i < bytes; i += chunk_source(type), to += CHUNK_BYTES)
                    store_256(to, _mm256_setzero_si256());
            } else {
                if (inside)
                    copy_run(to, from, bytes, end);
                else
                    fill_run(to, padding, bytes);
                to += bytes;
            }
        }
}

/* Narrow windows are many short runs, so those that touch no padding and have plain lines skip the
 * checks. Returns how many of them follow `at` on its line. */
INLINE size_t count_inner_windows(const qrt_dense_args *a, cursor at, qrt_elem type)
{
    const qrt_dense_axis *h = &a->height, *w = &a->width;
    const int64_t top = at.y * h->stride - h->padding, left = at.x * w->stride - w->padding;
    /* A further line below makes it safe to read past a run. */
    if (a->in_stride > a->inputs || h->dilation > 1 || w->dilation > 1 || top < 0 ||
        top + h->kernel >= h->in || left < 0 || left + w->kernel > w->in ||
        (size_t)w->in * a->inputs * element_bytes(type) < VECTOR_BYTES)
        return 0;
    return (size_t)((w->in - w->kernel - left) / w->stride + 1);
}

INLINE void copy_inner_windows(const qrt_dense_args *a, cursor at, size_t count, char *to,
                               size_t pitch, qrt_elem type)
{
    const qrt_dense_axis h = a->height, w = a->width;
    const size_t pixel = a->inputs * element_bytes(type), bytes = (size_t)w.kernel * pixel;
    const int64_t top = at.y * h.stride - h.padding, left = at.x * w.stride - w.padding;
    const size_t line = (size_t)w.in * pixel, step = (size_t)w.stride * pixel;
    const char *from = (const char *)a->x + (size_t)((at.image * h.in + top) * w.in + left) * pixel;
    for (int64_t ky = 0; ky < h.kernel; ky++, from += line, to += bytes)
        if (bytes <= VECTOR_BYTES)
            for (size_t i = 0; i < count; i++)
                store_256(to + i * pitch, load_256(from + i * step));
        else
            for (size_t i = 0; i < count; i++)
                copy_vectors(to + i * pitch, from + i * step, bytes);
}

INLINE cursor cursor_at(const qrt_dense_args *a, size_t pixel)
{
    const int64_t line = (int64_t)pixel / a->width.out;
    return (cursor){line / a->height.out, line % a->height.out, (int64_t)pixel % a->width.out};
}

INLINE void put_plain_windows(const qrt_dense_args *a, const char *x, cursor *at, size_t rows,
                              char *to, size_t pitch, qrt_elem type)
{
    for (size_t done = 0, count; done < rows; done += count) {
        count = min_size(count_inner_windows(a, *at, type), rows - done);
        if (count) {
            copy_inner_windows(a, *at, count, to + done * pitch, pitch, type);
            at->x += (int64_t)count - 1;
        } else {
            put_window(a, x, *at, to + done * pitch, type, false);
            count = 1;
        }
        advance(at, a);
    }
}

/* Rows that lie evenly apart. All but the last few of the input can be read in whole chunks. */
INLINE void put_rows(const char *from, size_t pitch, size_t rows, size_t bytes, const void *end,
                     char *tiles, qrt_elem type, __m256i zero_point)
{
    const size_t step = chunk_source(type), chunks = ceil_div(bytes, step);
    for (; rows; tiles += chunks * CHUNK_BYTES) {
        const size_t count = min_size(rows, TILE_ROWS);
        if (count == TILE_ROWS &&
            (TILE_ROWS - 1) * pitch + chunks * step <= (size_t)((const char *)end - from)) {
            for (size_t c = 0; c < chunks; c++) {
                UNROLL
                for (size_t r = 0; r < TILE_ROWS; r++)
                    store_256(tiles + c * CHUNK_BYTES + r * VECTOR_BYTES,
                              load_chunk(from + r * pitch + c * step, type, zero_point));
            }
        } else {
            for (size_t r = 0; r < count; r++)
                put_chunks(tiles + r * VECTOR_BYTES, from + r * pitch, bytes, end, type,
                           zero_point);
        }
        rows -= count;
        from += rows ? count * pitch : 0;
    }
}

INLINE void gather(const qrt_dense_args *a, size_t group, size_t first, size_t rows, char *tiles,
                   char *spare, qrt_elem type)
{
    const size_t tap = a->inputs * element_bytes(type), bytes = depth_of(a) * element_bytes(type);
    const size_t words = ceil_div(bytes, chunk_source(type) / CHUNK_WORDS);
    const char *x = (const char *)a->x + group * tap;
    const __m256i zero_point = _mm256_set1_epi16((short)a->in_zero_point);
    if (is_pointwise(a)) {
        const size_t pitch = a->in_stride * element_bytes(type);
        put_rows(x + first * pitch, pitch, rows, bytes, a->x_end, tiles, type, zero_point);
        return;
    }
    cursor at = cursor_at(a, first);
    if (tap % chunk_source(type) == 0) {
        for (size_t r = 0; r < rows; r++, advance(&at, a))
            put_window(a, x, at, tiles + row_offset(r, words), type, true);
        return;
    }
    /* Whole tiles at a time, so that the loads do not wait for the stores just made. */
    const size_t stride = whole_lines(bytes) + 64;
    const size_t turn = max_size(LEAST_SPARE_BYTES / (TILE_ROWS * stride), 1) * TILE_ROWS;
    for (size_t done = 0; done < rows; done += turn) {
        const size_t count = min_size(turn, rows - done);
        put_plain_windows(a, x, &at, count, spare, stride, type);
        put_rows(spare, stride, count, bytes, spare + turn * stride,
                 tiles + row_offset(done, words), type, zero_point);
    }
}

void qrt_dense_gather(const qrt_dense_args *a, size_t group, size_t first_pixel, size_t rows,
                      char *tiles, char *spare)
{
    if (a->in_type == QRT_F32)
        gather(a, group, first_pixel, rows, tiles, spare, QRT_F32);
    else if (a->in_type == QRT_U8)
        gather(a, group, first_pixel, rows, tiles, spare, QRT_U8);
    else
        gather(a, group, first_pixel, rows, tiles, spare, QRT_I8);
}

void qrt_dense_gather_plain(const qrt_dense_args *a, size_t group, size_t first_pixel, size_t rows,
                            char *to, size_t pitch)
{
    const qrt_dense_args copy = *a; /* Which the stores cannot touch. */
    const char *x = (const char *)a->x + group * a->inputs;
    if (is_pointwise(a)) {
        for (size_t r = 0; r < rows; r++)
            copy_run(to + r * pitch, x + (first_pixel + r) * copy.in_stride, copy.inputs,
                     copy.x_end);
        return;
    }
    cursor at = cursor_at(a, first_pixel);
    put_plain_windows(&copy, x, &at, rows, to, pitch, QRT_U8);
}

/* Values [at, at + 16) of a row, with zeros past its end. */
INLINE void load_16(const qrt_dense_args *a, const float *row, size_t at, size_t count,
                    __m256 values[2])
{
    char spare[64];
    const char *from = readable((const char *)(row + at), sizeof spare, row + count, spare);
    values[0] = load_floats(from, QRT_F32);
    values[1] = load_floats(from + 32, QRT_F32);
    for (size_t i = 0; a->input_scale && i < 2; i++)
        values[i] = _mm256_fmadd_ps(values[i], _mm256_loadu_ps(a->input_scale + at + 8 * i),
                                    _mm256_loadu_ps(a->input_shift + at + 8 * i));
}

INLINE uint32_t greatest_lane(__m256i lanes)
{
    __m128i half = _mm_max_epu32(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1));
    half = _mm_max_epu32(half, _mm_shuffle_epi32(half, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_max_epu32(half, _mm_shuffle_epi32(half, 0xB1)));
}

/* Compares bits: as signed the greatest are the positive floats, and as unsigned the negative.
 * That way a NaN cannot be lost. */
static void measure_row(const qrt_dense_args *a, const float *row, size_t count, float *least,
                        float *greatest)
{
    __m256i high = _mm256_setzero_si256(), low = _mm256_set1_epi32(INT32_MIN);
    for (size_t at = 0; at < count; at += 16) {
        __m256 values[2];
        load_16(a, row, at, count, values);
        const __m256i first = _mm256_castps_si256(values[0]);
        const __m256i second = _mm256_castps_si256(values[1]);
        high = _mm256_max_epi32(high, _mm256_max_epi32(first, second));
        low = _mm256_max_epu32(low, _mm256_max_epu32(first, second));
    }
    memcpy(least, &(uint32_t){greatest_lane(low)}, sizeof *least);
    memcpy(greatest, &(uint32_t){greatest_lane(high)}, sizeof *greatest);
}

static float quantize_row(const qrt_dense_args *a, const float *row, size_t count, char *to)
{
    float least, greatest;
    measure_row(a, row, count, &least, &greatest);
    const float spread = greatest * (1.0f / 255) - least * (1.0f / 255);
    const float scale = spread > QRT_LEAST_ROW_SCALE ? spread : QRT_LEAST_ROW_SCALE;
    const __m256 inverse = _mm256_set1_ps(1 / scale);
    const int below = _mm_cvtss_si32(_mm_set_ss(-least * (1 / scale)));
    const int zero_point = below < 0 ? 0 : below < 255 ? below : 255;
    const __m256i lowest = _mm256_set1_epi16((short)-zero_point);
    const __m256i highest = _mm256_set1_epi16((short)(255 - zero_point));
    for (size_t at = 0; at < count; at += 16, to += CHUNK_BYTES) {
        __m256 values[2];
        load_16(a, row, at, count, values);
        const __m256i steps =
            _mm256_packs_epi32(_mm256_cvtps_epi32(_mm256_mul_ps(values[0], inverse)),
                               _mm256_cvtps_epi32(_mm256_mul_ps(values[1], inverse)));
        store_256(to, _mm256_permute4x64_epi64(
                          _mm256_min_epi16(_mm256_max_epi16(steps, lowest), highest), 0xD8));
    }
    return isfinite(spread) ? scale : NAN;
}

void qrt_dense_gather_dynamic(const qrt_dense_args *a, size_t first_row, size_t rows, char *tiles,
                              float *scales)
{
    for (size_t r = 0; r < rows; r++)
        scales[r] = quantize_row(a, (const float *)a->x + (first_row + r) * a->in_stride, a->inputs,
                                 tiles + row_offset(r, ceil_div(a->inputs, 2)));
}
