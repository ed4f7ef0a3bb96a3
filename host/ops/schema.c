#include "ops/schema.h"

#include "ops/elementwise.h"

#include <string.h>

#define QRT_OP(name, launcher) extern const qrt_op_class qrt_##name##_class;
#define QRT_FUNCTION(...)
#include "ops/list.h"

const qrt_op_class *const qrt_op_classes[] = {
#define QRT_OP(name, launcher) &qrt_##name##_class,
#define QRT_FUNCTION(name, id, ...) &qrt_function_classes[QRT_FUNCTION_##id],
#include "ops/list.h"
    NULL};

const qrt_op_class *qrt_find_op_class(const char *name)
{
    const qrt_op_class *const *type = qrt_op_classes;
    while (*type && (*name != *(*type)->name || strcmp(name, (*type)->name) != 0))
        type++;
    return *type;
}

size_t qrt_op_class_number(const qrt_op_class *type)
{
    size_t number = 0;
    while (qrt_op_classes[number] && qrt_op_classes[number] != type)
        number++;
    return number;
}

static qrt_status find_described(const char *name, const qrt_op_class **out)
{
    QRT_REQUIRE(name);
    if (!(*out = qrt_find_op_class(name)))
        return qrt_fail(QRT_ERR_ARGUMENT, "there is no op named \"%.64s\"", name);
    if (!(*out)->size)
        return qrt_fail(QRT_ERR_UNSUPPORTED, "%s has no schema; use its own create function", name);
    return QRT_OK;
}

qrt_status qrt_op_describe(const char *name, qrt_op_schema *out)
{
    QRT_REQUIRE(out);
    const qrt_op_class *type;
    QRT_TRY(find_described(name, &type));
    *out = (qrt_op_schema){.name = type->name,
                           .doc = type->doc,
                           .with_values = type->with_values,
                           .inputs = type->input_names,
                           .required_inputs = (size_t)type->required_inputs,
                           .index_inputs = type->index_inputs,
                           .keeps_float64 = type->keeps_float64,
                           .takes_codes = type->role != QRT_ROLE_FIXED,
                           .takes_qparams = type->requantizes};
    while (out->input_count < QRT_MAX_INPUTS && type->input_names[out->input_count])
        out->input_count++;
    for (const qrt_attribute *each = type->attributes; each && each->name; each++)
        if (each->use != QRT_DERIVED)
            out->attributes[out->attribute_count++] = each;
    return QRT_OK;
}

static void store_number(qrt_op *op, const qrt_attribute *attribute, double number)
{
    void *field = (char *)op + attribute->offset;
    if (attribute->type == QRT_ATTRIBUTE_BOOL)
        *(bool *)field = number != 0;
    else if (attribute->type == QRT_ATTRIBUTE_FLOAT)
        *(float *)field = (float)number;
    else if (attribute->type == QRT_ATTRIBUTE_LIST)
        *(qrt_axis_list *)field = (qrt_axis_list){1, {(int32_t)number}};
    else
        for (int i = 0; i <= (attribute->type == QRT_ATTRIBUTE_PAIR); i++)
            ((int32_t *)field)[i] = (int32_t)number;
}

void *qrt_op_with_defaults(const qrt_op_class *type)
{
    qrt_op *op = qrt_op_alloc(type, type->size);
    for (const qrt_attribute *each = type->attributes; op && each && each->name; each++)
        if (each->fallback != 0)
            store_number(op, each, each->fallback);
    return op;
}

static qrt_status store_list(qrt_op *op, const qrt_attribute *attribute,
                             const qrt_attribute_value *value)
{
    void *field = (char *)op + attribute->offset;
    if (attribute->type == QRT_ATTRIBUTE_LIST && value->count <= QRT_MAX_RANK) {
        ((qrt_axis_list *)field)->count = (int)value->count;
        field = ((qrt_axis_list *)field)->items;
    } else if (attribute->type != QRT_ATTRIBUTE_PAIR || value->count != 2) {
        return qrt_fail(QRT_ERR_ARGUMENT, "the attribute \"%s\" cannot be a list of %zu",
                        attribute->name, value->count);
    }
    memcpy(field, value->list, value->count * sizeof *value->list);
    return QRT_OK;
}

static qrt_status store(qrt_op *op, const qrt_attribute *attribute,
                        const qrt_attribute_value *value)
{
    if (value->list)
        return store_list(op, attribute, value);
    double number = value->number;
    if (attribute->type == QRT_ATTRIBUTE_ENUM) {
        const char *const *name = attribute->names, *text = value->text ? value->text : "";
        while (*name && strcmp(*name, text) != 0)
            name++;
        if (!*name)
            return qrt_fail(QRT_ERR_ARGUMENT, "the attribute \"%s\" cannot be \"%.64s\"",
                            attribute->name, text);
        number = (double)(name - attribute->names);
    }
    const bool is_integer = number >= INT32_MIN && number <= INT32_MAX && number == (int32_t)number;
    if (attribute->type != QRT_ATTRIBUTE_FLOAT && !is_integer)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the attribute \"%s\" is %g; it must be an integer of 32 bits",
                        attribute->name, number);
    store_number(op, attribute, number);
    return QRT_OK;
}

static qrt_status read_attributes(const qrt_op_params *p, qrt_op *op, uint32_t *given)
{
    const qrt_op_class *type = op->type;
    for (size_t i = 0; i < p->attribute_count; i++) {
        QRT_REQUIRE(p->attributes);
        const qrt_attribute_value *value = &p->attributes[i];
        QRT_REQUIRE(value->name);
        const qrt_attribute *attribute = qrt_find_attribute(type, value->name);
        if (!attribute || attribute->use == QRT_DERIVED)
            return qrt_fail(QRT_ERR_ARGUMENT, "%s has no attribute \"%.64s\"", type->name,
                            value->name);
        QRT_TRY(store(op, attribute, value));
        *given |= 1u << (attribute - type->attributes);
    }
    for (const qrt_attribute *each = type->attributes; each && each->name; each++)
        if (each->use == QRT_REQUIRED && !(*given >> (each - type->attributes) & 1))
            return qrt_fail(QRT_ERR_ARGUMENT, "%s needs the attribute \"%s\"", type->name,
                            each->name);
    return QRT_OK;
}

qrt_status qrt_op_create(const qrt_op_params *params, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    qrt_op_params p;
    const qrt_op_class *type;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(find_described(p.op, &type));
    qrt_op_setup setup = {.out_qparams = {.scale = p.out_scale, .zero_point = p.out_zero_point}};
    if (qrt_qparams_present(&setup.out_qparams) && !type->requantizes)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s takes no output scale", type->name);
    for (size_t i = 0; i < QRT_MAX_INPUTS; i++)
        if (p.inputs && i < p.input_count && p.inputs[i])
            qrt_setup_input(&setup, i, &p.inputs[i]->info);
        else if (i < (size_t)type->required_inputs)
            return qrt_fail(QRT_ERR_ARGUMENT, "%s needs its input \"%s\"", type->name,
                            type->input_names[i]);
    qrt_op *op = qrt_op_with_defaults(type);
    if (!op)
        return QRT_ERR_MEMORY;
    const qrt_status status = read_attributes(&p, op, &setup.given);
    return status == QRT_OK ? qrt_op_init(op, &setup, out) : qrt_op_complete(status, op, out);
}
