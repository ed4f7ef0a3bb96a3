#include "ops/linear_4bit.h"

#include "backends/cpu_launch/launch.h"
#include "cpu_kernels/microkernels.h"

/* Larger inputs are processed in chunks of rows, so that their codes stay in the cache. */
#define MAX_CODED_BYTES ((size_t)1 << 20)

typedef struct packed_strips {
    qrt_cached base;
    qrt_piece strips; /* Empty for the oracle. */
} packed_strips;

static void destroy(qrt_cached *cached)
{
    qrt_piece_free(((packed_strips *)cached)->strips);
    free(cached);
}

static qrt_status prepare(qrt_queue *queue, const qrt_op *base, qrt_cached **out)
{
    const qrt_linear_4bit_op *op = (const qrt_linear_4bit_op *)base;
    const qrt_microkernels *fast = qrt_host_of(queue)->kernels.microkernels;
    packed_strips *packed = qrt_calloc(1, sizeof *packed);
    if (!packed)
        return QRT_ERR_MEMORY;
    if (fast) {
        const size_t bytes = qrt_4bit_strips_bytes(op, fast->linear_4bit.strip_width);
        if (qrt_piece_alloc(&qrt_host_of(queue)->open_slab, bytes, &packed->strips) != QRT_OK) {
            free(packed);
            return QRT_ERR_MEMORY;
        }
        qrt_pack_4bit_strips(op, fast->linear_4bit.strip_width, packed->strips.data);
    }
    packed->base.destroy = destroy;
    *out = &packed->base;
    return QRT_OK;
}

static void run_turn(qrt_queue *queue, const qrt_work *work, const qrt_4bit_args *args)
{
    const qrt_microkernels *fast = qrt_host_of(queue)->kernels.microkernels;
    if (!fast) {
        qrt_host_run_range(queue, work, qrt_linear_4bit_scalar, args, args->rows, 1);
        return;
    }
    const double values = (double)(args->rows * args->inputs);
    const qrt_work coding = {.bytes = values * (sizeof(float) + 1), .values = values};
    const size_t units = qrt_ceil_div(args->rows, QRT_4BIT_BLOCK_ROWS) *
                         qrt_ceil_div(args->outputs, fast->linear_4bit.strip_width);
    qrt_host_run_range(queue, &coding, fast->linear_4bit.quantize_rows, args, args->rows, 1);
    qrt_host_run_range(queue, work, fast->linear_4bit.multiply, args, units, 1);
}

static qrt_status run(qrt_queue *queue, const qrt_launch *launch)
{
    if (launch->needed)
        return qrt_host_run_needed_rows(queue, launch, run);
    const qrt_linear_4bit_op *op = (const qrt_linear_4bit_op *)launch->op;
    const void *strips = ((const packed_strips *)launch->prepared)->strips.data;
    qrt_4bit_args args = {.weights = strips ? strips : op->weights->info.data,
                          .bias = op->bias,
                          .input_scale = op->input_scale,
                          .input_shift = op->input_shift,
                          .inputs = (size_t)op->inputs,
                          .outputs = (size_t)op->outputs,
                          .groups = (size_t)op->groups,
                          .group_size = (size_t)op->group_size,
                          .relu = op->relu};
    const size_t rows = (size_t)launch->output->info.count / args.outputs;
    const size_t pitch = qrt_4bit_coded_pitch(&args);
    const size_t turn =
        QRT_MIN(rows, qrt_round_up(MAX_CODED_BYTES / pitch + 1, QRT_4BIT_BLOCK_ROWS));
    args.coded = qrt_host_scratch(queue, turn * pitch);
    if (!args.coded)
        return QRT_ERR_MEMORY;
    for (size_t first = 0; first < rows; first += turn) {
        args.rows = QRT_MIN(turn, rows - first);
        args.x = (const float *)launch->inputs[0]->info.data + first * args.inputs;
        args.y = (float *)launch->output->info.data + first * args.outputs;
        if (launch->inputs[1])
            args.residual = (const float *)launch->inputs[1]->info.data + first * args.outputs;
        qrt_work work = launch->work;
        work.values *= (double)args.rows / (double)rows;
        run_turn(queue, &work, &args);
    }
    return QRT_OK;
}

const qrt_kernel_entry qrt_host_linear_4bit_entry = {.prepare = prepare, .run = run};
