/* Pooling, with vectors across the channels. NCHW input is first transposed to channels last, a
 * band of rows at a time. */
#include "cpu_kernels/vector/pools/pool.h"

/* The target size of a transposed band of the input. */
#define BAND_BYTES ((size_t)48 << 10)

/* Adjacent pixels of the output whose windows have one size. Steps are in bytes. */
typedef struct pixel_run {
    const char *x;
    char *y;
    size_t count, x_step, pixel_bytes;
} pixel_run;

/* Takes each pixel's bytes from `from`, `vectors` at a time, as far as `to`. The last vector of
 * each turn starts `w.last` bytes in. */
INLINE void pool_channels(window w, pixel_run run, size_t from, size_t to, qrt_elem type,
                          bool average, size_t vectors)
{
    for (; run.count--; run.x += run.x_step, run.y += run.pixel_bytes)
        for (size_t c = from; c < to; c += vectors * VECTOR_BYTES)
            pool_vectors(&w, run.x + c, run.y + c, type, average, vectors);
}

/* `side` is that of a square window, as a constant, or 0. Vectors overlap to end with a pixel. */
INLINE void pool_pixels(window w, pixel_run run, qrt_elem type, bool average, size_t side)
{
    const size_t bytes = run.pixel_bytes, most = side ? 2 : MAX_VECTORS;
    const size_t rest = bytes % (most * VECTOR_BYTES), whole = bytes - rest;
    if (side)
        w.rows = w.columns = side;
    w.lanes = ADJACENT;
    w.keeps_sum = false;
    w.last = (most - 1) * VECTOR_BYTES;
    if (whole)
        pool_channels(w, run, 0, whole, type, average, most);
    w.last = rest - VECTOR_BYTES;
    if (bytes < VECTOR_BYTES) {
        w.lanes = HALVES;
        w.last = bytes - VECTOR_BYTES / 2;
        pool_channels(w, run, 0, 1, type, average, 1);
    } else if (!side && rest > 3 * VECTOR_BYTES) {
        pool_channels(w, run, whole, whole + 1, type, average, 4);
    } else if (!side && rest > 2 * VECTOR_BYTES) {
        pool_channels(w, run, whole, whole + 1, type, average, 3);
    } else if (rest > VECTOR_BYTES) {
        pool_channels(w, run, whole, whole + 1, type, average, 2);
    } else if (rest) {
        pool_channels(w, run, bytes - VECTOR_BYTES, bytes - VECTOR_BYTES + 1, type, average, 1);
    }
}

INLINE void pool_sized(const window *w, const pixel_run *run, qrt_elem type, bool average)
{
    if (w->rows == 2 && w->columns == 2)
        pool_pixels(*w, *run, type, average, 2);
    else if (w->rows == 3 && w->columns == 3)
        pool_pixels(*w, *run, type, average, 3);
    else
        pool_pixels(*w, *run, type, average, 0);
}

INLINE void pool_typed(const window *w, const pixel_run *run, qrt_elem type, bool average)
{
    if (type == QRT_F32)
        pool_sized(w, run, QRT_F32, average);
    else if (type == QRT_I8)
        pool_sized(w, run, QRT_I8, average);
    else
        pool_sized(w, run, QRT_U8, average);
}

static void pool_run(const qrt_pool_args *a, taps rows, taps columns, const pixel_run *run)
{
    window w = {rows.count, columns.count,
                (size_t)a->down.dilation * (size_t)a->across.side * run->pixel_bytes,
                .column_step = (size_t)a->across.dilation * run->pixel_bytes};
    if (!a->average) {
        pool_typed(&w, run, a->type, false);
        return;
    }
    set_average(&w, a, (int32_t)(rows.count * columns.count), divisor_of(a, rows, columns));
    pool_typed(&w, run, a->type, true);
}

/* Makes `count` rows of the output from row `first`. `x` starts at row `top` of the input. */
static void pool_rows(const qrt_pool_args *a, const char *x, size_t top, char *y,
                      size_t pixel_bytes, size_t first, size_t count)
{
    const qrt_windows *across = &a->across;
    /* Windows before this one end inside the image. */
    const int32_t room =
        across->side + across->padding - (across->kernel - 1) * across->dilation - 1;
    const size_t inside = across->kernel && room >= 0 ? (size_t)(room / across->stride) + 1 : 0;
    for (size_t row = first; row < first + count; row++) {
        const taps rows = taps_of(&a->down, row);
        const char *line =
            x + (rows.count ? rows.first - top : 0) * (size_t)across->side * pixel_bytes;
        for (size_t column = 0; column < (size_t)across->count;) {
            const taps columns = taps_of(across, column);
            const bool whole = column < inside && columns.count == (size_t)across->kernel;
            const pixel_run run = {line + columns.first * pixel_bytes, y,
                                   whole ? min_size(inside, (size_t)across->count) - column : 1,
                                   (size_t)across->stride * pixel_bytes, pixel_bytes};
            pool_run(a, rows, columns, &run);
            column += run.count;
            y += run.count * pixel_bytes;
        }
    }
}

static bool is_direct(const qrt_pool_args *a)
{
    return a->channels_last && a->channels * qrt_elem_bits(a->type) / 8 >= VECTOR_BYTES / 2;
}

/* The most rows in a band, and its sizes in bytes. */
typedef struct band {
    size_t out_rows, in_rows, in_bytes, out_bytes;
} band;

