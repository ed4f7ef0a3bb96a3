#include "ops/lines.h"

#include "core/text.h"
#include "ops/schema.h"
#include "ops/shaping.h"

#include <qrt/reduce.h>

#include <math.h>
#include <string.h>

static qrt_status take_dtype(qrt_lines_op *op, const qrt_op_setup *setup)
{
    op->dtype = setup->dtypes[0];
    return qrt_check_dtype("the input's dtype", op->dtype, op->base.type->dtypes);
}

static qrt_status init_reduction(qrt_op *base, const qrt_op_setup *setup)
{
    qrt_lines_op *op = (qrt_lines_op *)base;
    op->reduces = true;
    if (base->type == &qrt_norm_class)
        QRT_TRY(qrt_check_within("p", op->p, 1, 2));
    return take_dtype(op, setup);
}

static qrt_status init_along_axis(qrt_op *base, const qrt_op_setup *setup)
{
    ((qrt_lines_op *)base)->axes.count = 1;
    return take_dtype((qrt_lines_op *)base, setup);
}

static qrt_status init_layer_norm(qrt_op *base, const qrt_op_setup *setup)
{
    qrt_lines_op *op = (qrt_lines_op *)base;
    QRT_TRY(qrt_check_within("the number of axes", op->axes.count, 1, QRT_MAX_RANK));
    if (!(op->eps >= 0 && isfinite(op->eps)))
        return qrt_fail(QRT_ERR_ARGUMENT, "eps is %g; it must be finite, and 0 or more", op->eps);
    for (int32_t i = 0; i < op->axes.count; i++)
        op->axes.items[i] = i - op->axes.count;
    return take_dtype(op, setup);
}

