#include "graph/kind.h"

#include "core/text.h"
#include "ops/schema.h"

#include <math.h>
#include <string.h>

static qrt_status build_from_schema(const qrt_draft *draft)
{
    const qrt_node_spec *spec = draft->spec;
    const qrt_op_class *type = qrt_find_op_class(spec->op);
    qrt_op_setup setup = {.out_qparams = spec->qparams};
    for (size_t i = 0; i < QRT_MAX_INPUTS; i++)
        if (qrt_node_input(draft->graph, draft->node, i))
            qrt_setup_input(&setup, i, qrt_draft_form(draft, i));
        else if (i < (size_t)type->required_inputs)
            return qrt_fail(QRT_ERR_ARGUMENT, "input %zu is missing", i);
    qrt_op *op = qrt_op_with_defaults(type);
    if (!op)
        return QRT_ERR_MEMORY;
    qrt_field fields[QRT_MAX_ATTRIBUTES + 1] = {0}, *field = fields;
    for (const qrt_attribute *each = type->attributes; each && each->name; each++)
        if (each->use != QRT_DERIVED) {
            *field++ =
                (qrt_field){each->name, (qrt_field_type)each->type, (char *)op + each->offset,
                            each->use == QRT_REQUIRED, each->names};
            setup.given |= (uint32_t)qrt_has_member(spec->attributes, each->name)
                           << (each - type->attributes);
        }
    const qrt_status status = qrt_read_fields(draft, fields);
    return status == QRT_OK ? qrt_op_init(op, &setup, &draft->node->op)
                            : qrt_op_complete(status, op, &draft->node->op);
}

qrt_status qrt_find_kind(const char *op, const qrt_kind **out)
{
    static const qrt_kind *const families[] = {
        qrt_view_kinds, qrt_layer_kinds,      qrt_lookup_kinds, qrt_search_kinds,
        qrt_join_kinds, qrt_conversion_kinds, qrt_axis_kinds};
    for (size_t i = 0; i < QRT_COUNTOF(families); i++)
        for (*out = families[i]; (*out)->name; ++*out)
            if (strcmp(op, (*out)->name) == 0)
                return QRT_OK;
    static const qrt_kind described = {"", 1, QRT_MAX_INPUTS, QRT_ALL_INPUTS,
                                       .build = build_from_schema};
    const qrt_op_class *type = qrt_find_op_class(op);
    *out = &described;
    return type && type->size ? QRT_OK : qrt_fail(QRT_ERR_UNSUPPORTED, "graphs have no such op");
}

static bool read_integer(const json_t *value, int32_t *to)
{
    *to = (int32_t)json_integer_value(value);
    return json_is_integer(value) && *to == json_integer_value(value);
}

static bool read_list(const json_t *value, qrt_axis_list *list)
{
    const bool is_array = json_is_array(value);
    if (json_array_size(value) > QRT_MAX_RANK)
        return false;
    list->count = is_array ? (int)json_array_size(value) : 1;
    for (int i = 0; i < list->count; i++)
        if (!read_integer(is_array ? json_array_get(value, (size_t)i) : value, &list->items[i]))
            return false;
    return true;
}

static bool read_pair(const json_t *value, int32_t *pair)
{
    qrt_axis_list list;
    if (!read_list(value, &list) || list.count < 1 || list.count > 2)
        return false;
    pair[0] = list.items[0];
    pair[1] = list.items[list.count - 1];
    return true;
}

static bool read_enum(const json_t *value, const char *const *names, int *to)
{
    for (*to = 0; json_is_string(value) && names[*to]; ++*to)
        if (strcmp(json_string_value(value), names[*to]) == 0)
            return true;
    return false;
}

static bool read_float(const json_t *value, float *to)
{
    static const char *const names[] = {"inf", "-inf", "nan", NULL};
    static const float named[] = {INFINITY, -INFINITY, NAN};
    int which;
    const bool is_named = read_enum(value, names, &which);
    *to = is_named ? named[which] : (float)json_number_value(value);
    return is_named || json_is_number(value);
}