static band band_of(const qrt_pool_args *a)
{
    const qrt_windows *w = &a->down;
    const size_t pixel_bytes = QRT_POOL_LANES * qrt_elem_bits(a->type) / 8;
    const size_t row_bytes = (size_t)a->across.side * pixel_bytes;
    const size_t step = (size_t)(w->kernel ? w->stride : (w->side + w->count - 1) / w->count);
    const size_t span = w->kernel ? (size_t)(w->kernel - 1) * (size_t)w->dilation + 1 : step + 1;
    /* Rows that two bands share are transposed twice, so a band is long beside them. */
    const size_t shared = w->kernel && span > step ? span - step : 0;
    band b = {.out_rows =
                  min_size((BAND_BYTES / row_bytes + 6 * shared) / step + 1, (size_t)w->count)};
    b.in_rows = min_size((b.out_rows - 1) * step + span, (size_t)w->side);
    b.in_bytes = b.in_rows * row_bytes;
    b.out_bytes = b.out_rows * (size_t)a->across.count * pixel_bytes;
    return b;
}

size_t qrt_pool_scratch_vector(const qrt_pool_args *args)
{
    if (is_direct(args))
        return 0;
    if (qrt_pools_narrow_pixels(args))
        return qrt_pool_narrow_pixels_scratch(args);
    if (qrt_pools_along_rows(args))
        return qrt_pool_along_rows_scratch(args);
    const band b = band_of(args);
    return b.in_bytes + b.out_bytes;
}

/* A group's pixels as rows, and its lanes as columns. */
static qrt_plane group_plane(const qrt_pool_args *a, const void *data, size_t group, size_t pixels)
{
    const size_t size = qrt_elem_bits(a->type) / 8;
    if (a->channels_last)
        return (qrt_plane){(char *)data + group * pixels * a->channels * size,
                           (ptrdiff_t)a->channels, 1};
    return (qrt_plane){(char *)data + group * QRT_POOL_LANES * pixels * size, 1, (ptrdiff_t)pixels};
}

typedef struct row_span {
    size_t top, count;
} row_span;

/* The rows of the input behind `count` rows of the output. */
static row_span rows_read(const qrt_windows *w, size_t first, size_t count)
{
    size_t top = SIZE_MAX, bottom = 0;
    for (size_t row = first; row < first + count; row++) {
        const taps rows = taps_of(w, row);
        const size_t end = rows.first + (rows.count - 1) * (size_t)w->dilation + 1;
        top = rows.count ? min_size(top, rows.first) : top;
        bottom = rows.count && end > bottom ? end : bottom;
    }
    return bottom ? (row_span){top, bottom - top} : (row_span){0, 0};
}

static void pool_band(const qrt_pool_args *a, qrt_plane x, qrt_plane y, size_t lanes, size_t first,
                      size_t count, qrt_plane in, qrt_plane out)
{
    const size_t size = qrt_elem_bits(a->type) / 8, width = (size_t)a->across.side;
    const row_span read = rows_read(&a->down, first, count);
    qrt_copy_plane_vector(size, read.count * width, lanes, in,
                          plane_from(x, read.top * width, 0, size));
    pool_rows(a, in.data, read.top, out.data, (size_t)in.row * size, first, count);
    qrt_copy_plane_vector(size, count * (size_t)a->across.count, lanes, y, out);
}

void qrt_pool_vector(const qrt_pool_args *args, size_t begin, size_t end, void *scratch)
{
    assert(begin <= end && end <= qrt_pool_groups(args) * (size_t)args->down.count);
    const qrt_pool_args *a = args;
    /* A larger factor could take a result past int32. */
    if (a->factor * (a->divisor ? (float)a->down.kernel * (float)a->across.kernel : 1) > 0x1p22f) {
        qrt_pool_scalar(a, begin, end, scratch);
        return;
    }
    const size_t size = qrt_elem_bits(a->type) / 8, rows = (size_t)a->down.count;
    const size_t width = (size_t)a->across.count,
                 pixels = (size_t)a->down.side * (size_t)a->across.side;
    const bool along_rows = qrt_pools_along_rows(a), narrow = qrt_pools_narrow_pixels(a);
    const band b = is_direct(a) || along_rows || narrow ? (band){.out_rows = rows} : band_of(a);
    for (size_t group = begin / rows, row = begin % rows; begin < end;) {
        const size_t count = min_size(min_size(b.out_rows, rows - row), end - begin);
        const qrt_plane x = group_plane(a, a->x, group, pixels);
        const qrt_plane y =
            plane_from(group_plane(a, a->y, group, rows * width), row * width, 0, size);
        const size_t lanes =
            a->channels_last
                ? a->channels
                : min_size(QRT_POOL_LANES, a->images * a->channels - group * QRT_POOL_LANES);
        const size_t padded =
            (lanes * size + VECTOR_BYTES - 1) / VECTOR_BYTES * VECTOR_BYTES / size;
        if (qrt_pools_in_strips(a))
            qrt_pool_in_strips(a, x.data, y.data);
        else if (is_direct(a))
            pool_rows(a, x.data, 0, y.data, lanes * size, row, count);
        else if (narrow)
            qrt_pool_narrow_pixels(a, (const float *)x.data, (float *)y.data, row, count, scratch);
        else if (along_rows)
            qrt_pool_along_rows(a, (const float *)x.data, (float *)y.data, lanes, row, count,
                                scratch);
        else
            pool_band(a, x, y, lanes, row, count, (qrt_plane){scratch, (ptrdiff_t)padded, 1},
                      (qrt_plane){(char *)scratch + b.in_bytes, (ptrdiff_t)padded, 1});
        begin += count;
        row += count;
        group += row == rows;
        row = row == rows ? 0 : row;
    }
}
