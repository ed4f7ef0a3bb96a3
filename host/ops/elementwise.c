#include "ops/elementwise.h"

#include "core/text.h"
#include "ops/schema.h"
#include "ops/shaping.h"

#include <qrt/elementwise.h>

#include <math.h>

typedef enum output_default { NEEDED, KEPT, UNIT, SIGNED_UNIT } output_default;

static const struct {
    qrt_signature signature;
    output_default output;
    int arithmetic;
} traits[] = {
#define QRT_FUNCTION(name, id, signature, kernel, dtypes, output, arithmetic, ...)                 \
    {QRT_##signature, output, arithmetic},
#include "ops/list.h"
};

/* Bits of the `given` mask for the attributes of "clamp". */
enum { HAS_MIN = 1, HAS_MAX = 2 };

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

static qrt_status take_bounds(qrt_map *map, uint32_t given)
{
    if (map->function == QRT_FUNCTION_RELU || map->function == QRT_FUNCTION_RELU6) {
        map->scalar = 0;
        map->ceiling = map->function == QRT_FUNCTION_RELU ? INFINITY : 6;
    }
    if (map->signature != QRT_CLAMP)
        return QRT_OK;
    if (!(given & (HAS_MIN | HAS_MAX)))
        return qrt_fail(QRT_ERR_ARGUMENT, "clamp needs a min or max");
    if (isnan(map->scalar) || isnan(map->ceiling))
        return qrt_fail(QRT_ERR_ARGUMENT, "min is %g and max is %g; neither may be NaN",
                        map->scalar, map->ceiling);
    return QRT_OK;
}

static qrt_status init(qrt_op *op, const qrt_op_setup *setup)
{
    qrt_map *map = &((qrt_elementwise_op *)op)->map;
    map->function = (qrt_function)(op->type - qrt_function_classes);
    map->signature = traits[map->function].signature;
    const qrt_dtype dtype = map->dtype = setup->dtypes[map->signature == QRT_CHOICE];
    if (map->relu &&
        (gives_bool(map) || map->signature == QRT_CHOICE || map->signature == QRT_DIVISION))
        return qrt_fail(QRT_ERR_ARGUMENT, "%s takes no relu", op->type->name);
    QRT_TRY(qrt_check_dtype("the input's dtype", dtype,
                            op->type->dtypes & (map->relu ? QRT_COMPUTED_DTYPES : ~0u)));
    QRT_TRY(take_bounds(map, setup->given));
    for (int i = 0; i <= !is_unary(map); i++) {
        if (i && map->signature != QRT_CHOICE)
            QRT_TRY(qrt_check_dtype("input b's dtype", setup->dtypes[i], QRT_SET(dtype)));
        QRT_TRY(qrt_take_qparams(operand_name(map, i), dtype, &setup->qparams[i],
                                 map->function != QRT_FUNCTION_COPY || map->relu,
                                 &map->in_qparams[i]));
    }
    op->dtypes = QRT_SET(dtype);
    op->record_count = map->signature == QRT_DIVISION && map->dtype != QRT_FLOAT64;

    const qrt_qparams unit = {.scale = 0x1p-8f, .zero_point = qrt_dtypes[dtype].lowest};
    const qrt_qparams signed_unit = {.scale = 0x1p-7f, .zero_point = unit.zero_point + 128};
    const qrt_qparams *const defaults[] = {
        [NEEDED] = NULL, [KEPT] = map->in_qparams, [UNIT] = &unit, [SIGNED_UNIT] = &signed_unit};
    QRT_TRY(qrt_take_out_qparams(dtype, map->in_qparams, setup->out_qparams.scale,
                                 setup->out_qparams.zero_point,
                                 defaults[traits[map->function].output], &op->out_qparams));
    return qrt_map_fold(map, &op->out_qparams);
}

qrt_status qrt_elementwise_create(const char *name, qrt_dtype dtype, const qrt_qparams *inputs,
                                  const qrt_elementwise_params *params, qrt_op **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(name);
    qrt_elementwise_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    const qrt_op_class *type = qrt_find_op_class(name);
    if (!type || type->init != init)
        return qrt_fail(QRT_ERR_ARGUMENT, "there is no elementwise op named \"%.64s\"", name);
    qrt_op_setup setup = {{dtype, dtype},
                          .out_qparams = {.scale = p.out_scale, .zero_point = p.out_zero_point},
                          .given = (p.has_min ? HAS_MIN : 0) | (p.has_max ? HAS_MAX : 0)};
    const bool clamps = type == &qrt_function_classes[QRT_FUNCTION_CLAMP];
    if (setup.given && !clamps)
        return qrt_fail(QRT_ERR_ARGUMENT, "%s takes no min or max", name);
    for (int i = 0; inputs && i < QRT_MIN(type->required_inputs, 2); i++)
        setup.qparams[i] = inputs[i];
    qrt_elementwise_op *op = qrt_op_with_defaults(type);
    if (!op)
        return QRT_ERR_MEMORY;
    op->map.relu = p.relu;
    if (!clamps || p.has_min)
        op->map.scalar = clamps ? p.min : p.scalar;
    if (p.has_max)
        op->map.ceiling = p.max;
    return qrt_op_init(&op->base, &setup, out);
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
    for (int64_t i = 0; i < b->count && inputs[0]->info.count && op->record_count; i++)
        if (!qrt_integer_at(b->data, b->dtype, i))
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "element %" PRId64 " of input b is 0; %s cannot divide by it", i,
                            op->type->name);
    return QRT_OK;
}

