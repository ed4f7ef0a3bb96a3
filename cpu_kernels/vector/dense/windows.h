/* Window addressing for im2col. A run is a part of a window that is contiguous in the input. */
#ifndef QRT_CPU_KERNELS_VECTOR_DENSE_WINDOWS_H
#define QRT_CPU_KERNELS_VECTOR_DENSE_WINDOWS_H

#include "cpu_kernels/vector/dense/parts.h"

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

INLINE cursor cursor_at(const qrt_dense_args *a, size_t pixel)
{
    const int64_t line = (int64_t)pixel / a->width.out;
    return (cursor){line / a->height.out, line % a->height.out, (int64_t)pixel % a->width.out};
}

typedef struct window {
    qrt_dense_axis height, width;
    const char *image;
    int64_t top, left;
    int64_t runs; /* In each line: one, or one for each tap. */
    size_t run_bytes, pixel_bytes;
} window;

/* `x` points to the group's first channel. */
INLINE window window_at(const qrt_dense_args *a, const char *x, cursor at, qrt_elem type)
{
    const qrt_dense_axis h = a->height, w = a->width;
    const size_t tap = a->inputs * element_bytes(type), pixel = a->in_stride * element_bytes(type);
    const int64_t top = at.y * h.stride - h.padding, left = at.x * w.stride - w.padding;
    const bool one_run = tap == pixel && w.dilation == 1 && left >= 0 && left + w.kernel <= w.in;
    return (window){.height = h,
                    .width = w,
                    .image = x + (size_t)(at.image * h.in * w.in) * pixel,
                    .top = top,
                    .left = left,
                    .runs = one_run ? 1 : w.kernel,
                    .run_bytes = one_run ? (size_t)w.kernel * tap : tap,
                    .pixel_bytes = pixel};
}

/* NULL if the run is padding. */
INLINE const char *find_run(const window *w, int64_t ky, int64_t run)
{
    const int64_t y = w->top + ky * w->height.dilation, x = w->left + run * w->width.dilation;
    const bool inside = (uint64_t)y < (uint64_t)w->height.in && (uint64_t)x < (uint64_t)w->width.in;
    return inside ? w->image + (size_t)(y * w->width.in + x) * w->pixel_bytes : NULL;
}

#endif
