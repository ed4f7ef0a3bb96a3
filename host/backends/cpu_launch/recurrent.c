/* A recurrent layer on the host. Each step is a run of a linear layer, and then of the cell. The
 * states stay in the last rows of the result. */
#include "cpu_kernels/recurrent.h"

#include "backends/cpu_launch/launch.h"
#include "ops/recurrent.h"

#include <string.h>

#define SAME(name) ((int)QRT_STEP_##name == (int)QRT_CELL_##name)
_Static_assert(SAME(LSTM) && SAME(GRU) && SAME(GRU_RESET_FIRST) && SAME(TANH) && SAME(RELU),
               "qrt_cell_step must have the values of qrt_cell");

extern const qrt_kernel_entry qrt_host_dense_entry;

static qrt_tensor matrix_at(const float *data, int64_t rows, int64_t columns, int64_t pitch)
{
    return (qrt_tensor){.info = {.dtype = QRT_FLOAT32,
                                 .rank = 2,
                                 .shape = {rows, columns},
                                 .strides = {pitch, 1},
                                 .count = rows * columns,
                                 .data = (void *)data}};
}

static qrt_status multiply(qrt_queue *queue, const qrt_recurrent_op *op, qrt_tensor rows,
                           const float *sums)
{
    const int64_t width = op->gates * op->hidden;
    qrt_tensor *inputs[QRT_MAX_INPUTS] = {&rows};
    qrt_tensor output = matrix_at(sums, rows.info.shape[0], width, width);
    const qrt_launch launch = {.op = op->product,
                               .inputs = inputs,
                               .input_count = QRT_MAX_INPUTS,
                               .output = &output,
                               .work = op->product->type->work(op->product, inputs, &output.info)};
    return qrt_host_dense_entry.run(queue, &launch);
}

static qrt_status run_step(qrt_queue *queue, const qrt_recurrent_op *op, const qrt_cell_args *args,
                           int64_t batch)
{
    const qrt_range_kernel kernel = QRT_KERNEL(queue, cell);
    const qrt_work work = {.values = (double)(batch * op->gates * op->hidden) * QRT_GATE_VALUES};
    const int64_t pitch = (int64_t)args->y_stride;
    QRT_TRY(multiply(queue, op, matrix_at(args->h, batch, op->hidden, pitch), args->sums));
    if (op->cell == QRT_CELL_GRU_RESET_FIRST) {
        qrt_cell_args reset = *args;
        reset.cell = QRT_STEP_RESET;
        qrt_host_run_range(queue, &work, kernel, &reset, (size_t)batch, 1);
        QRT_TRY(
            multiply(queue, op, matrix_at(args->y, batch, op->hidden, pitch), args->reset_sums));
    }
    qrt_host_run_range(queue, &work, kernel, args, (size_t)batch, 1);
    return QRT_OK;
}

static void set_first_state(const qrt_recurrent_op *op, const qrt_tensor *state, int64_t batch,
                            float *to, qrt_step_strides to_strides)
{
    const qrt_step_strides from = state ? qrt_step_strides_of(op, &state->info) : to_strides;
    const size_t bytes = (size_t)op->hidden * sizeof(float);
    for (int64_t i = 0; i < op->states; i++)
        for (int64_t sample = 0; sample < batch; sample++) {
            float *row = to + i * to_strides.step + sample * to_strides.sample;
            if (state)
                memcpy(row, (float *)state->info.data + i * from.step + sample * from.sample,
                       bytes);
            else
                memset(row, 0, bytes);
        }
}

static qrt_status run(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_recurrent_op *op = (const qrt_recurrent_op *)launch->op;
    if (launch->op->type->diagnose(launch->op, launch->inputs) != QRT_OK) {
        queue->records[launch->first_record] = 1;
        return QRT_OK;
    }
    const qrt_tensor_info *x = &launch->inputs[0]->info, *y = &launch->output->info;
    const qrt_tensor *lengths = launch->inputs[QRT_RECURRENT_LENGTHS];
    const int64_t steps = x->shape[op->batch_first], batch = x->shape[!op->batch_first];
    const qrt_step_strides in = qrt_step_strides_of(op, x), out = qrt_step_strides_of(op, y);
    const size_t sums = (size_t)(batch * op->gates * op->hidden);
    const size_t products = op->cell == QRT_CELL_GRU_RESET_FIRST ? 2 : 1;
    void *scratch = qrt_host_outer_scratch(queue, products * sums * sizeof(float) + QRT_CACHE_LINE);
    if (!scratch)
        return QRT_ERR_MEMORY;
    qrt_cell_args args = {.cell = (qrt_cell_step)op->cell,
                          .hidden = (size_t)op->hidden,
                          .gates = (size_t)op->gates,
                          .sums = qrt_align_to_line(scratch),
                          .h = (float *)y->data + steps * out.step,
                          .x_stride = (size_t)in.sample,
                          .y_stride = (size_t)out.sample,
                          .lengths = lengths ? lengths->info.data : NULL,
                          .wide_lengths = lengths && lengths->info.dtype == QRT_INT64};
    args.reset_sums = args.sums + (products - 1) * sums;
    args.c = args.h + (op->states - 1) * out.step;
    set_first_state(op, launch->inputs[QRT_RECURRENT_STATE], batch, args.h, out);
    for (int64_t i = 0; i < steps; i++) {
        args.step = op->reverse ? steps - 1 - i : i;
        args.x = (const float *)x->data + args.step * in.step;
        args.y = (float *)y->data + args.step * out.step;
        QRT_TRY(run_step(queue, op, &args, batch));
    }
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_recurrent_entry = {.run = run};
