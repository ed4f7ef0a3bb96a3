/* A recurrent layer on the host. Each step is a run of a linear layer, and then of the cell. The
 * states stay in the last rows of the result. */
#include "cpu_kernels/recurrent.h"

#include "backends/cpu_launch/launch.h"
#include "cpu_kernels/microkernels.h"
#include "ops/recurrent.h"

#include <string.h>

#define SAME(name) ((int)QRT_STEP_##name == (int)QRT_CELL_##name)
_Static_assert(SAME(LSTM) && SAME(GRU) && SAME(GRU_RESET_FIRST) && SAME(TANH) && SAME(RELU),
               "qrt_cell_step must have the values of qrt_cell");

static qrt_tensor matrix_at(const float *data, int64_t rows, int64_t columns, int64_t pitch)
{
    return (qrt_tensor){.info = {.dtype = QRT_FLOAT32,
                                 .rank = 2,
                                 .shape = {rows, columns},
                                 .strides = {pitch, 1},
                                 .count = rows * columns,
                                 .data = (void *)data}};
}

typedef struct recurrent_job {
    qrt_queue *queue;
    const qrt_recurrent_op *op;
    int64_t steps, batch;
    const float *x; /* This pointer and the next are at time step 0. */
    float *y;
    int64_t x_step, y_step;
    qrt_range_kernel kernel;
    qrt_cell_args args;
} recurrent_job;

/* `rows` lie as the states do. The last two are as in qrt_host_repeat_dense(). */
static qrt_status multiply(recurrent_job *job, const float *rows, const float *sums, int64_t count,
                           qrt_status (*after)(void *job, size_t number))
{
    const qrt_recurrent_op *op = job->op;
    const int64_t width = op->gates * op->hidden;
    qrt_tensor input = matrix_at(rows, job->batch, op->hidden, (int64_t)job->args.y_stride);
    qrt_tensor output = matrix_at(sums, job->batch, width, width);
    qrt_tensor *inputs[QRT_MAX_INPUTS] = {&input};
    const qrt_launch launch = {.op = op->product,
                               .inputs = inputs,
                               .input_count = QRT_MAX_INPUTS,
                               .output = &output,
                               .work = op->product->type->work(op->product, inputs, &output.info)};
    return qrt_host_repeat_dense(job->queue, &launch, (size_t)count, after, job);
}

static qrt_status finish_step(void *arg, size_t number)
{
    recurrent_job *job = arg;
    const qrt_recurrent_op *op = job->op;
    const qrt_work work = {.values =
                               (double)(job->batch * op->gates * op->hidden) * QRT_GATE_VALUES};
    qrt_cell_args *args = &job->args;
    args->step = op->reverse ? job->steps - 1 - (int64_t)number : (int64_t)number;
    args->x = job->x + args->step * job->x_step;
    args->y = job->y + args->step * job->y_step;
    if (op->cell == QRT_CELL_GRU_RESET_FIRST) {
        qrt_cell_args reset = *args;
        reset.cell = QRT_STEP_RESET;
        qrt_host_run_range(job->queue, &work, job->kernel, &reset, (size_t)job->batch, 1);
        QRT_TRY(multiply(job, args->y, args->reset_sums, 1, NULL));
    }
    qrt_host_run_range(job->queue, &work, job->kernel, args, (size_t)job->batch, 1);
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
    const qrt_microkernels *fast = qrt_host_of(queue)->kernels.microkernels;
    recurrent_job job = {.queue = queue,
                         .op = op,
                         .steps = steps,
                         .batch = batch,
                         .x = x->data,
                         .y = y->data,
                         .x_step = in.step,
                         .y_step = out.step,
                         .kernel = fast ? fast->advance_cells : qrt_cell_scalar,
                         .args = args};
    return multiply(&job, args.h, args.sums, steps, finish_step);
}

const qrt_kernel_entry qrt_host_recurrent_entry = {.run = run};
