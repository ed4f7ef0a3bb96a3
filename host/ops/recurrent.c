#include "ops/recurrent.h"

#include "core/text.h"
#include "ops/operands.h"
#include "ops/shaping.h"

extern const qrt_op_class qrt_recurrent_class;

const char *const qrt_cell_names[] = {"lstm", "gru", "gru_reset_first", "tanh", "relu", NULL};

qrt_status qrt_recurrent_create(const qrt_weights *weights, const qrt_recurrent_params *params,
                                qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(weights);
    qrt_recurrent_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_check_within("cell", (int)p.cell, QRT_CELL_LSTM, QRT_CELL_RELU));
    const qrt_weights_info *w = &weights->info;
    const int64_t gates = p.cell == QRT_CELL_LSTM ? 4 : p.cell < QRT_CELL_TANH ? 3 : 1;
    if (w->rank != 2 || w->outputs != gates * w->inputs)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the weights have rank %d, %" PRId64 " outputs and %" PRId64
                        " inputs; the cell \"%s\" takes [%" PRId64 " * H, H]",
                        w->rank, w->outputs, w->inputs, qrt_cell_names[p.cell], gates);
    qrt_recurrent_op *op = qrt_op_alloc(&qrt_recurrent_class, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->base.record_count = 1;
    op->cell = p.cell;
    op->reverse = p.reverse;
    op->batch_first = p.batch_first;
    op->hidden = w->inputs;
    op->gates = gates;
    op->states = p.cell == QRT_CELL_LSTM ? 2 : 1;
    op->weights = (qrt_weights *)weights;
    return qrt_op_complete(qrt_linear_create(weights, NULL, &op->product), &op->base, out);
}

static qrt_status check_state(const qrt_recurrent_op *op, const qrt_form *state, int64_t batch)
{
    int64_t shape[] = {batch, batch, op->hidden};
    shape[op->batch_first] = op->states;
    qrt_form wanted;
    qrt_form_init(&wanted, QRT_FLOAT32, 3, shape);
    QRT_TRY(qrt_check_dtype("the state's dtype", state->dtype, QRT_FLOAT32_ONLY));
    if (qrt_form_same_shape(state, &wanted))
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "the state has shape %s; it must be %s",
                    qrt_format_shape(state->rank, state->shape).data,
                    qrt_format_shape(3, shape).data);
}

static qrt_status check_lengths(const qrt_form *lengths, int64_t batch)
{
    QRT_TRY(qrt_check_dtype("the lengths' dtype", lengths->dtype, QRT_INDEX_DTYPES));
    if (lengths->rank == 1 && lengths->count == batch)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "the lengths have shape %s; it must be [%" PRId64 "]",
                    qrt_format_shape(lengths->rank, lengths->shape).data, batch);
}

static qrt_status infer(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_recurrent_op *op = (const qrt_recurrent_op *)base;
    const qrt_form *x = &inputs[0]->info;
    QRT_TRY(qrt_check_dtype("the input's dtype", x->dtype, QRT_FLOAT32_ONLY));
    if (x->rank != 3 || x->shape[2] != op->gates * op->hidden)
        return qrt_fail(QRT_ERR_ARGUMENT, "the input has shape %s; it must be [%s, %" PRId64 "]",
                        qrt_format_shape(x->rank, x->shape).data, op->batch_first ? "B, T" : "T, B",
                        op->gates * op->hidden);
    const int64_t batch = x->shape[!op->batch_first];
    if (inputs[QRT_RECURRENT_STATE])
        QRT_TRY(check_state(op, &inputs[QRT_RECURRENT_STATE]->info, batch));
    if (inputs[QRT_RECURRENT_LENGTHS])
        QRT_TRY(check_lengths(&inputs[QRT_RECURRENT_LENGTHS]->info, batch));
    QRT_TRY(qrt_check_within("the number of steps", x->shape[op->batch_first], 0, INT32_MAX));
    qrt_form_init(output, QRT_FLOAT32, 3, x->shape);
    output->shape[op->batch_first] += op->states;
    output->shape[2] = op->hidden;
    return qrt_form_row_major(output);
}

static void shape(const qrt_shaping *s, qrt_length *out)
{
    const qrt_recurrent_op *op = (const qrt_recurrent_op *)s->op;
    qrt_fix_last_axis(s, out);
    out[op->batch_first] = qrt_length_plus(s->lengths, out[op->batch_first], op->states);
}

static int independent_axis(const qrt_op *op, const qrt_axis_query *query)
{
    const int batch = !((const qrt_recurrent_op *)op)->batch_first;
    return query->axis == (query->input == QRT_RECURRENT_LENGTHS ? 0 : batch) ? batch : QRT_NO_AXIS;
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    qrt_work total = qrt_elementwise_work(op, inputs, output);
    const qrt_weights_info *w = &((const qrt_recurrent_op *)op)->weights->info;
    const double products = (double)w->inputs / (w->dtype == QRT_INT8 ? 4 : 2);
    total.values = (double)inputs[0]->info.count * (QRT_GATE_VALUES + products);
    return total;
}

static qrt_status diagnose(const qrt_op *base, qrt_tensor *const *inputs)
{
    const qrt_tensor *lengths = inputs[QRT_RECURRENT_LENGTHS];
    const int64_t steps = inputs[0]->info.shape[((const qrt_recurrent_op *)base)->batch_first];
    for (int64_t i = 0; lengths && i < lengths->info.count; i++) {
        const int64_t length = qrt_integer_at(lengths->info.data, lengths->info.dtype, i);
        if (length < 0 || length > steps)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "lengths[%" PRId64 "] is %" PRId64 "; it must be 0 to %" PRId64, i,
                            length, steps);
    }
    return QRT_OK;
}

static void destroy(qrt_op *op)
{
    qrt_op_release(((qrt_recurrent_op *)op)->product);
}

#define FIELD(name) .offset = offsetof(qrt_recurrent_op, name)

const qrt_op_class qrt_recurrent_class = {
    .name = "recurrent",
    .dtypes = QRT_FLOAT32_ONLY,
    .attributes =
        (const qrt_attribute[]){
            {"cell", QRT_ATTRIBUTE_ENUM, FIELD(cell), .names = qrt_cell_names},
            {"weights", QRT_ATTRIBUTE_WEIGHTS, FIELD(weights)},
            {"reverse", QRT_ATTRIBUTE_BOOL, FIELD(reverse)},
            {"batch_first", QRT_ATTRIBUTE_BOOL, FIELD(batch_first)},
            {0},
        },
    .input_names = {"x", "state", "lengths"},
    .required_inputs = 1,
    .operands = QRT_ROW_MAJOR,
    .shape = shape,
    .independent_axis = independent_axis,
    .role = QRT_ROLE_RECURRENT,
    .infer = infer,
    .work = work,
    .diagnose = diagnose,
    .destroy = destroy,
};
