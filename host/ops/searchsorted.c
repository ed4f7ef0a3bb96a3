#include "ops/searchsorted.h"

#include "core/text.h"
#include "ops/shaping.h"

#include <math.h>
#include <string.h>

extern const qrt_op_class qrt_bucketize_class;

/* The two ops take their inputs in opposite orders. */
static size_t sorted_input(const qrt_op *op)
{
    return op->type == &qrt_bucketize_class;
}

qrt_sorted_operands qrt_sorted_operands_of(const qrt_op *op, qrt_tensor *const *inputs)
{
    const qrt_tensor *sorted = inputs[sorted_input(op)], *values = inputs[!sorted_input(op)];
    const int last = sorted->info.rank - 1;
    return (qrt_sorted_operands){sorted, values, (size_t)sorted->info.shape[last],
                                 (size_t)(last ? values->info.shape[last] : values->info.count)};
}

static qrt_status infer(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const size_t which = sorted_input(op);
    const char *const *names = op->type->input_names;
    const qrt_form *sorted = &inputs[which]->info, *values = &inputs[!which]->info;
    QRT_TRY(qrt_check_dtype("the inputs' dtype", sorted->dtype, op->type->dtypes));
    if (values->dtype != sorted->dtype)
        return qrt_fail(QRT_ERR_TYPE, "%s is %s and %s is %s; they must have one dtype",
                        names[which], qrt_dtype_name(sorted->dtype), names[!which],
                        qrt_dtype_name(values->dtype));
    const int last = sorted->rank - 1;
    const bool has_own_rows = last > 0 && values->rank == sorted->rank &&
                              !memcmp(sorted->shape, values->shape, (size_t)last * sizeof(int64_t));
    if (last && !has_own_rows)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "%s has shape %s and %s has %s; %s must have one axis, or differ from %s "
                        "only in its last",
                        names[which], qrt_format_shape(sorted->rank, sorted->shape).data,
                        names[!which], qrt_format_shape(values->rank, values->shape).data,
                        names[which], names[!which]);
    QRT_TRY(qrt_check_within("the sequence's length", sorted->shape[last], 0, INT32_MAX));
    qrt_form_init(output, QRT_INT64, values->rank, values->shape);
    return qrt_form_row_major(output);
}

static void shape(const qrt_shaping *s, qrt_length *out)
{
    memcpy(out, qrt_operand_shape(s, !sorted_input(s->op))->lengths, QRT_MAX_RANK * sizeof *out);
}

static int independent_axis(const qrt_op *op, const qrt_axis_query *query)
{
    return query->input == sorted_input(op) ? qrt_axis_unless(query, -1) : query->axis;
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    const qrt_sorted_operands operands = qrt_sorted_operands_of(op, inputs);
    return (qrt_work){.bytes =
                          (double)(qrt_form_bytes(&operands.values->info) + qrt_form_bytes(output)),
                      .values = 10 * log2((double)operands.length + 2) * (double)output->count};
}

static const qrt_attribute attributes[] = {
    {"right", QRT_ATTRIBUTE_BOOL, offsetof(qrt_searchsorted_op, right), .use = QRT_OPTIONAL},
    {0},
};

#define SEARCHES                                                                                   \
    .dtypes = QRT_ANY_NUMBER_DTYPES, .keeps_float64 = true, .attributes = attributes,              \
    .required_inputs = 2, .size = sizeof(qrt_searchsorted_op), .shape = shape, .infer = infer,     \
    .work = work, .independent_axis = independent_axis

const qrt_op_class qrt_searchsorted_class = {
    .name = "searchsorted",
    .doc = "For each value, how many of the sorted ones are less, or with `right`, not greater.\n\n"
           "`sorted` is one sequence, or has one for each row of `values`.",
    .input_names = {"sorted", "values"},
    SEARCHES,
};

const qrt_op_class qrt_bucketize_class = {
    .name = "bucketize",
    .doc = "The bucket of each value: searchsorted(boundaries, x, right).",
    .input_names = {"x", "boundaries"},
    SEARCHES,
};
