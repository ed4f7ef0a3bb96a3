#include "ops/op.h"

#include "core/float_mode.h"
#include "core/table.h"
#include "core/text.h"
#include "ops/weights.h"

#include <math.h>
#include <string.h>

void *qrt_op_alloc(const qrt_op_class *type, size_t bytes)
{
    qrt_op *op = qrt_calloc(1, bytes);
    if (op) {
        atomic_init(&op->refs, 1);
        op->type = type;
    }
    return op;
}

qrt_status qrt_op_complete(qrt_status status, qrt_op *op, qrt_op **out)
{
    if (status == QRT_OK)
        *out = op;
    else
        qrt_op_release(op);
    return status;
}

qrt_status qrt_op_init(qrt_op *op, const qrt_op_setup *setup, qrt_op **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    return qrt_op_complete(op->type->init ? op->type->init(op, setup) : QRT_OK, op, out);
}

const qrt_attribute *qrt_find_attribute(const qrt_op_class *type, const char *name)
{
    for (const qrt_attribute *each = type->attributes; each && each->name; each++)
        if (strcmp(each->name, name) == 0)
            return each;
    return NULL;
}

qrt_status qrt_invert_scale(float scale, float *inverse)
{
    *inverse = 1 / scale;
    if (isfinite(*inverse))
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "the scale is %g; its reciprocal must be finite in float32",
                    scale);
}

qrt_work qrt_elementwise_work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    (void)op;
    return (qrt_work){.bytes = (double)(qrt_form_bytes(&inputs[0]->info) + qrt_form_bytes(output)),
                      .values = 2 * (double)output->count};
}

qrt_work qrt_moving_work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    (void)op;
    (void)inputs;
    return (qrt_work){.bytes = 2 * (double)qrt_form_bytes(output), .values = (double)output->count};
}

const char *qrt_op_name(const qrt_op *op)
{
    return op ? op->type->name : NULL;
}

static void format_item(qrt_text *text, int type, const void *items, size_t i)
{
    if (type == QRT_ATTRIBUTE_FLOATS) {
        qrt_text_add(text, "%g", ((const float *)items)[i]);
    } else if (type == QRT_ATTRIBUTE_LIST) {
        qrt_text_add(text, "%d", ((const int32_t *)items)[i]);
    } else if (type == QRT_ATTRIBUTE_INTEGERS) {
        qrt_text_add(text, "%" PRId64, ((const int64_t *)items)[i]);
    } else {
        const qrt_table_info *table = &((qrt_table *const *)items)[i]->info;
        qrt_text_add(text, "%s[%" PRId64 ", %" PRId64 "]", qrt_dtype_name(table->dtype),
                     table->rows, table->dim);
    }
}

static void format_array(qrt_text *text, int type, const qrt_array *array)
{
    const size_t shown = QRT_MIN(array->count, 3);
    qrt_text_add(text, "[");
    for (size_t i = 0; i < shown; i++) {
        qrt_text_add(text, "%s", i ? ", " : "");
        format_item(text, type, array->items, i);
    }
    if (shown < array->count)
        qrt_text_add(text, ", and %zu more", array->count - shown);
    qrt_text_add(text, "]");
}

static void format_qparams(qrt_text *text, const qrt_qparams *qparams)
{
    if (qparams->channels)
        qrt_text_add(text, "(%" PRId64 " channels on axis %d)", qparams->channels, qparams->axis);
    else if (qrt_qparams_present(qparams))
        qrt_text_add(text, "(%g, %d)", qparams->scale, qparams->zero_point);
    else
        qrt_text_add(text, "none");
}

static void format_weights(qrt_text *text, const qrt_weights *weights)
{
    const qrt_form *form = &weights->values->info;
    qrt_text_add(text, "%s%s", qrt_dtype_name(form->dtype),
                 qrt_format_shape(form->rank, form->shape).data);
    if (weights->info.groups > 1)
        qrt_text_add(text, " in %" PRId64 " groups", weights->info.groups);
}

static void format_value(qrt_text *text, const qrt_attribute *attribute, const void *field)
{
    switch (attribute->type) {
    case QRT_ATTRIBUTE_BOOL:
        qrt_text_add(text, "%s", *(const bool *)field ? "true" : "false");
        break;
    case QRT_ATTRIBUTE_DTYPE:
        qrt_text_add(text, "%s", qrt_dtype_name(*(const qrt_dtype *)field));
        break;
    case QRT_ATTRIBUTE_INTEGER:
        qrt_text_add(text, "%d", *(const int32_t *)field);
        break;
    case QRT_ATTRIBUTE_PAIR:
        qrt_text_add(text, "(%d, %d)", ((const int32_t *)field)[0], ((const int32_t *)field)[1]);
        break;
    case QRT_ATTRIBUTE_LIST: {
        qrt_axis_list list = *(const qrt_axis_list *)field;
        format_array(text, attribute->type, &(qrt_array){list.items, (size_t)list.count});
        break;
    }
    case QRT_ATTRIBUTE_FLOAT:
        qrt_text_add(text, "%g", *(const float *)field);
        break;
    case QRT_ATTRIBUTE_DOUBLE:
        qrt_text_add(text, "%g", *(const double *)field);
        break;
    case QRT_ATTRIBUTE_ENUM:
        qrt_text_add(text, "%s", attribute->names[*(const int *)field]);
        break;
    case QRT_ATTRIBUTE_QPARAMS:
        format_qparams(text, field);
        break;
    case QRT_ATTRIBUTE_WEIGHTS:
        format_weights(text, *(qrt_weights *const *)field);
        break;
    default:
        format_array(text, attribute->type, field);
    }
}

void qrt_op_format(const qrt_op *op, char *text, size_t capacity)
{
    qrt_text line = qrt_text_over(text, text ? capacity : 0);
    if (!op)
        return;
    const qrt_attribute *first = op->type->attributes;
    qrt_text_add(&line, "%s(", op->type->name);
    for (const qrt_attribute *attribute = first; attribute && attribute->name; attribute++) {
        qrt_text_add(&line, "%s%s=", attribute == first ? "" : ", ", attribute->name);
        format_value(&line, attribute, (const char *)op + attribute->offset);
    }
    qrt_text_add(&line, ")");
}

qrt_op *qrt_op_retain(const qrt_op *op)
{
    if (op)
        qrt_refs_add(&op->refs);
    return (qrt_op *)op;
}

void qrt_op_release(qrt_op *op)
{
    if (!op || !qrt_refs_drop(&op->refs))
        return;
    qrt_cache_clear(&op->prepared);
    if (op->type->destroy)
        op->type->destroy(op);
    qrt_qparam_block_release(op->qparam_block);
    free(op);
}
