#include "ops/elementwise.h"

#include "core/float_mode.h"
#include "core/text.h"

#include <qrt/elementwise.h>

#include <math.h>
#include <string.h>

typedef enum output_default { NEEDED, KEPT, UNIT, SIGNED_UNIT } output_default;

#define TRAITS(id, name, signature, kernel, dtypes, output, arithmetic)                            \
    {QRT_##signature, dtypes, output, arithmetic},
static const struct {
    qrt_signature signature;
    qrt_dtype_set dtypes;
    output_default output;
    int arithmetic;
} traits[] = {QRT_EVERY_FUNCTION(TRAITS)};

static bool is_unary(const qrt_map *map)
{
    return QRT_INPUTS_OF(map->signature) == 1;
}

static bool gives_bool(const qrt_map *map)
{
    return map->signature == QRT_TEST || map->signature == QRT_SWAPPED_TEST;
}

static const char *operand_name(const qrt_map *map, int i)
{
    return is_unary(map) ? "the input" : i ? "input b" : "input a";
}

qrt_status qrt_map_fold(qrt_map *map, const qrt_qparams *output)
{
    const float a = map->in_qparams[0].scale, b = map->in_qparams[1].scale;
    map->moves_bits = map->function == QRT_FUNCTION_COPY && !map->relu &&
                      qrt_qparams_equal(&map->in_qparams[0], output);
    if (map->moves_bits || !qrt_dtype_in(map->dtype, QRT_BYTE_CODES))
        return QRT_OK;
    if (is_unary(map)) {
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

static qrt_status take_bounds(const qrt_elementwise_params *p, qrt_map *map)
{
    const bool bounded = p->has_min || p->has_max;
    if (bounded != (map->function == QRT_FUNCTION_CLAMP))
        return qrt_fail(QRT_ERR_ARGUMENT, "%s %s min or max",
                        qrt_function_classes[map->function].name, bounded ? "takes no" : "needs a");
    if (map->function == QRT_FUNCTION_RELU || map->function == QRT_FUNCTION_RELU6) {
        map->scalar = 0;
        map->ceiling = map->function == QRT_FUNCTION_RELU ? INFINITY : 6;
    } else if (bounded) {
        map->scalar = p->has_min ? p->min : -INFINITY;
        map->ceiling = p->has_max ? p->max : INFINITY;
        if (isnan(map->scalar) || isnan(map->ceiling))
            return qrt_fail(QRT_ERR_ARGUMENT, "min is %g and max is %g; neither may be NaN",
                            map->scalar, map->ceiling);
    }
    return QRT_OK;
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
    map.signature = traits[map.function].signature;
    if (p.relu &&
        (gives_bool(&map) || map.signature == QRT_CHOICE || map.signature == QRT_DIVISION))
        return qrt_fail(QRT_ERR_ARGUMENT, "%s takes no relu", type->name);
    QRT_TRY(qrt_check_dtype("the input's dtype", dtype,
                            traits[map.function].dtypes & (p.relu ? QRT_COMPUTED_DTYPES : ~0u)));
    QRT_TRY(take_bounds(&p, &map));
    for (int i = 0; i <= !is_unary(&map); i++)
        QRT_TRY(qrt_take_qparams(operand_name(&map, i), dtype, inputs ? &inputs[i] : NULL,
                                 map.function != QRT_FUNCTION_COPY || p.relu, &map.in_qparams[i]));

    const qrt_qparams unit = {.scale = 0x1p-8f, .zero_point = qrt_dtypes[dtype].lowest};
    const qrt_qparams signed_unit = {.scale = 0x1p-7f, .zero_point = unit.zero_point + 128};
    const qrt_qparams *const defaults[] = {
        [NEEDED] = NULL, [KEPT] = map.in_qparams, [UNIT] = &unit, [SIGNED_UNIT] = &signed_unit};
    qrt_qparams output;
    QRT_TRY(qrt_take_out_qparams(dtype, map.in_qparams, p.out_scale, p.out_zero_point,
                                 defaults[traits[map.function].output], &output));
    QRT_TRY(qrt_map_fold(&map, &output));

    qrt_elementwise_op *op = qrt_op_alloc(type, sizeof *op);
    if (!op)
        return QRT_ERR_MEMORY;
    op->base.dtypes = QRT_SET(dtype);
    op->base.record_count = map.signature == QRT_DIVISION;
    op->base.out_qparams = output;
    op->map = map;
    *out = &op->base;
    return QRT_OK;
}

/* Widens the shape of `output` so that `x` broadcasts to it. */
static qrt_status widen(const qrt_form *x, qrt_form *output)
{
    const int rank = QRT_MAX(x->rank, output->rank);
    int64_t shape[QRT_MAX_RANK];
    for (int i = 1; i <= rank; i++) {
        const int64_t ours = i <= output->rank ? output->shape[output->rank - i] : 1;
        const int64_t theirs = i <= x->rank ? x->shape[x->rank - i] : 1;
        if (ours != 1 && theirs != 1 && ours != theirs)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "the shapes %s and %s do not broadcast: counted from the last axis, "
                            "lengths must be equal or 1",
                            qrt_format_shape(output->rank, output->shape).data,
                            qrt_format_shape(x->rank, x->shape).data);
        shape[rank - i] = ours == 1 ? theirs : ours;
    }
    qrt_form_init(output, output->dtype, rank, shape);
    return QRT_OK;
}

static qrt_status infer(const qrt_op *op, qrt_tensor *const *inputs, qrt_form *output)
{
    const qrt_map *map = &((const qrt_elementwise_op *)op)->map;
    const int count = op->type->required_inputs, first = map->signature == QRT_CHOICE;
    const qrt_form *x = &inputs[0]->info;
    if (first)
        QRT_TRY(qrt_check_dtype("the condition's dtype", x->dtype, QRT_SET(QRT_BOOL)));
    for (int i = 0; first + i < count; i++)
        QRT_TRY(qrt_check_operand(operand_name(map, i), &inputs[first + i]->info, map->dtype,
                                  &map->in_qparams[i]));
    const qrt_dtype dtype = gives_bool(map) ? QRT_BOOL : map->dtype;
    qrt_form_init(output, dtype, x->rank, x->shape);
    for (int i = 1; i < count; i++)
        if (!qrt_form_same_shape(&inputs[i]->info, output))
            QRT_TRY(widen(&inputs[i]->info, output));
    for (int i = 0; i < count && map->function != QRT_FUNCTION_COPY; i++)
        if (qrt_form_same_shape(&inputs[i]->info, output))
            return qrt_form_gapless_like(&inputs[i]->info, dtype, output);
    return qrt_form_row_major(output);
}

static qrt_work work(const qrt_op *op, qrt_tensor *const *inputs, const qrt_form *output)
{
    const qrt_map *map = &((const qrt_elementwise_op *)op)->map;
    qrt_work total = qrt_elementwise_work(op, inputs, output);
    for (int i = 1; i < op->type->required_inputs; i++)
        total.bytes += (double)qrt_form_bytes(&inputs[i]->info);
    if (!qrt_dtype_in(map->dtype, QRT_BYTE_CODES))
        total.values = traits[map->function].arithmetic * (double)output->count;
    return total;
}

static qrt_status find_zero_divisor(const qrt_op *op, qrt_tensor *const *inputs)
{
    const qrt_tensor_info *b = &inputs[1]->info;
    for (int64_t i = 0; i < b->count && inputs[0]->info.count; i++)
        if (!qrt_integer_at(b->data, b->dtype, i))
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "element %" PRId64 " of input b is 0; %s cannot divide by it", i,
                            op->type->name);
    return QRT_OK;
}

#define FIELD(name) offsetof(qrt_elementwise_op, map.name), NULL
#define SHARED_ATTRIBUTES                                                                          \
    {"dtype", QRT_ATTRIBUTE_DTYPE, FIELD(dtype)}, {"relu", QRT_ATTRIBUTE_BOOL, FIELD(relu)},       \
    {                                                                                              \
        "out_qparams", QRT_ATTRIBUTE_QPARAMS, offsetof(qrt_op, out_qparams), NULL                  \
    }

static const qrt_attribute unary_attributes[] = {
    SHARED_ATTRIBUTES,
    {"in_qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(in_qparams[0])},
    {"scalar", QRT_ATTRIBUTE_FLOAT, FIELD(scalar)},
    {0},
};

static const qrt_attribute clamp_attributes[] = {
    SHARED_ATTRIBUTES,
    {"in_qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(in_qparams[0])},
    {"min", QRT_ATTRIBUTE_FLOAT, FIELD(scalar)},
    {"max", QRT_ATTRIBUTE_FLOAT, FIELD(ceiling)},
    {0},
};

static const qrt_attribute binary_attributes[] = {
    SHARED_ATTRIBUTES,
    {"a_qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(in_qparams[0])},
    {"b_qparams", QRT_ATTRIBUTE_QPARAMS, FIELD(in_qparams[1])},
    {0},
};

#define ONE_INPUT(list)                                                                            \
    .attributes = (list), .input_names = {"x"}, .required_inputs = 1, .operands = QRT_ANY_STRIDES
#define TWO_INPUTS(rule)                                                                           \
    .attributes = binary_attributes, .input_names = {"a", "b"}, .required_inputs = 2,              \
    .operands = (rule)

#define UNARY_FIELDS ONE_INPUT(unary_attributes)
#define SWAPPED_UNARY_FIELDS UNARY_FIELDS
#define CLAMP_FIELDS ONE_INPUT(clamp_attributes)
#define BINARY_FIELDS TWO_INPUTS(QRT_ANY_STRIDES)
#define DIVISION_FIELDS TWO_INPUTS(QRT_ROW_MAJOR), .diagnose = find_zero_divisor
#define TEST_FIELDS BINARY_FIELDS
#define SWAPPED_TEST_FIELDS BINARY_FIELDS
#define CHOICE_FIELDS                                                                              \
    .attributes = binary_attributes, .input_names = {"condition", "a", "b"}, .required_inputs = 3, \
    .operands = QRT_ANY_STRIDES

#define CLASS(id, op_name, signature, ...)                                                         \
    {.name = (op_name), signature##_FIELDS, .infer = infer, .work = work},

const qrt_op_class qrt_function_classes[] = {QRT_EVERY_FUNCTION(CLASS)};
