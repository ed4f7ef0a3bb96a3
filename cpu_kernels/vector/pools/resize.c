/* pad and upsample_nearest2d, a row at a time. */
#include "cpu_kernels/vector/layout/planes.h"

/* A shorter row is made again, since reading it back would wait for its stores. */
#define COPIED_ROW_BYTES 128

INLINE int64_t least_of(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

INLINE int64_t source_position(const qrt_resized_axis *axis, int64_t i)
{
    return axis->scale > 0 ? least_of((int64_t)((float)i * axis->scale), axis->from - 1)
                           : i - axis->before;
}

INLINE void fill(char *y, size_t bytes, __m256i pattern)
{
    for (; bytes >= VECTOR_BYTES; bytes -= VECTOR_BYTES, y += VECTOR_BYTES)
        store_bytes(y, pattern, 32);
    store_bytes(y, pattern, bytes);
}

/* A padded row, in bytes. */
typedef struct shift {
    size_t left, skipped, copied;
} shift;

static shift shift_of(const qrt_resized_axis *axis, size_t run)
{
    const int64_t left = axis->before > 0 ? least_of(axis->before, axis->to) : 0;
    const int64_t end = least_of(axis->from + axis->before, axis->to);
    if (end <= left)
        return (shift){0};
    return (shift){(size_t)left * run, (size_t)(left - axis->before) * run,
                   (size_t)(end - left) * run};
}

/* Short margins take a whole vector each, which the copy then overwrites. */
INLINE void shift_row(shift s, const char *x, char *y, size_t bytes, __m256i pattern)
{
    const size_t right = bytes - s.left - s.copied;
    if (bytes >= VECTOR_BYTES && s.left <= VECTOR_BYTES && right <= VECTOR_BYTES) {
        store_bytes(y, pattern, 32);
        store_bytes(y + bytes - VECTOR_BYTES, pattern, 32);
    } else {
        fill(y, s.left, pattern);
        fill(y + bytes - right, right, pattern);
    }
    if (s.copied)
        move_run(y + s.left, x + s.skipped, s.copied);
}

/* For runs of 1 or 4 bytes, and at least 16 bytes in all. */
INLINE void double_row(const char *x, char *y, size_t bytes, size_t size)
{
    for (size_t i = 0; i < bytes; i += 16) {
        const size_t at = min_size(i, bytes - 16);
        const __m256i wide = size == 1 ? _mm256_cvtepu8_epi16(load_128(x + at))
                                       : _mm256_cvtepu32_epi64(load_128(x + at));
        store_bytes(y + 2 * at, _mm256_or_si256(wide, _mm256_slli_epi64(wide, 8 * (int)size)), 32);
    }
}

INLINE void pick_runs(qrt_resized_axis axis, const char *x, char *y, size_t run)
{
    for (int64_t i = 0; i < axis.to; i++)
        move_run(y + (size_t)i * run, x + (size_t)source_position(&axis, i) * run, run);
}

INLINE void scale_row(const qrt_resize_args *a, const char *x, char *y)
{
    const qrt_resized_axis axis = a->axes[a->rank - 1];
    const size_t bytes = (size_t)axis.from * a->run_bytes;
    const bool doubles = axis.to == 2 * axis.from && bytes >= 16;
    if (a->run_bytes == 1 && doubles)
        double_row(x, y, bytes, 1);
    else if (a->run_bytes == 4 && doubles)
        double_row(x, y, bytes, 4);
    else if (a->run_bytes == 1)
        pick_runs(axis, x, y, 1);
    else if (a->run_bytes == 4)
        pick_runs(axis, x, y, 4);
    else
        pick_runs(axis, x, y, a->run_bytes);
}

/* NULL if the row lies in the padding. */
INLINE const char *source_row(const qrt_resize_args *a, const int64_t *positions)
{
    int64_t row = 0;
    for (int i = 0; i < a->rank - 1; i++) {
        const int64_t position = source_position(&a->axes[i], positions[i]);
        if (position < 0 || position >= a->axes[i].from)
            return NULL;
        row = row * a->axes[i].from + position;
    }
    const size_t row_bytes = (size_t)a->axes[a->rank - 1].from * a->run_bytes;
    return row_bytes ? a->x + (size_t)row * row_bytes : NULL;
}

/* Pads the row at `x` and up to `most` in all, while they follow it. Returns how many. */
INLINE size_t shift_rows(const qrt_resize_args *a, shift s, int64_t position, size_t most,
                         const char *x, char *y)
{
    const qrt_resized_axis *across = &a->axes[a->rank - 1];
    const size_t bytes = (size_t)across->to * a->run_bytes,
                 step = (size_t)across->from * a->run_bytes;
    const __m256i pattern = broadcast_64(&a->fill);
    size_t rows = 1;
    if (a->rank > 1 && across[-1].scale == 0)
        rows =
            min_size(most, (size_t)(least_of(across[-1].from + across[-1].before, across[-1].to) -
                                    position));
    for (size_t i = 0; i < rows; i++)
        shift_row(s, x + i * step, y + i * bytes, bytes, pattern);
    return rows;
}

void qrt_resize_vector(const void *resize_args, size_t begin, size_t end)
{
    const qrt_resize_args *a = resize_args;
    const size_t row_bytes = (size_t)a->axes[a->rank - 1].to * a->run_bytes;
    int64_t positions[8] = {0}, rest = (int64_t)begin;
    for (int i = a->rank - 2; i >= 0 && rest; rest /= a->axes[i--].to)
        positions[i] = rest % a->axes[i].to;
    const shift margins = shift_of(&a->axes[a->rank - 1], a->run_bytes);
    const __m256i pattern = broadcast_64(&a->fill);
    const char *previous = NULL;
    int64_t *position = &positions[a->rank > 1 ? a->rank - 2 : 0];
    while (begin < end) {
        const char *x = source_row(a, positions);
        char *y = a->y + begin * row_bytes;
        size_t rows = 1;
        if (!x)
            fill(y, row_bytes, pattern);
        else if (a->axes[a->rank - 1].scale == 0)
            rows = shift_rows(a, margins, *position, end - begin, x, y);
        else if (x == previous && row_bytes >= COPIED_ROW_BYTES)
            move_run(y, y - row_bytes, row_bytes);
        else
            scale_row(a, x, y);
        previous = x;
        begin += rows;
        *position += (int64_t)rows - 1;
        for (int i = a->rank - 2; i >= 0 && ++positions[i] == a->axes[i].to; i--)
            positions[i] = 0;
    }
}
