/* im2col and input packing for the AVX2 GEMM. 8-bit inputs are widened to int16, less their zero
 * point. A chunk is one packed vector of a row, and parts.h gives the layout of the tiles. */
#include "cpu_kernels/avx2/parts.h"
#include "cpu_kernels/vector/dense/windows.h"

/* The input bytes that make one chunk of a row. */
INLINE size_t chunk_source(qrt_elem type)
{
    return type == QRT_F32 ? 32 : 16;
}

INLINE __m256i load_chunk(const char *at, qrt_elem type, __m256i zero_point)
{
    return type == QRT_F32 ? load_256(at) : load_centered_codes(at, type, zero_point);
}

/* Packs a contiguous run of input. Any excess in the last chunk meets zero weights, or is
 * unused. */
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

/* Packs one pixel's window straight from the input. Each tap's channels must fill whole chunks. */
INLINE void put_window(const qrt_dense_args *a, const char *x, cursor at, char *to, qrt_elem type)
{
    const window w = window_at(a, x, at, type);
    const __m256i zero_point = _mm256_set1_epi16((short)a->in_zero_point);
    const void *end = a->x_end;
    for (int64_t ky = 0; ky < w.height.kernel; ky++)
        for (int64_t run = 0; run < w.runs; run++) {
            const char *from = find_run(&w, ky, run);
            if (from)
                to = put_chunks(to, from, w.run_bytes, end, type, zero_point);
            for (size_t i = 0; !from && i < w.run_bytes; i += chunk_source(type), to += CHUNK_BYTES)
                store_256(to, _mm256_setzero_si256());
        }
}

/* Packs rows that are `pitch` bytes apart. A tile that ends well before `end` needs no bounds
 * checks. */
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
    if (tap % chunk_source(type) == 0) {
        cursor at = cursor_at(a, first);
        for (size_t r = 0; r < rows; r++, advance(&at, a))
            put_window(a, x, at, tiles + row_offset(r, words), type);
        return;
    }
    /* Otherwise im2col goes to `spare` first. It writes whole tiles at a time, so that packing does
     * not stall on the stores just made. */
    const size_t stride = round_up_to_cache_line(bytes) + 64;
    const size_t turn = max_size(MIN_SPARE_BYTES / (TILE_ROWS * stride), 1) * TILE_ROWS;
    for (size_t done = 0; done < rows; done += turn) {
        const size_t count = min_size(turn, rows - done);
        qrt_dense_gather_plain(a, group, first + done, count, spare, stride);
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
