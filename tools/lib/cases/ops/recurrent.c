#include "cases/operands.h"

#include "common/cli.h"

#include <math.h>

typedef struct sequences {
    qrt_recurrent_params params;
    qrt_dtype weight_dtype;
    int64_t steps, batch, hidden;
} sequences;

static int64_t gates_of(qrt_cell cell)
{
    return cell == QRT_CELL_LSTM ? 4 : cell < QRT_CELL_TANH ? 3 : 1;
}

static void add_rows(case_rng *rng, const sequences *s, int64_t rows, int64_t width, bool awkward,
                     size_t slot, op_case *c)
{
    operand x = {QRT_FLOAT32, {3, {s->batch, s->batch, width}}, .awkward = awkward};
    x.extents.sizes[s->params.batch_first] = rows;
    add_operand(rng, &x, slot, c);
}

/* The weights are small enough that the gates do not saturate. */
static qrt_status make_op(case_rng *rng, const sequences *s, op_case *c)
{
    const int64_t shape[] = {gates_of(s->params.cell) * s->hidden, s->hidden};
    const float size = 1 / sqrtf((float)s->hidden);
    const bool coded = s->weight_dtype == QRT_INT8;
    qrt_tensor *values, *bias;
    cli_check(qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = s->weight_dtype, .rank = 2, .shape = shape,
                   .qparams = coded ? &(qrt_qparams){.scale = size / 127} : NULL),
        &values));
    cli_check(qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 1, .shape = shape), &bias));
    void *data = qrt_tensor_describe(values)->data;
    if (coded)
        draw_bytes(rng, data, (size_t)(shape[0] * shape[1]));
    for (int64_t i = 0; !coded && i < shape[0] * shape[1]; i++)
        ((float *)data)[i] = draw_float(rng, -size, size);
    draw_plain_floats(rng, qrt_tensor_describe(bias)->data, shape[0]);
    qrt_weights *weights;
    cli_check(qrt_weights_create(values, QRT_PARAMS(qrt_weights_params, .bias = bias), &weights));
    const qrt_status status = qrt_recurrent_create(weights, &s->params, &c->op);
    qrt_weights_release(weights);
    qrt_tensor_release(values);
    qrt_tensor_release(bias);
    case_describe(c, ", cell %d with %s weights%s", (int)s->params.cell,
                  qrt_dtype_name(s->weight_dtype), s->params.batch_first ? ", batch first" : "");
    return status;
}

static void add_lengths(case_rng *rng, const sequences *s, op_case *c)
{
    const qrt_dtype dtype = one_in(rng, 2) ? QRT_INT32 : QRT_INT64;
    void *lengths = case_add_input(c, 2, dtype, &(case_extents){1, {s->batch}});
    for (int64_t i = 0; i < s->batch; i++)
        store_bits(lengths, i, dtype_bytes(dtype), (uint64_t)draw_int(rng, 0, s->steps));
    c->bad_data = s->batch && one_in(rng, 6);
    if (c->bad_data)
        store_bits(lengths, draw_int(rng, 0, s->batch - 1), dtype_bytes(dtype),
                   (uint64_t)(one_in(rng, 2) ? -1 : s->steps + 1));
}

static qrt_status random_case(case_source *source, qrt_dtype dtype, op_case *c)
{
    case_rng *rng = &source->rng;
    sequences s = {.params.size = sizeof s.params};
    s.params.cell = (qrt_cell)draw_int(rng, QRT_CELL_LSTM, QRT_CELL_RELU);
    s.params.reverse = one_in(rng, 2);
    s.params.batch_first = one_in(rng, 2);
    s.weight_dtype = one_in(rng, 2) ? dtype : QRT_INT8;
    s.hidden = draw_size(rng, 1, source->small ? 20 : 200);
    s.steps = draw_int(rng, 0, s.hidden > 40 || source->small ? 3 : 9);
    s.batch = one_in(rng, 16) ? 0 : draw_size(rng, 1, source->small ? 3 : 20);
    const bool awkward = one_in(rng, 6);
    add_rows(rng, &s, s.steps, gates_of(s.params.cell) * s.hidden, awkward, 0, c);
    if (one_in(rng, 2))
        add_rows(rng, &s, s.params.cell == QRT_CELL_LSTM ? 2 : 1, s.hidden, awkward, 1, c);
    if (one_in(rng, 2))
        add_lengths(rng, &s, c);
    return make_op(rng, &s, c);
}

/* An LSTM whose output has the shape [steps, batch, hidden]. */
static qrt_status shaped_case(case_rng *rng, const case_shape *shape, op_case *c)
{
    const int64_t *sizes = shape->extents.sizes;
    if (shape->extents.rank != 3 || !sizes[2])
        cli_usage_error("recurrent takes a shape of steps, batch and hidden units");
    const sequences s = {{.size = sizeof s.params}, QRT_FLOAT32, sizes[0], sizes[1], sizes[2]};
    add_rows(rng, &s, s.steps, 4 * s.hidden, false, 0, c);
    return make_op(rng, &s, c);
}

static const case_shape shapes[] = {
    {.dtype = QRT_FLOAT32, .extents = {3, {50, 1, 128}}},
    {.dtype = QRT_FLOAT32, .extents = {3, {50, 32, 128}}},
    {0},
};

const case_generator recurrent_cases = {
    .op = "recurrent",
    .random = random_case,
    .shaped = shaped_case,
    .options = "dtype shape ",
    .shapes = shapes,
};
