#include "graph/quantize/channels.h"

#include "core/tensor.h"

#include <string.h>

qrt_status qrt_channels_create(const qrt_tensor_info *form, int axis, qrt_channels **out)
{
    const size_t count = (size_t)form->shape[axis];
    *out = qrt_calloc(1, sizeof **out + count * sizeof(qrt_channel));
    if (!*out)
        return QRT_ERR_MEMORY;
    (*out)->axis = axis;
    (*out)->count = count;
    return QRT_OK;
}

static void add_rows(qrt_channel *restrict channels, size_t count, const float *restrict x,
                     size_t rows)
{
    for (size_t row = 0; row < rows; row++, x += count)
        for (size_t c = 0; c < count; c++) {
            channels[c].least = QRT_MIN(channels[c].least, x[c]);
            channels[c].greatest = QRT_MAX(channels[c].greatest, x[c]);
            channels[c].sum += x[c];
            channels[c].squares += (double)x[c] * x[c];
            channels[c].nonzeros += x[c] != 0;
        }
}

qrt_status qrt_channels_observe(qrt_stream *stream, qrt_channels *channels, const qrt_tensor *x)
{
    if (!x->info.count)
        return QRT_OK;
    int order[QRT_MAX_RANK];
    for (int i = 0; i < x->info.rank; i++)
        order[i] = i == x->info.rank - 1 ? channels->axis : i + (i >= channels->axis);
    qrt_tensor *channels_last;
    QRT_TRY(qrt_tensor_permute(x, order, &channels_last));
    const size_t count = (size_t)x->info.count, rows = count / channels->count;
    float *values = qrt_malloc(count, sizeof *values);
    const qrt_status status =
        values ? qrt_tensor_read(stream, channels_last, values, count * sizeof *values)
               : QRT_ERR_MEMORY;
    if (status == QRT_OK) {
        add_rows(channels->items, channels->count, values, rows);
        channels->rows += (double)rows;
    }
    free(values);
    qrt_tensor_release(channels_last);
    return status;
}

void qrt_channels_add(qrt_channels *channels, const qrt_channels *more)
{
    for (size_t c = 0; c < channels->count; c++) {
        qrt_channel *to = &channels->items[c];
        const qrt_channel *from = &more->items[c];
        to->least = QRT_MIN(to->least, from->least);
        to->greatest = QRT_MAX(to->greatest, from->greatest);
        to->sum += from->sum;
        to->squares += from->squares;
        to->nonzeros += from->nonzeros;
    }
    channels->rows += more->rows;
}

void qrt_channels_reset(qrt_channels *channels)
{
    memset(channels->items, 0, channels->count * sizeof(qrt_channel));
    channels->rows = 0;
}
