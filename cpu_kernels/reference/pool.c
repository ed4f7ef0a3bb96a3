/* The oracle of pooling. */
#include "cpu_kernels/pointwise.h"
#include "cpu_kernels/reference/scalar.h"

#include <math.h>

/* Positions from `begin` up to `end`, in steps of the dilation, with those in the padding. */
typedef struct span {
    int64_t begin, end;
} span;

static span window(const qrt_windows *w, int64_t index)
{
    if (!w->kernel)
        return (span){index * w->side / w->count,
                      ((index + 1) * w->side + w->count - 1) / w->count};
    const int64_t begin = index * w->stride - w->padding;
    const int64_t end = begin + (int64_t)w->kernel * w->dilation, edge = w->side + w->padding;
    return (span){begin, end < edge ? end : edge};
}

static size_t position(const qrt_pool_args *a, size_t plane, size_t pixel, size_t pixels)
{
    if (!a->channels_last)
        return plane * pixels + pixel;
    return (plane / a->channels * pixels + pixel) * a->channels + plane % a->channels;
}

typedef struct totals {
    float greatest, sum;
    int64_t steps, count;
} totals;

static totals total_window(const qrt_pool_args *a, size_t plane, span rows, span columns)
{
    const int64_t height = a->down.side, width = a->across.side;
    totals t = {.greatest = -INFINITY};
    for (int64_t j = columns.begin; j < columns.end && j < width; j += a->across.dilation) {
        float column_sum = 0;
        for (int64_t i = rows.begin; i < rows.end && i < height; i += a->down.dilation) {
            if (i < 0 || j < 0)
                continue;
            const size_t at = position(a, plane, (size_t)(i * width + j), (size_t)(height * width));
            const float value = a->type == QRT_F32 ? qrt_scalar_load(a->x, QRT_F32, at)
                                                   : (float)qrt_scalar_load_code(a->x, a->type, at);
            t.greatest = value > t.greatest || isnan(value) ? value : t.greatest;
            column_sum += value;
            t.steps += a->type == QRT_F32 ? 0 : (int64_t)value - a->in_zero_point;
            t.count++;
        }
        t.sum += column_sum;
    }
    return t;
}

static void pool_window(const qrt_pool_args *a, size_t plane, size_t row, size_t column)
{
    const span rows = window(&a->down, (int64_t)row), columns = window(&a->across, (int64_t)column);
    const totals t = total_window(a, plane, rows, columns);
    const int64_t padded = (rows.end - rows.begin) * (columns.end - columns.begin);
    const float divisor = (float)(a->divisor ? a->divisor : a->exclude_padding ? t.count : padded);
    const size_t width = (size_t)a->across.count;
    const size_t at = position(a, plane, row * width + column, (size_t)a->down.count * width);
    if (a->type == QRT_F32)
        qrt_scalar_store(a->y, QRT_F32, at, a->average ? t.sum / divisor : t.greatest + 0.0f);
    else if (a->average)
        qrt_scalar_store_code(a->y, a->type, at, (float)t.steps * (a->factor / divisor),
                              a->out_zero_point, INT32_MIN);
    else
        qrt_scalar_store_code(a->y, a->type, at, t.greatest, 0, INT32_MIN);
}

void qrt_pool_scalar(const qrt_pool_args *args, size_t begin, size_t end, void *scratch)
{
    (void)scratch;
    const size_t rows = (size_t)args->down.count, planes = args->images * args->channels;
    const size_t together = args->channels_last ? args->channels : QRT_POOL_LANES;
    for (size_t unit = begin; unit < end; unit++) {
        const size_t first = unit / rows * together;
        for (size_t plane = first; plane < first + together && plane < planes; plane++)
            for (size_t column = 0; column < (size_t)args->across.count; column++)
                pool_window(args, plane, unit % rows, column);
    }
}
