#include "ops/elementwise.h"

#include "core/float_mode.h"
#include "core/text.h"

#include <qrt/elementwise.h>

#include <string.h>

typedef enum output_default { NEEDED, KEPT, UNIT } output_default;

#define TRAITS(id, name, inputs, dtypes, output, arithmetic) {dtypes, output, arithmetic},
static const struct {
    qrt_dtype_set dtypes;
    output_default output;
    int arithmetic;
} traits[] = {QRT_EVERY_FUNCTION(TRAITS)};

static const char *operand_name(const qrt_map *map, int i)
{
    return !map->binary ? "the input" : i ? "input b" : "input a";
}

qrt_status qrt_map_fold(qrt_map *map, const qrt_qparams *output)
{
    const float a = map->in_qparams[0].scale, b = map->in_qparams[1].scale;
    map->moves_bits = map->function == QRT_FUNCTION_COPY && !map->relu &&
                      qrt_qparams_equal(&map->in_qparams[0], output);
    if (map->moves_bits || map->dtype == QRT_FLOAT32)
        return QRT_OK;
    if (!map->binary) {
        map->factors[0] = a;
        return qrt_invert_scale(output->scale, &map->factors[1]);
    }
    if (map->function == QRT_FUNCTION_MUL) {
        map->factors[0] = (float)((double)a * b / output->scale);
        map->factors[1] = 1;
    } else {
        map->factors[0] = a / output->scale;
        map->factors[1] = (map->function == QRT_FUNCTION_SUB ? -b : b) / output->scale;
    }
    QRT_TRY(qrt_check_folded(map->factors[0]));
    return qrt_check_folded(map->factors[1]);
}

static qrt_status find_function(const char *name, qrt_function *out)
{
    for (*out = 0; *out < QRT_FUNCTION_COUNT; ++*out)
        if (*name == *qrt_function_classes[*out].name &&
            strcmp(name, qrt_function_classes[*out].name) == 0)
            return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "there is no elementwise op named \"%.64s\"", name);
}

qrt_status qrt_elementwise_create(const char *name, qrt_dtype dtype, const qrt_qparams *inputs,
                                  const qrt_elementwise_params *params, qrt_op **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(name);
    qrt_elementwise_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    qrt_map map = {.dtype = dtype, .relu = p.relu, .scalar = p.scalar};
    QRT_TRY(find_function(name, &map.function));
    const qrt_op_class *type = &qrt_function_classes[map.function];
    map.binary = type->required_inputs == 2;
    QRT_TRY(qrt_check_dtype("the input's dtype", dtype,
                            traits[map.function].dtypes & (p.relu ? QRT_COMPUTED_DTYPES : ~0u)));
    for (int i = 0; i < type->required_inputs; i++)
        QRT_TRY(qrt_take_qparams(operand_name(&map, i), dtype, inputs ? &inputs[i] : NULL,
                                 map.function != QRT_FUNCTION_COPY || p.relu, &map.in_qparams[i]));

    const qrt_qparams unit = {.scale = 0x1p-8f, .zero_point = qrt_dtypes[dtype].lowest};
    const qrt_qparams *const defaults[] = {
        [NEEDED] = NULL, [KEPT] = map.in_qparams, [UNIT] = &unit};
    qrt_qparams output;
    QRT_TRY(qrt_take_out_qparams(dtype, map.in_qparams, p.out_scale, p.out_zero_point,
                                 defaults[traits[map.function].output], &output));
    QRT_TRY(qrt_map_fold(&map, &output));

    qrt_elementwise_op *op = qrt_op_alloc(type, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->base.out_qparams = output;
    op->map = map;
    *out = &op->base;
    return QRT_OK;
}

static qrt_status broadcast(const qrt_form *a, const qrt_form *b, qrt_form *output)
{
    const qrt_form *longer = a->rank >= b->rank ? a : b, *shorter = longer == a ? b : a;
    qrt_form_init(output, a->dtype, longer->rank, longer->shape);
    int64_t *shape = output->shape + longer->rank - shorter->rank;
    for (int i = 0; i < shorter->rank; i++) {
        if (shape[i] == 1)
            shape[i] = shorter->shape[i];
        else if (shorter->shape[i] != 1 && shorter->shape[i] != shape[i])
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "the shapes %s and %s do not broadcast: counted from the last axis, "
                            "lengths must be equal or 1",
                            qrt_format_shape(a->rank, a->shape).data,
                            qrt_format_shape(b->rank, b->shape).data);
    }
    const qrt_form *like = qrt_form_same_shape(a, output) ? a : b;
    return qrt_form_same_shape(like, output) ? qrt_form_gapless_like(like, a->dtype, output)
                                             : qrt_form_row_major(output);
}

static qrt_status infer(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_map *map = &((const qrt_elementwise_op *)op)->map;
    for (int i = 0; i <= map->binary; i++)
        QRT_TRY(qrt_check_operand(operand_name(map, i), &inputs[i]->info, map->dtype,
                                  &map->in_qparams[i]));
    const qrt_form *x = &inputs[0]->info;
    if (map->binary)
        return broadcast(x, &inputs[1]->info, output);
    if (map->function != QRT_FUNCTION_COPY)
        return qrt_form_gapless_like(x, x->dtype, output);
    qrt_form_init(output, x->dtype, x->rank, x->shape);
    return qrt_form_row_major(output);
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    const qrt_map *map = &((const qrt_elementwise_op *)op)->map;
    qrt_work total = qrt_elementwise_work(op, inputs, output);
    total.bytes += map->binary ? (double)qrt_form_bytes(&inputs[1]->info) : 0;
    if (map->dtype == QRT_FLOAT32)
        total.values = traits[map->function].arithmetic * (double)output->count;
    return total;
}

#define FIELD(name) offsetof(qrt_elementwise_op, map.name), NULL
#define SHARED_ATTRIBUTES                                                                          \
    {"dtype", QRT_ATTRIBUTE_DTYPE, FIELD(dtype)}, {"relu", QRT_ATTRIBUTE_BOOL, FIELD(relu)},       \
    {                                                                                              \
        "out_qparams", QRT_ATTRIBUTE_QPARAMS, offsetof(qrt_op, out_qparams), NULL                  \
    }

static const qrt_attribute attributes_1[] = {
    SHARED_ATTRIBUTES,
    {"in_qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(in_qparams[0])},
    {"scalar", QRT_ATTRIBUTE_FLOAT, FIELD(scalar)},
    {0},
};

static const qrt_attribute attributes_2[] = {
    SHARED_ATTRIBUTES,
    {"a_qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(in_qparams[0])},
    {"b_qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(in_qparams[1])},
    {0},
};

#define CLASS(id, op_name, inputs, ...)                                                            \
    {.name = (op_name),                                                                            \
     .attributes = attributes_##inputs,                                                            \
     .input_names = {(inputs) == 2 ? "a" : "x", (inputs) == 2 ? "b" : NULL},                       \
     .required_inputs = (inputs),                                                                  \
     .operands = QRT_ANY_STRIDES,                                                                  \
     .infer = infer,                                                                               \
     .work = work},

const qrt_op_class qrt_function_classes[] = {QRT_EVERY_FUNCTION(CLASS)};
