#include "ops/lines.h"

#include "core/text.h"

#include <qrt/reduce.h>

#include <math.h>
#include <string.h>

static qrt_status create(const qrt_op_class *type, qrt_dtype dtype, qrt_dtype_set dtypes,
                         const int32_t *axes, size_t axis_count, qrt_op **out)
{
    QRT_TRY(qrt_check_dtype("the input's dtype", dtype, dtypes));
    QRT_TRY(qrt_check_within("the number of axes", (int64_t)axis_count, 0, QRT_MAX_RANK));
    if (axis_count)
        QRT_REQUIRE(axes);
    qrt_lines_op *op = qrt_op_alloc(type, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->dtype = dtype;
    op->axes = (qrt_array){op->axis_storage, axis_count};
    for (size_t i = 0; i < axis_count; i++)
        op->axis_storage[i] = axes[i];
    *out = &op->base;
    return QRT_OK;
}

qrt_status qrt_reduce_create(const char *name, qrt_dtype dtype, const qrt_reduce_params *params,
                             qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(name);
    int kind = 0;
    while (strcmp(name, qrt_reduce_classes[kind].name) != 0)
        if (++kind == QRT_REDUCE_KINDS)
            return qrt_fail(QRT_ERR_ARGUMENT, "there is no reduction named \"%.64s\"", name);
    qrt_reduce_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    if (p.p && kind != QRT_REDUCE_NORM)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s takes no p", name);
    p.p = p.p ? p.p : 2;
    QRT_TRY(qrt_check_within("p", p.p, 1, 2));
    QRT_TRY(create(&qrt_reduce_classes[kind], dtype,
                   kind == QRT_REDUCE_SUM ? QRT_NUMBER_DTYPES : QRT_FLOAT32_ONLY, p.axes,
                   p.axis_count, out));
    qrt_lines_op *op = (qrt_lines_op *)*out;
    op->reduces = true;
    op->keepdim = p.keepdim;
    op->p = p.p;
    return QRT_OK;
}

qrt_status qrt_cumsum_create(qrt_dtype dtype, int32_t axis, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    return create(&qrt_cumsum_class, dtype, QRT_NUMBER_DTYPES, &axis, 1, out);
}

qrt_status qrt_softmax_create(int32_t axis, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    return create(&qrt_softmax_class, QRT_FLOAT32, QRT_FLOAT32_ONLY, &axis, 1, out);
}

qrt_status qrt_layer_norm_create(int32_t axis_count, float eps, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_TRY(qrt_check_within("the number of axes", axis_count, 1, QRT_MAX_RANK));
    if (!(eps >= 0 && isfinite(eps)))
        return qrt_fail(QRT_ERR_ARGUMENT, "eps is %g; it must be finite, and 0 or more", eps);
    int32_t axes[QRT_MAX_RANK];
    for (int32_t i = 0; i < axis_count; i++)
        axes[i] = i - axis_count;
    QRT_TRY(create(&qrt_layer_norm_class, QRT_FLOAT32, QRT_FLOAT32_ONLY, axes, (size_t)axis_count,
                   out));
    ((qrt_lines_op *)*out)->eps = eps;
    return QRT_OK;
}

/* Gives a bit for each axis that a line runs along. */
static qrt_status choose_axes(const qrt_lines_op *op, int rank, unsigned *chosen)
{
    *chosen = op->axes.count ? 0 : (1u << rank) - 1;
    for (size_t i = 0; i < op->axes.count; i++) {
        int axis;
        QRT_TRY(qrt_resolve_axis((int32_t)op->axis_storage[i], rank, &axis));
        if (*chosen >> axis & 1)
            return qrt_fail(QRT_ERR_ARGUMENT, "axis %d is named twice", axis);
        *chosen |= 1u << axis;
    }
    return QRT_OK;
}

typedef struct run {
    int64_t length, stride;
} run;

/* Merges those of the axes that follow each other in memory. Returns how many runs that leaves. */
static int merge(const qrt_form *x, unsigned axes, run runs[QRT_MAX_RANK])
{
    int count = 0;
    for (int i = 0; i < x->rank; i++) {
        if (!(axes >> i & 1) || x->shape[i] == 1)
            continue;
        run next = {x->shape[i], x->count ? x->strides[i] : 0};
        if (count && runs[count - 1].stride == next.stride * next.length)
            next.length *= runs[--count].length;
        runs[count++] = next;
    }
    return count;
}

static bool view_as_lines(const qrt_form *x, unsigned chosen, qrt_lines *lines)
{
    run along[QRT_MAX_RANK], across[QRT_MAX_RANK], inner = {1, 1};
    along[0] = (run){1, 1};
    const int line_runs = merge(x, chosen, along);
    int other_runs = merge(x, ~chosen, across);
    if (line_runs && other_runs && across[other_runs - 1].stride == 1)
        inner = across[--other_runs];
    const run outer = other_runs ? across[0] : (run){1, 0};
    *lines = (qrt_lines){(size_t)outer.length, (size_t)along[0].length, (size_t)inner.length,
                         outer.stride, along[0].stride};
    return line_runs <= 1 && other_runs <= 1 &&
           (inner.length > 1 || along[0].stride == 1 || !x->count);
}

bool qrt_plan_lines(const qrt_op *op, const qrt_form *x, qrt_lines *lines, qrt_form *gathered)
{
    unsigned chosen = 0;
    choose_axes((const qrt_lines_op *)op, x->rank, &chosen); /* Checked by `infer`. */
    if (view_as_lines(x, chosen, lines))
        return true;
    /* The chosen axes move up to the last of them, and the order is otherwise row-major. */
    qrt_form_init(gathered, x->dtype, x->rank, x->shape);
    gathered->count = 1;
    for (int group = 0; group < 3; group++)
        for (int i = x->rank - 1; i >= 0; i--)
            if (group == (!(chosen >> i) ? 0 : chosen >> i & 1 ? 1 : 2)) {
                gathered->strides[i] = gathered->count;
                gathered->count *= x->shape[i];
            }
    view_as_lines(gathered, chosen, lines);
    return false;
}

static qrt_status check_parameter(const char *what, const qrt_tensor *tensor, const qrt_form *x,
                                  int rank)
{
    if (!tensor)
        return QRT_OK;
    const qrt_form *form = &tensor->info;
    const int64_t *shape = x->shape + x->rank - rank;
    QRT_TRY(qrt_check_operand(what, form, QRT_FLOAT32, &(qrt_qparams){0}));
    if (form->rank == rank && memcmp(form->shape, shape, (size_t)rank * sizeof *shape) == 0)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "%s has shape %s; it must have that of the last axes, %s",
                    what, qrt_format_shape(form->rank, form->shape).data,
                    qrt_format_shape(rank, shape).data);
}

