#include "ops/sort.h"

#include "ops/shaping.h"

static qrt_status infer(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_sort_op *op = (const qrt_sort_op *)base;
    const qrt_form *x = &inputs[0]->info;
    int axis;
    QRT_TRY(qrt_check_dtype("the input's dtype", x->dtype, base->type->dtypes));
    QRT_TRY(qrt_resolve_axis(op->axis, x->rank, &axis));
    QRT_TRY(qrt_check_within("the axis's length", x->shape[axis], 0, INT32_MAX));
    qrt_form_init(output, QRT_INT64, x->rank, x->shape);
    if (base->type == &qrt_topk_class) {
        QRT_TRY(qrt_check_within("k", op->k, 0, x->shape[axis]));
        output->shape[axis] = op->k;
    }
    return qrt_form_row_major(output);
}

static void shape_topk(const qrt_shaping *s, qrt_length *out)
{
    const qrt_sort_op *op = (const qrt_sort_op *)s->op;
    qrt_keep_shape(s, out);
    out[qrt_axis_from_first(op->axis, s->example->rank)] = qrt_length_number(s->lengths, op->k);
}

static int independent_axis(const qrt_op *op, const qrt_axis_query *query)
{
    return qrt_axis_unless(query, ((const qrt_sort_op *)op)->axis);
}

/* Every value is compared, and those that are kept are sorted. */
static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    qrt_work total = qrt_elementwise_work(op, inputs, output);
    total.values = 3 * (double)inputs[0]->info.count + 100 * (double)output->count;
    return total;
}

/* clang-format off */
#define FIELD(name, type, field, ...) {name, QRT_ATTRIBUTE_##type, offsetof(qrt_sort_op, field), __VA_ARGS__}
/* clang-format on */

#define SORTS                                                                                      \
    .dtypes = QRT_ANY_NUMBER_DTYPES, .keeps_float64 = true, .input_names = {"x"},                  \
    .required_inputs = 1, .size = sizeof(qrt_sort_op), .infer = infer, .work = work,               \
    .independent_axis = independent_axis
#define ORDER                                                                                      \
    "\n\nEqual values stay in the order of their positions. NaN is greater than any number."

static const qrt_attribute topk_attributes[] = {
    FIELD("k", INTEGER, k, .use = QRT_REQUIRED),
    FIELD("axis", INTEGER, axis, QRT_OPTIONAL, .fallback = -1),
    FIELD("largest", BOOL, descending, QRT_OPTIONAL, .fallback = 1),
    {0},
};

const qrt_op_class qrt_topk_class = {
    .name = "topk",
    .with_values = "topk",
    .doc = "The positions of the k greatest values along an axis, or else of the least, best "
           "first." ORDER,
    .attributes = topk_attributes,
    .shape = shape_topk,
    SORTS,
};

static const qrt_attribute argsort_attributes[] = {
    FIELD("axis", INTEGER, axis, QRT_OPTIONAL, .fallback = -1),
    FIELD("descending", BOOL, descending, .use = QRT_OPTIONAL),
    {0},
};

const qrt_op_class qrt_argsort_class = {
    .name = "argsort",
    .with_values = "sort",
    .doc = "The positions that put the values along an axis in order." ORDER,
    .attributes = argsort_attributes,
    .shape = qrt_keep_shape,
    SORTS,
};
