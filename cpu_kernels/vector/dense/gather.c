/* im2col: copies each output pixel's window into one row, with no change of type. */
#include "cpu_kernels/vector/dense/windows.h"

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

INLINE void put_window(const qrt_dense_args *a, const char *x, cursor at, char *to, qrt_elem type)
{
    const window w = window_at(a, x, at, type);
    const __m256i padding = _mm256_set1_epi8((char)a->in_zero_point);
    const void *end = a->x_end;
    for (int64_t ky = 0; ky < w.height.kernel; ky++)
        for (int64_t run = 0; run < w.runs; run++, to += w.run_bytes) {
            const char *from = find_run(&w, ky, run);
            if (from)
                copy_run(to, from, w.run_bytes, end);
            else
                fill_run(to, padding, w.run_bytes);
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

INLINE void put_plain_windows(const qrt_dense_args *a, const char *x, cursor *at, size_t rows,
                              char *to, size_t pitch, qrt_elem type)
{
    for (size_t done = 0, count; done < rows; done += count) {
        count = min_size(count_inner_windows(a, *at, type), rows - done);
        if (count) {
            copy_inner_windows(a, *at, count, to + done * pitch, pitch, type);
            at->x += (int64_t)count - 1;
        } else {
            put_window(a, x, *at, to + done * pitch, type);
            count = 1;
        }
        advance(at, a);
    }
}

INLINE void gather(const qrt_dense_args *a, size_t group, size_t first_pixel, size_t rows, char *to,
                   size_t pitch, qrt_elem type)
{
    const qrt_dense_args copy = *a; /* A local copy, which the stores cannot alias. */
    const size_t size = element_bytes(type);
    const char *x = (const char *)a->x + group * a->inputs * size;
    if (is_pointwise(a)) {
        for (size_t r = 0; r < rows; r++)
            copy_run(to + r * pitch, x + (first_pixel + r) * copy.in_stride * size,
                     copy.inputs * size, copy.x_end);
        return;
    }
    cursor at = cursor_at(a, first_pixel);
    put_plain_windows(&copy, x, &at, rows, to, pitch, type);
}

void qrt_dense_gather_plain(const qrt_dense_args *a, size_t group, size_t first_pixel, size_t rows,
                            char *to, size_t pitch)
{
    if (a->in_type == QRT_F32)
        gather(a, group, first_pixel, rows, to, pitch, QRT_F32);
    else
        gather(a, group, first_pixel, rows, to, pitch, QRT_U8);
}
