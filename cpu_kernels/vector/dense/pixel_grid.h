/* An indirection buffer, for the methods that read a convolution's input where it lies: a grid of
 * pointers to the pixels under a band of output lines. Those of the padding point to a blank pixel.
 * It is wide enough for whole tiles of QRT_WINDOW_TILE outputs. */
#ifndef QRT_CPU_KERNELS_VECTOR_DENSE_PIXEL_GRID_H
#define QRT_CPU_KERNELS_VECTOR_DENSE_PIXEL_GRID_H

#include "cpu_kernels/vector/dense/parts.h"

#define GRID_POINTERS ((size_t)1024)

typedef struct pixel_grid {
    size_t band;               /* The most output lines that it serves. */
    size_t pitch;              /* Pointers in a row. */
    size_t blank_bytes, bytes; /* Its scratch starts with the blank pixel. */
} pixel_grid;

INLINE size_t rows_under(const qrt_dense_args *a, size_t lines)
{
    return (lines - 1) * (size_t)a->height.stride + span_of(&a->height);
}

INLINE size_t tiled_width(const qrt_dense_args *a)
{
    return ceil_div((size_t)a->width.out, QRT_WINDOW_TILE) * QRT_WINDOW_TILE;
}

static inline pixel_grid grid_for(const qrt_dense_args *a)
{
    pixel_grid g = {.pitch = (tiled_width(a) - 1) * (size_t)a->width.stride + span_of(&a->width),
                    .blank_bytes =
                        round_up_to_cache_line(a->groups * a->inputs * element_bytes(a->in_type))};
    g.band = within(GRID_POINTERS / g.pitch / (size_t)a->height.stride, 1, (size_t)a->height.out);
    g.bytes =
        g.blank_bytes + round_up_to_cache_line(rows_under(a, g.band) * g.pitch * sizeof(char *));
    return g;
}

/* Threads share the lines, and then the `columns` if there are too few of those. */
static inline qrt_dense_plan plan_lines(const qrt_dense_args *a, size_t threads, size_t columns,
                                        size_t scratch_bytes)
{
    const size_t rows = min_size(threads, a->pixels / (size_t)a->width.out);
    return (qrt_dense_plan){rows, min_size(threads / rows, columns), .scratch_bytes = scratch_bytes,
                            .calls_hooks = true};
}

/* The output lines, counted over all images, that a part has yet to compute. */
typedef struct grid_band {
    size_t first, lines, end;
    const char **pixels;
} grid_band;

static inline grid_band start_bands(const qrt_dense_args *a, const pixel_grid *g,
                                    const qrt_dense_plan *p, size_t part, char *scratch)
{
    const size_t all = a->pixels / (size_t)a->width.out, rows = part % p->row_parts;
    memset(scratch, a->in_zero_point, g->blank_bytes);
    return (grid_band){rows * all / p->row_parts, 0, (rows + 1) * all / p->row_parts,
                       (const char **)(scratch + g->blank_bytes)};
}

/* Moves to the next band and fills the grid, or returns false. */
static inline bool next_band(const qrt_dense_args *a, const pixel_grid *g, grid_band *b)
{
    const qrt_dense_axis h = a->height, w = a->width;
    b->first += b->lines;
    if (b->first == b->end)
        return false;
    const int64_t image = (int64_t)b->first / h.out, line = (int64_t)b->first % h.out;
    b->lines = min_size(min_size(g->band, b->end - b->first), (size_t)(h.out - line));
    const size_t pitch = g->pitch, left = min_size((size_t)w.padding, pitch);
    const size_t step = a->in_stride * element_bytes(a->in_type);
    const char *const x = a->x, *const blank = (const char *)b->pixels - g->blank_bytes;
    const int64_t top = line * h.stride - h.padding, end = top + (int64_t)rows_under(a, b->lines);
    const char **row = b->pixels;
    for (int64_t y = top; y < end; y++, row += pitch) {
        const size_t count = y >= 0 && y < h.in ? min_size((size_t)w.in, pitch - left) : 0;
        const char *first = count ? x + (size_t)((image * h.in + y) * w.in) * step : NULL;
        for (size_t i = 0; i < left; i++)
            row[i] = blank;
        for (size_t i = 0; i < count; i++)
            row[left + i] = first + i * step;
        for (size_t i = left + count; i < pitch; i++)
            row[i] = blank;
    }
    return true;
}

/* The pixels under the kernel's top row, for one of the band's lines. */
INLINE const char *const *pixels_of_line(const qrt_dense_args *a, const pixel_grid *g,
                                         const grid_band *b, size_t line)
{
    return b->pixels + line * (size_t)a->height.stride * g->pitch;
}

#endif