/* clang-format off */
#define FIELD(name, type, field, ...) {name, QRT_ATTRIBUTE_##type, offsetof(qrt_elementwise_op, map.field), __VA_ARGS__}
#define SHARED_ATTRIBUTES \
    FIELD("relu", BOOL, relu, .use = QRT_FUSED), \
    FIELD("dtype", DTYPE, dtype, .use = QRT_DERIVED), \
    {"out_qparams", QRT_ATTRIBUTE_QPARAMS, .offset = offsetof(qrt_op, out_qparams)}
#define QPARAMS_OF(name, input) FIELD(name, QPARAMS, in_qparams[input], .use = QRT_DERIVED)
/* clang-format on */

/* An op without a scalar starts at the second attribute. */
static const qrt_attribute scalar_attributes[] = {
    FIELD("scalar", FLOAT, scalar, .use = QRT_REQUIRED),
    SHARED_ATTRIBUTES,
    QPARAMS_OF("in_qparams", 0),
    {0},
};

static const qrt_attribute clamp_attributes[] = {
    FIELD("min", FLOAT, scalar, QRT_OPTIONAL, .fallback = -INFINITY),
    FIELD("max", FLOAT, ceiling, QRT_OPTIONAL, .fallback = INFINITY),
    SHARED_ATTRIBUTES,
    QPARAMS_OF("in_qparams", 0),
    {0},
};

static const qrt_attribute binary_attributes[] = {
    SHARED_ATTRIBUTES, QPARAMS_OF("a_qparams", 0), QPARAMS_OF("b_qparams", 1), {0}};

#define ONE_INPUT(list)                                                                            \
    .attributes = (list), .input_names = {"x"}, .required_inputs = 1, .operands = QRT_ANY_STRIDES
#define TWO_INPUTS(rule)                                                                           \
    .attributes = binary_attributes, .input_names = {"a", "b"}, .required_inputs = 2,              \
    .operands = (rule)

#define UNARY_FIELDS ONE_INPUT(scalar_attributes + 1)
#define SCALAR_FIELDS ONE_INPUT(scalar_attributes)
#define SWAPPED_SCALAR_FIELDS SCALAR_FIELDS
#define CLAMP_FIELDS ONE_INPUT(clamp_attributes)
#define BINARY_FIELDS TWO_INPUTS(QRT_ANY_STRIDES)
#define DIVISION_FIELDS TWO_INPUTS(QRT_ROW_MAJOR), .diagnose = find_zero_divisor
#define TEST_FIELDS BINARY_FIELDS
#define SWAPPED_TEST_FIELDS BINARY_FIELDS
#define CHOICE_FIELDS                                                                              \
    .attributes = binary_attributes, .input_names = {"condition", "a", "b"}, .required_inputs = 3, \
    .operands = QRT_ANY_STRIDES

/* Shorthands for the class fields in list.h. */
#define GATE(least, flat_below)                                                                    \
    .gates = true, .output = {least, INFINITY}, .responsive = {flat_below, INFINITY}
#define BROADCASTS "\n\nArrays have one dtype, and broadcast as in NumPy. Either may be a number."
#define NEEDS_QPARAMS "\n\nA QTensor needs the scale and zero point of the result."
#define KEEPS_QPARAMS "\n\nA QTensor keeps its scale and zero point unless others are given."
#define UNIT_QPARAMS "\n\nFor a QTensor the default scale is 1 / 256, from the lowest code."
#define SIGNED_UNIT_QPARAMS                                                                        \
    "\n\nFor a QTensor the default scale is 1 / 128, around the middle code."

#define TAKES_CODES(dtypes) (((dtypes)&QRT_BYTE_CODES) != 0)
#define ROLE(function, dtypes)                                                                     \
    (!TAKES_CODES(dtypes)              ? QRT_ROLE_FIXED                                            \
     : (function) == QRT_FUNCTION_COPY ? QRT_ROLE_MOVER                                            \
                                       : QRT_ROLE_FUNCTION)

const qrt_op_class qrt_function_classes[] = {
#define QRT_FUNCTION(op_name, id, signature, kernel, set, output, arithmetic, ...)                 \
    {.name = #op_name,                                                                             \
     .dtypes = QRT_##set##_DTYPES,                                                                 \
     signature##_FIELDS,                                                                           \
     .size = sizeof(qrt_elementwise_op),                                                           \
     .init = init,                                                                                 \
     .independent_axis = qrt_every_axis,                                                           \
     .shape = qrt_broadcast_shape,                                                                 \
     .role = ROLE(QRT_FUNCTION_##id, QRT_##set##_DTYPES),                                          \
     .requantizes = TAKES_CODES(QRT_##set##_DTYPES),                                               \
     .infer = infer,                                                                               \
     .work = work,                                                                                 \
     __VA_ARGS__},
#include "ops/list.h"
};
