/* Names the first bad offset, length, index or weight once a kernel has flagged a call. */
#include "ops/embedding.h"

#include "core/text.h"

#include <math.h>

static int64_t integer(const qrt_tensor *tensor, int64_t i)
{
    return qrt_integer_at(tensor->info.data, tensor->info.dtype, i);
}

/* "[7]" or "[2, 1]": where the flat position lies in the indices. */
static qrt_shape_text subscript(const qrt_form *form, int64_t position)
{
    int64_t at[QRT_MAX_RANK] = {0};
    for (int i = form->rank - 1; i >= 0; position /= form->shape[i--])
        at[i] = position % form->shape[i];
    return qrt_format_shape(form->rank, at);
}

static qrt_status check_offsets(const qrt_form *offsets, int64_t index_count)
{
    for (int64_t i = 0, previous = 0; i < offsets->count; i++) {
        const int64_t offset = qrt_vector_integer(offsets, i);
        if (i == 0 && offset != 0)
            return qrt_fail(QRT_ERR_ARGUMENT, "offsets[0] is %" PRId64 "; it must be 0", offset);
        if (offset > index_count)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "offsets[%" PRId64 "] is %" PRId64 ", past the end of the %" PRId64
                            " indices",
                            i, offset, index_count);
        if (offset < previous)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "offsets[%" PRId64 "] is %" PRId64 ", after %" PRId64
                            "; offsets must not decrease",
                            i, offset, previous);
        previous = offset;
    }
    return QRT_OK;
}

static qrt_status check_lengths(const qrt_form *lengths, int64_t index_count)
{
    int64_t left = index_count;
    for (int64_t i = 0; i < lengths->count; i++) {
        const int64_t length = qrt_vector_integer(lengths, i);
        if (length < 0 || length > left)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "lengths[%" PRId64 "] is %" PRId64 "; it must be 0 to %" PRId64
                            ", what is left of the %" PRId64 " indices",
                            i, length, left, index_count);
        left -= length;
    }
    if (left)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "lengths add up to %" PRId64 "; there are %" PRId64 " indices",
                        index_count - left, index_count);
    return QRT_OK;
}

qrt_status qrt_check_bounds_data(qrt_bounds kind, const qrt_form *bounds, int64_t index_count)
{
    return (kind == QRT_BOUNDS_LENGTHS ? check_lengths : check_offsets)(bounds, index_count);
}

static qrt_status check_position(const qrt_group_op *group, qrt_tensor *const *inputs,
                                 size_t feature, int64_t position)
{
    const qrt_table *whole = qrt_group_table(group, feature);
    const qrt_table_info *table = &whole->info;
    const qrt_tensor *indices = inputs[QRT_INPUT_INDICES], *weights = inputs[QRT_INPUT_WEIGHTS];
    const int64_t index = integer(indices, position);
    if (index >= 0 && index == qrt_group_padding(group, feature))
        return QRT_OK;
    if (table->default_row < 0 && !qrt_table_knows(whole, index)) {
        if (table->skip_bad_indices)
            return QRT_OK;
        char name[32];
        qrt_text text = qrt_text_over(name, sizeof name);
        if (group->tables.count > 1)
            qrt_text_add(&text, "table %zu", feature);
        else
            qrt_text_add(&text, "the table");
        if (table->has_keys)
            return qrt_fail(QRT_ERR_INDEX,
                            "indices%s is %" PRId64 ", an unknown key: %s has no default row",
                            subscript(&indices->info, position).data, index, name);
        return qrt_fail(QRT_ERR_INDEX,
                        "indices%s is %" PRId64 ", out of range: %s has %" PRId64 " %s",
                        subscript(&indices->info, position).data, index, name, table->index_count,
                        table->mapping ? "mapped indices" : "rows");
    }
    if (!weights || (table->mapping && table->mapping[index] < 0))
        return QRT_OK;
    const float weight = ((const float *)weights->info.data)[position];
    if (isfinite(weight))
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "per_sample_weights%s is %s; weights must be finite",
                    subscript(&indices->info, position).data, isnan(weight) ? "NaN" : "infinite");
}

qrt_status qrt_group_diagnose(const qrt_op *op, qrt_tensor *const *inputs)
{
    const qrt_group_op *group = (const qrt_group_op *)op;
    const qrt_tensor *bounds = inputs[QRT_INPUT_BOUNDS];
    const int64_t index_count = inputs[QRT_INPUT_INDICES]->info.count;
    const bool lengths = group->bounds == QRT_BOUNDS_LENGTHS;
    if (bounds)
        QRT_TRY(qrt_check_bounds_data(group->bounds, &bounds->info, index_count));

    const qrt_bag_shape shape = qrt_group_shape(group, inputs);
    int64_t position = 0;
    for (int64_t bag = 0; bag < shape.batch * (int64_t)group->tables.count; bag++) {
        int64_t end = position + shape.fixed_length;
        if (bounds && lengths)
            end = position + integer(bounds, bag);
        else if (bounds)
            end = bag + 1 < bounds->info.count ? integer(bounds, bag + 1) : index_count;
        for (; position < QRT_MIN(end, index_count); position++)
            QRT_TRY(check_position(group, inputs, (size_t)(bag / shape.batch), position));
    }
    return QRT_OK;
}