static qrt_status infer(const qrt_op *base, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_lines_op *op = (const qrt_lines_op *)base;
    const qrt_form *x = &inputs[0]->info;
    const bool needs_values = base->type == &qrt_reduce_classes[QRT_REDUCE_AMAX] ||
                              base->type == &qrt_reduce_classes[QRT_REDUCE_AMIN];
    unsigned chosen;
    QRT_TRY(qrt_check_operand("the input", x, op->dtype, &base->out_qparams));
    QRT_TRY(choose_axes(op, x->rank, &chosen));
    QRT_TRY(check_parameter("the weight", inputs[1], x, (int)op->axes.count));
    QRT_TRY(check_parameter("the bias", inputs[2], x, (int)op->axes.count));
    qrt_form_init(output, op->dtype, 0, NULL);
    for (int i = 0; i < x->rank; i++) {
        const bool reduced = op->reduces && chosen >> i & 1;
        if (reduced && needs_values && !x->shape[i])
            return qrt_fail(QRT_ERR_ARGUMENT, "axis %d has length 0; %s needs at least one value",
                            i, base->type->name);
        if (!reduced || op->keepdim)
            output->shape[output->rank++] = reduced ? 1 : x->shape[i];
    }
    return qrt_form_row_major(output);
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    qrt_work total = qrt_elementwise_work(op, inputs, output);
    const int arithmetic = ((const qrt_lines_op *)op)->reduces ? 1
                           : op->type == &qrt_softmax_class    ? 10
                                                               : 5;
    total.values = arithmetic * (double)inputs[0]->info.count;
    return total;
}

#define FIELD(name, type)                                                                          \
    {                                                                                              \
#name, QRT_ATTRIBUTE_##type, offsetof(qrt_lines_op, name), NULL                            \
    }
#define CLASS(op_name, rule, ...)                                                                  \
    .name = (op_name), .required_inputs = 1, .operands = (rule), .infer = infer, .work = work,     \
    .attributes = (const qrt_attribute[])                                                          \
    {                                                                                              \
        FIELD(dtype, DTYPE), FIELD(axes, INTEGERS), __VA_ARGS__                                    \
    }
#define REDUCTION(op_name, ...)                                                                    \
    {                                                                                              \
        CLASS(op_name, QRT_STRIDED_INPUTS, FIELD(keepdim, BOOL), __VA_ARGS__), .input_names = {    \
            "x"                                                                                    \
        }                                                                                          \
    }

const qrt_op_class qrt_reduce_classes[] = {
    [QRT_REDUCE_SUM] = REDUCTION("sum", {0}),
    [QRT_REDUCE_MEAN] = REDUCTION("mean", {0}),
    [QRT_REDUCE_AMAX] = REDUCTION("amax", {0}),
    [QRT_REDUCE_AMIN] = REDUCTION("amin", {0}),
    [QRT_REDUCE_NORM] = REDUCTION("norm", FIELD(p, INTEGER), {0}),
};

const qrt_op_class qrt_cumsum_class = {CLASS("cumsum", QRT_ROW_MAJOR, {0}), .input_names = {"x"}};
const qrt_op_class qrt_softmax_class = {CLASS("softmax", QRT_ROW_MAJOR, {0}), .input_names = {"x"}};
const qrt_op_class qrt_layer_norm_class = {
    CLASS("layer_norm", QRT_ROW_MAJOR, FIELD(eps, FLOAT), {0}),
    .input_names = {"x", "weight", "bias"}};