/* `wanted` has the dtype and the attributes. */
static qrt_status create(const qrt_op_class *type, const qrt_lines_op *wanted, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    qrt_lines_op *op = qrt_op_alloc(type, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->axes = wanted->axes;
    op->keepdim = wanted->keepdim;
    op->p = wanted->p;
    op->eps = wanted->eps;
    return qrt_op_init(&op->base, &(qrt_op_setup){.dtypes = {wanted->dtype}}, out);
}

qrt_status qrt_reduce_create(const char *name, qrt_dtype dtype, const qrt_reduce_params *params,
                             qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(name);
    const qrt_op_class *type = qrt_find_op_class(name);
    if (!type || type->init != init_reduction)
        return qrt_fail(QRT_ERR_ARGUMENT, "there is no reduction named \"%.64s\"", name);
    qrt_reduce_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    if (p.p && type != &qrt_norm_class)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s takes no p", name);
    QRT_TRY(qrt_check_within("the number of axes", (int64_t)p.axis_count, 0, QRT_MAX_RANK));
    qrt_lines_op wanted = {.dtype = dtype, .keepdim = p.keepdim, .p = p.p ? p.p : 2};
    for (size_t i = 0; i < p.axis_count; i++) {
        QRT_REQUIRE(p.axes);
        wanted.axes.items[wanted.axes.count++] = p.axes[i];
    }
    return create(type, &wanted, out);
}

qrt_status qrt_cumsum_create(qrt_dtype dtype, int32_t axis, qrt_op **out)
{
    return create(&qrt_cumsum_class, &(qrt_lines_op){.dtype = dtype, .axes.items = {axis}}, out);
}

qrt_status qrt_softmax_create(int32_t axis, qrt_op **out)
{
    return create(&qrt_softmax_class, &(qrt_lines_op){.dtype = QRT_FLOAT32, .axes.items = {axis}},
                  out);
}

qrt_status qrt_layer_norm_create(int32_t axis_count, float eps, qrt_op **out)
{
    return create(&qrt_layer_norm_class,
                  &(qrt_lines_op){.dtype = QRT_FLOAT32, .axes.count = axis_count, .eps = eps}, out);
}

/* Gives a bit for each axis that a line runs along. */
static qrt_status choose_axes(const qrt_lines_op *op, int rank, unsigned *chosen)
{
    *chosen = op->axes.count ? 0 : (1u << rank) - 1;
    for (int i = 0; i < op->axes.count; i++) {
        int axis;
        QRT_TRY(qrt_resolve_axis(op->axes.items[i], rank, &axis));
        if (*chosen >> axis & 1)
            return qrt_fail(QRT_ERR_ARGUMENT, "axis %d is named twice", axis);
        *chosen |= 1u << axis;
    }
    return QRT_OK;
}

unsigned qrt_line_axes(const qrt_op *op, int rank)
{
    unsigned chosen = 0;
    choose_axes((const qrt_lines_op *)op, rank, &chosen);
    return chosen;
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
    const unsigned chosen = qrt_line_axes(op, x->rank);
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
    const bool needs_values = base->type == &qrt_amax_class || base->type == &qrt_amin_class;
    unsigned chosen;
    QRT_TRY(qrt_check_operand("the input", x, op->dtype, &base->out_qparams));
    QRT_TRY(choose_axes(op, x->rank, &chosen));
    QRT_TRY(check_parameter("the weight", inputs[1], x, op->axes.count));
    QRT_TRY(check_parameter("the bias", inputs[2], x, op->axes.count));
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

static bool runs_along(const qrt_lines_op *op, int axis, int rank)
{
    bool is_chosen = !op->axes.count;
    for (int k = 0; k < op->axes.count; k++)
        is_chosen |= op->axes.items[k] == axis || op->axes.items[k] == axis - rank;
    return is_chosen;
}

static int independent_axis(const qrt_op *base, const qrt_axis_query *query)
{
    const qrt_lines_op *op = (const qrt_lines_op *)base;
    if (query->input > 0 || runs_along(op, query->axis, query->rank))
        return QRT_NO_AXIS;
    int axis = query->axis;
    for (int i = 0; op->reduces && !op->keepdim && i < query->axis; i++)
        axis -= runs_along(op, i, query->rank);
    return axis;
}

static void shape_reduction(const qrt_shaping *s, qrt_length *out)
{
    const qrt_lines_op *op = (const qrt_lines_op *)s->op;
    const qrt_shape *x = qrt_operand_shape(s, 0);
    for (int i = 0; i < x->rank; i++) {
        const bool is_reduced = runs_along(op, i, x->rank);
        if (!is_reduced || op->keepdim)
            *out++ = is_reduced ? qrt_length_number(s->lengths, 1) : x->lengths[i];
    }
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

/* clang-format off */
#define FIELD(name, type, field, ...) {name, QRT_ATTRIBUTE_##type, offsetof(qrt_lines_op, field), __VA_ARGS__}
#define DTYPE FIELD("dtype", DTYPE, dtype, .use = QRT_DERIVED)
/* clang-format on */

/* The other reductions start at the second attribute. */
static const qrt_attribute norm_attributes[] = {
    FIELD("p", INTEGER, p, QRT_OPTIONAL, .fallback = 2),
    FIELD("axes", LIST, axes, QRT_OPTIONAL, .note = "all", .python_name = "axis"),
    FIELD("keepdim", BOOL, keepdim, .use = QRT_OPTIONAL),
    DTYPE,
    {0},
};

static const qrt_attribute axis_attributes[] = {
    FIELD("axis", INTEGER, axes.items, .use = QRT_REQUIRED), DTYPE, {0}};

static const qrt_attribute layer_norm_attributes[] = {
    FIELD("axes", INTEGER, axes.count, QRT_OPTIONAL, 1, .note = "how many of the last"),
    FIELD("eps", FLOAT, eps, QRT_OPTIONAL, .fallback = 1e-5),
    DTYPE,
    {0},
};

#define CLASS(op_name, op_dtypes, list)                                                            \
    .name = (op_name), .dtypes = (op_dtypes), .attributes = (list), .required_inputs = 1,          \
    .size = sizeof(qrt_lines_op), .infer = infer, .work = work,                                    \
    .independent_axis = independent_axis
#define REDUCTION(op_name, op_dtypes, list)                                                        \
    CLASS(op_name, op_dtypes, list), .input_names = {"x"}, .operands = QRT_STRIDED_INPUTS,         \
                                     .init = init_reduction, .shape = shape_reduction
#define ALONG_AXIS(op_name, op_dtypes)                                                             \
    CLASS(op_name, op_dtypes, axis_attributes), .input_names = {"x"}, .init = init_along_axis,     \
                                                .shape = qrt_keep_shape
#define OVER_AXES " over one axis, several, or by default all."

const qrt_op_class qrt_sum_class = {REDUCTION("sum", QRT_ANY_NUMBER_DTYPES, norm_attributes + 1),
                                    .doc = "The sum" OVER_AXES
                                           " Integers keep their dtype, and wrap."};
const qrt_op_class qrt_mean_class = {REDUCTION("mean", QRT_FLOAT32_ONLY, norm_attributes + 1),
                                     .doc = "The mean" OVER_AXES};
const qrt_op_class qrt_amax_class = {REDUCTION("amax", QRT_ANY_NUMBER_DTYPES, norm_attributes + 1),
                                     .doc = "The greatest value" OVER_AXES};
const qrt_op_class qrt_amin_class = {REDUCTION("amin", QRT_ANY_NUMBER_DTYPES, norm_attributes + 1),
                                     .doc = "The least value" OVER_AXES};
const qrt_op_class qrt_norm_class = {REDUCTION("norm", QRT_FLOAT32_ONLY, norm_attributes),
                                     .doc = "The vector norm, with p of 1 or 2," OVER_AXES};

const qrt_op_class qrt_cumsum_class = {
    ALONG_AXIS("cumsum", QRT_ANY_NUMBER_DTYPES),
    .doc = "The running sum along an axis. Integers keep their dtype, and wrap."};
const qrt_op_class qrt_softmax_class = {
    ALONG_AXIS("softmax", QRT_FLOAT32_ONLY), .output = {0, 1},
    .doc = "exp(x), scaled to a sum of 1 along an axis. -inf gives 0."};
const qrt_op_class qrt_layer_norm_class = {
    CLASS("layer_norm", QRT_FLOAT32_ONLY, layer_norm_attributes),
    .input_names = {"x", "weight", "bias"}, .init = init_layer_norm, .shape = qrt_keep_shape};
