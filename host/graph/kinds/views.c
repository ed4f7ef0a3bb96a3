/* Nodes that are made of sizes alone: the views, and arange. */
#include "core/reshape.h"
#include "core/text.h"
#include "graph/kind.h"
#include "ops/operands.h"

static qrt_status build_shaped(const qrt_draft *draft)
{
    const json_t *shape = NULL;
    QRT_TRY(qrt_read_fields(
        draft, (qrt_field[]){{"shape", QRT_FIELD_JSON, &shape, .required = true}, {0}}));
    return qrt_sizes_read(&draft->node->sizes, shape, draft->graph->size_numbers);
}

static qrt_status view_reshaped(const qrt_node *node, const int64_t *sizes, const qrt_form *input,
                                qrt_form *form, int64_t *offset, bool *needs_copy)
{
    (void)offset;
    QRT_TRY(qrt_form_reshaped(input, node->sizes.count, sizes, form));
    *needs_copy = !qrt_form_restride(input, form);
    return *needs_copy ? qrt_form_row_major(form) : QRT_OK;
}

/* Any size that might be -1 in some run does not give the length. */
static qrt_length length_given(qrt_lengths *l, qrt_length size)
{
    return qrt_length_is_nonnegative(l, size) ? size : qrt_length_unknown(l);
}

static void shape_reshaped(const qrt_shaping *s, qrt_length *out)
{
    qrt_lengths *l = s->lengths;
    const qrt_length one = qrt_length_number(l, 1);
    qrt_shape from = *qrt_operand_shape(s, 0);
    qrt_length *open = NULL, others = one;
    for (int i = 0; i < s->node->sizes.count; i++) {
        if (qrt_length_is(l, s->sizes[i], -1)) {
            open = &out[i];
            continue;
        }
        out[i] = length_given(l, s->sizes[i]);
        /* A length on both sides cancels, which division would not see if it is a sum. */
        int same = 0;
        while (same < from.rank && from.lengths[same] != out[i])
            same++;
        if (same < from.rank)
            from.lengths[same] = one;
        else
            others = qrt_length_multiply(l, others, out[i]);
    }
    if (open)
        *open = qrt_length_divide(l, qrt_shape_count(l, &from), others);
}

static void shape_expanded(const qrt_shaping *s, qrt_length *out)
{
    const qrt_shape *from = qrt_operand_shape(s, 0);
    const int rank = s->node->sizes.count, added = rank - from->rank;
    for (int i = 0; i < rank; i++)
        out[i] = i >= added && qrt_length_is(s->lengths, s->sizes[i], -1)
                     ? from->lengths[i - added]
                     : length_given(s->lengths, s->sizes[i]);
}

static qrt_status view_expanded(const qrt_node *node, const int64_t *sizes, const qrt_form *input,
                                qrt_form *form, int64_t *offset, bool *needs_copy)
{
    (void)offset;
    (void)needs_copy;
    const int rank = node->sizes.count, added = rank - input->rank;
    qrt_form_init(form, input->dtype, rank, sizes);
    bool fits = added >= 0;
    for (int i = added; fits && i < rank; i++) {
        const int64_t length = input->shape[i - added];
        form->shape[i] = sizes[i] == -1 ? length : sizes[i];
        fits = length == 1 || length == form->shape[i];
    }
    if (!fits)
        return qrt_fail(QRT_ERR_ARGUMENT, "cannot expand %s to %s",
                        qrt_format_shape(input->rank, input->shape).data,
                        qrt_format_shape(rank, sizes).data);
    QRT_TRY(qrt_form_row_major(form));
    for (int i = 0; i < rank; i++)
        form->strides[i] =
            i < added || input->shape[i - added] == 1 ? 0 : input->strides[i - added];
    return QRT_OK;
}

