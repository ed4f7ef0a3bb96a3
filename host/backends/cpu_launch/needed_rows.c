/* Lets a layer skip padding whose kernels know nothing of it: each run of needed rows is a launch.
 */
#include "backends/cpu_launch/launch.h"

/* Each launch reads all the weights, which takes about as long as computing this many rows. */
#define SHORTEST_GAP 16

static qrt_tensor rows_of(const qrt_tensor *whole, size_t first, size_t count)
{
    const int last = whole->info.rank - 1;
    const int64_t pitch = qrt_form_pitch(&whole->info, last);
    qrt_tensor part = {.info = whole->info};
    part.info.rank = 2;
    part.info.shape[0] = (int64_t)count;
    part.info.shape[1] = whole->info.shape[last];
    part.info.strides[0] = pitch;
    part.info.strides[1] = 1;
    part.info.count = part.info.shape[0] * part.info.shape[1];
    const int64_t row_bytes = pitch * (int64_t)qrt_dtype_bytes(part.info.dtype);
    qrt_tensor_point(&part, whole->buffer, whole->offset + (int64_t)first * row_bytes);
    return part;
}

qrt_status qrt_host_run_needed_rows(qrt_queue *queue, const qrt_launch *launch,
                                    qrt_status (*run)(qrt_queue *queue, const qrt_launch *launch))
{
    const qrt_needed_rows *needed = launch->needed;
    const qrt_form *y = &launch->output->info;
    const size_t tokens = needed->samples * needed->length;
    const size_t rows_per_token = (size_t)(y->count / y->shape[y->rank - 1]) / tokens;
    qrt_launch part = *launch;
    part.needed = NULL;
    if (!rows_per_token) /* The layer's outputs are the positions. */
        return run(queue, &part);
    for (size_t i = 0; i < needed->count;) {
        const size_t first = (size_t)needed->rows[i];
        while (++i < needed->count && needed->rows[i] - needed->rows[i - 1] <= SHORTEST_GAP)
            continue;
        const size_t count = (size_t)needed->rows[i - 1] + 1 - first;
        qrt_tensor parts[QRT_MAX_INPUTS], *inputs[QRT_MAX_INPUTS] = {0};
        for (size_t k = 0; k < QRT_MAX_INPUTS; k++)
            if (launch->inputs[k]) {
                parts[k] =
                    rows_of(launch->inputs[k], first * rows_per_token, count * rows_per_token);
                inputs[k] = &parts[k];
            }
        qrt_tensor output = rows_of(launch->output, first * rows_per_token, count * rows_per_token);
        part.inputs = inputs;
        part.output = &output;
        part.work = launch->op->type->work(launch->op, inputs, &output.info);
        QRT_TRY(run(queue, &part));
    }
    return QRT_OK;
}