static qrt_status refuse_value(const qrt_field *field)
{
    static const char *const wanted[] = {
        [QRT_FIELD_BOOL] = "true or false",
        [QRT_FIELD_INTEGER] = "an integer of 32 bits",
        [QRT_FIELD_PAIR] = "one or two integers of 32 bits",
        [QRT_FIELD_LIST] = "up to 8 integers of 32 bits",
        [QRT_FIELD_FLOAT] = "a number, \"inf\", \"-inf\" or \"nan\"",
        [QRT_FIELD_ENUM] = "one of",
        [QRT_FIELD_JSON] = "",
    };
    char names[128];
    qrt_text text = qrt_text_over(names, sizeof names);
    for (const char *const *name = field->names; name && *name; name++)
        qrt_text_add(&text, " \"%s\"", *name);
    return qrt_fail(QRT_ERR_ARGUMENT, "the attribute \"%s\" must be %s%s", field->name,
                    wanted[field->type], names);
}

static bool read_value(const qrt_field *field, const json_t *value)
{
    switch (field->type) {
    case QRT_FIELD_BOOL:
        *(bool *)field->to = json_is_true(value);
        return json_is_boolean(value);
    case QRT_FIELD_INTEGER:
        return read_integer(value, field->to);
    case QRT_FIELD_PAIR:
        return read_pair(value, field->to);
    case QRT_FIELD_LIST:
        return read_list(value, field->to);
    case QRT_FIELD_FLOAT:
        return read_float(value, field->to);
    case QRT_FIELD_ENUM:
        return read_enum(value, field->names, field->to);
    default:
        *(const json_t **)field->to = value;
        return true;
    }
}

qrt_status qrt_read_object(const json_t *object, const qrt_field *fields)
{
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        const qrt_field *field = fields;
        while (field->name && strcmp(key, field->name) != 0)
            field++;
        if (!field->name)
            return qrt_fail(QRT_ERR_ARGUMENT, "it has no attribute \"%.64s\"", key);
        if (!json_is_null(value) && !read_value(field, value))
            return refuse_value(field);
    }
    for (const qrt_field *field = fields; field->name; field++)
        if (field->required && !qrt_has_member(object, field->name))
            return qrt_fail(QRT_ERR_ARGUMENT, "it needs the attribute \"%s\"", field->name);
    return QRT_OK;
}

qrt_status qrt_read_fields(const qrt_draft *draft, const qrt_field *fields)
{
    return qrt_read_object(draft->spec->attributes, fields);
}

const qrt_tensor_info *qrt_draft_form(const qrt_draft *draft, size_t input)
{
    return qrt_node_input(draft->graph, draft->node, input)->info.form;
}

qrt_status qrt_draft_size(const qrt_draft *draft, const json_t *value, int64_t fallback)
{
    qrt_size_list *list = &draft->node->sizes;
    if (json_is_array(value))
        return qrt_fail(QRT_ERR_ARGUMENT, "a size must be one integer or one expression");
    return value ? qrt_sizes_read(list, value, draft->graph->size_numbers)
                 : qrt_sizes_add_number(list, fallback);
}

qrt_status qrt_draft_keep(const qrt_draft *draft, const void *plan, size_t bytes)
{
    if (!(draft->node->plan = qrt_malloc(1, bytes)))
        return QRT_ERR_MEMORY;
    memcpy(draft->node->plan, plan, bytes);
    return QRT_OK;
}

qrt_status qrt_draft_constant(const qrt_draft *draft, size_t input, const char *what,
                              const qrt_tensor **out)
{
    const qrt_node *node = qrt_node_input(draft->graph, draft->node, input);
    *out = node ? node->info.constant : NULL;
    if (node && !*out)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s is the result of %s; it must be a constant", what,
                        node->info.op);
    return QRT_OK;
}

qrt_status qrt_draft_floats(const qrt_draft *draft, size_t input, const char *what, int64_t count,
                            const float **out)
{
    const qrt_tensor *tensor;
    *out = NULL;
    QRT_TRY(qrt_draft_constant(draft, input, what, &tensor));
    if (!tensor)
        return QRT_OK;
    const qrt_tensor_info *info = &tensor->info;
    QRT_TRY(qrt_check_dtype(what, info->dtype, QRT_SET(QRT_FLOAT32)));
    if (info->rank != 1 || info->count != count)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s has shape %s; it must be [%" PRId64 "]", what,
                        qrt_format_shape(info->rank, info->shape).data, count);
    *out = info->data;
    return QRT_OK;
}