static qrt_status build_permute(const qrt_draft *draft)
{
    qrt_axis_list order = {0};
    QRT_TRY(qrt_read_fields(
        draft, (qrt_field[]){{"order", QRT_FIELD_LIST, &order, .required = true}, {0}}));
    const int rank = qrt_draft_form(draft, 0)->rank;
    unsigned seen = 0;
    for (int i = 0; i < order.count; i++) {
        QRT_TRY(qrt_resolve_axis(order.items[i], rank, &order.items[i]));
        seen |= 1u << order.items[i];
    }
    if (order.count != rank || __builtin_popcount(seen) != rank)
        return qrt_fail(QRT_ERR_ARGUMENT, "the order must list each of the %d axes once", rank);
    return qrt_draft_keep(draft, &order, sizeof order);
}

static qrt_status view_permuted(const qrt_node *node, const int64_t *sizes, const qrt_form *input,
                                qrt_form *form, int64_t *offset, bool *needs_copy)
{
    (void)sizes;
    (void)offset;
    (void)needs_copy;
    const qrt_axis_list *order = node->plan;
    *form = *input;
    for (int i = 0; i < input->rank; i++) {
        form->shape[i] = input->shape[order->items[i]];
        form->strides[i] = input->strides[order->items[i]];
    }
    return QRT_OK;
}

static void shape_permuted(const qrt_shaping *s, qrt_length *out)
{
    const qrt_axis_list *order = s->node->plan;
    for (int i = 0; i < order->count; i++)
        out[i] = qrt_operand_shape(s, 0)->lengths[order->items[i]];
}

static qrt_status build_require(const qrt_draft *draft)
{
    const json_t *size = NULL;
    QRT_TRY(qrt_read_fields(draft,
                            (qrt_field[]){{"size", QRT_FIELD_JSON, &size, .required = true}, {0}}));
    return qrt_draft_size(draft, size, 0);
}

static qrt_status view_required(const qrt_node *node, const int64_t *sizes, const qrt_form *input,
                                qrt_form *form, int64_t *offset, bool *needs_copy)
{
    (void)node;
    (void)offset;
    (void)needs_copy;
    *form = *input;
    return sizes[0] >= 0 ? QRT_OK
                         : qrt_fail(QRT_ERR_ARGUMENT, "the model holds only under this condition, "
                                                      "and the inputs' lengths do not meet it");
}

/* The node's sizes are the begin and the end. */
typedef struct range {
    int32_t axis, step;
} range;

static qrt_status build_range(const qrt_draft *draft)
{
    const bool slices = draft->node->info.is_view;
    const json_t *begin = NULL, *end = NULL;
    range r = {.step = 1};
    const qrt_field fields[] = {{"axis", QRT_FIELD_INTEGER, &r.axis, .required = true},
                                {"begin", QRT_FIELD_JSON, .to = &begin},
                                {"end", QRT_FIELD_JSON, &end, .required = !slices},
                                {"step", QRT_FIELD_INTEGER, .to = &r.step},
                                {0}};
    QRT_TRY(qrt_read_fields(draft, slices ? fields : fields + 1));
    if (slices)
        QRT_TRY(qrt_resolve_axis(r.axis, qrt_draft_form(draft, 0)->rank, &r.axis));
    if (slices || !r.step)
        QRT_TRY(qrt_check_within("the step", r.step, 1, INT32_MAX));
    QRT_TRY(qrt_draft_size(draft, begin, 0));
    QRT_TRY(qrt_draft_size(draft, end, INT64_MAX));
    return qrt_draft_keep(draft, &r, sizeof r);
}

static int64_t clamp_position(int64_t position, int64_t length)
{
    return position < 0 ? QRT_MAX(position + length, 0) : QRT_MIN(position, length);
}

/* How many steps from `low` stay below `high`, at most INT64_MAX. */
static int64_t count_steps(int64_t low, int64_t high, int64_t step)
{
    const uint64_t further = ((uint64_t)high - (uint64_t)low - 1) / (uint64_t)step;
    return low < high ? (int64_t)QRT_MIN(further, INT64_MAX - 1) + 1 : 0;
}

static qrt_status view_sliced(const qrt_node *node, const int64_t *sizes, const qrt_form *input,
                              qrt_form *form, int64_t *offset, bool *needs_copy)
{
    (void)needs_copy;
    const range *r = node->plan;
    const int64_t whole = input->shape[r->axis], begin = clamp_position(sizes[0], whole);
    *form = *input;
    *offset = qrt_form_slice(form, r->axis, begin,
                             count_steps(begin, clamp_position(sizes[1], whole), r->step), r->step);
    return QRT_OK;
}

/* The symbolic form of clamp_position(). */
static qrt_length express_position(qrt_lengths *l, qrt_length position, qrt_length length)
{
    if (qrt_length_is_nonnegative(l, position))
        return qrt_length_min(l, position, length);
    if (qrt_length_is_nonnegative(l, qrt_length_subtract(l, qrt_length_number(l, -1), position)))
        return qrt_length_max(l, qrt_length_add(l, position, length), qrt_length_number(l, 0));
    return qrt_length_unknown(l);
}

/* The symbolic form of count_steps(). */
static qrt_length express_steps(qrt_lengths *l, qrt_length low, qrt_length high, int64_t step)
{
    const qrt_length extent = qrt_length_subtract(l, high, low);
    return qrt_length_steps(l, qrt_length_max(l, extent, qrt_length_number(l, 0)), step);
}

static void shape_sliced(const qrt_shaping *s, qrt_length *out)
{
    qrt_lengths *l = s->lengths;
    const range *r = s->node->plan;
    qrt_keep_shape(s, out);
    const qrt_length begin = express_position(l, s->sizes[0], out[r->axis]);
    const qrt_length end = express_position(l, s->sizes[1], out[r->axis]);
    out[r->axis] = express_steps(l, begin, end, r->step);
}

static void shape_arange(const qrt_shaping *s, qrt_length *out)
{
    const int64_t step = ((const range *)s->node->plan)->step;
    out[0] = step > 0 ? express_steps(s->lengths, s->sizes[0], s->sizes[1], step)
                      : express_steps(s->lengths, s->sizes[1], s->sizes[0], -step);
}

static qrt_status infer_arange(const qrt_node *node, const int64_t *sizes,
                               qrt_tensor *const *operands, qrt_form *form)
{
    (void)operands;
    const int64_t step = ((const range *)node->plan)->step;
    const int64_t length =
        step > 0 ? count_steps(sizes[0], sizes[1], step) : count_steps(sizes[1], sizes[0], -step);
    qrt_form_init(form, QRT_INT64, 1, &length);
    return qrt_form_row_major(form);
}

static qrt_status fill_arange(const qrt_node *node, const int64_t *sizes,
                              qrt_tensor *const *operands, qrt_tensor *output)
{
    (void)operands;
    const uint64_t step = (uint64_t)((const range *)node->plan)->step;
    uint64_t *values = output->info.data;
    for (int64_t i = 0; i < output->info.count; i++)
        values[i] = (uint64_t)sizes[0] + (uint64_t)i * step;
    return QRT_OK;
}

const qrt_kind qrt_view_kinds[] = {
    {"reshape", 1, 1, QRT_ALL_INPUTS, .build = build_shaped, .shape = shape_reshaped,
     .view = view_reshaped},
    {"expand", 1, 1, QRT_ALL_INPUTS, .build = build_shaped, .shape = shape_expanded,
     .view = view_expanded},
    {"permute", 1, 1, QRT_ALL_INPUTS, .build = build_permute, .shape = shape_permuted,
     .view = view_permuted},
    {"slice", 1, 1, QRT_ALL_INPUTS, .build = build_range, .shape = shape_sliced,
     .view = view_sliced},
    {"require", 1, 1, QRT_ALL_INPUTS, .build = build_require, .shape = qrt_keep_shape,
     .view = view_required},
    {"arange", .build = build_range, .shape = shape_arange, .infer = infer_arange,
     .fill = fill_arange},
    {0},
};
