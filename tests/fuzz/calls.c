#include "calls.h"

#include <fnmatch.h>
#include <string.h>

static qrt_tensor *add_input(call *k, qrt_dtype dtype, case_extents extents, const qrt_qparams *q)
{
    return k->inputs[k->input_count++] = take_tensor(&k->choices, dtype, extents, q);
}

/* Adds an input of the call's dtype, and gives its qparams, or NULL if it has none. */
static const qrt_qparams *add_operand(call *k, case_extents extents)
{
    qrt_qparams *qparams = keep_memory(&k->choices, sizeof *qparams);
    *qparams = take_qparams(&k->choices, k->dtype);
    add_input(k, k->dtype, extents, qparams);
    return qparams->scale != 0 ? qparams : NULL;
}

static void take_output_qparams(choices *c, qrt_dtype dtype, float *scale, int32_t *zero_point)
{
    const qrt_qparams qparams = take_bool(c) ? (qrt_qparams){0} : take_qparams(c, dtype);
    *scale = qparams.scale;
    *zero_point = qparams.zero_point;
}

static void take_pair(choices *c, int32_t *pair, int32_t least, int32_t most)
{
    pair[0] = take_int32(c, least, most);
    pair[1] = take_int32(c, least, most);
}

static int32_t take_axis(choices *c, const case_extents *extents)
{
    return take_int32(c, -extents->rank, extents->rank - 1);
}

static int64_t length_of(const case_extents *extents, int32_t axis)
{
    const int64_t from_first = axis < 0 ? (int64_t)axis + extents->rank : axis;
    return from_first >= 0 && from_first < extents->rank ? extents->sizes[from_first] : 1;
}

static qrt_status make_elementwise(call *k)
{
    choices *c = &k->choices;
    qrt_elementwise_params p = {.size = sizeof p};
    const case_extents whole = take_extents(c, 0, 5);
    qrt_qparams qparams[3] = {0};
    for (int i = 0, count = 1 + take_byte(c) % 3; i < count; i++) {
        case_extents extents = whole;
        for (int axis = 0, ones = take_byte(c); axis < extents.rank; axis++)
            extents.sizes[axis] = ones >> axis & 1 ? 1 : extents.sizes[axis];
        qparams[i] = take_qparams(c, k->dtype);
        add_input(k, count == 3 && !i ? QRT_BOOL : k->dtype, extents, &qparams[i]);
    }
    take_output_qparams(c, k->dtype, &p.out_scale, &p.out_zero_point);
    p.scalar = take_bool(c) ? take_float(c, 1) : 0;
    p.relu = take_bool(c);
    p.min = (p.has_min = take_bool(c)) ? take_float(c, -1) : 0;
    p.max = (p.has_max = take_bool(c)) ? take_float(c, 1) : 0;
    return qrt_elementwise_create(k->name, k->dtype, qparams, &p, &k->op);
}

static qrt_status make_conversion(call *k)
{
    choices *c = &k->choices;
    const case_extents extents = take_extents(c, 0, 5);
    const int32_t axis = take_axis(c, &extents);
    const qrt_qparams qparams = take_bool(c)
                                    ? take_channel_qparams(c, axis, length_of(&extents, axis))
                                    : take_qparams(c, QRT_UINT8);
    if (k->name[0] == 'q') {
        add_input(k, QRT_FLOAT32, extents, NULL);
        return qrt_quantize_create(k->dtype, &qparams, &k->op);
    }
    add_input(k, k->dtype, extents, take_bool(c) ? &qparams : NULL);
    return qrt_dequantize_create(k->dtype, &qparams, &k->op);
}

static qrt_status make_cast(call *k)
{
    add_input(k, k->dtype, take_extents(&k->choices, 0, 4), NULL);
    return qrt_cast_create((qrt_dtype)take_int32(&k->choices, QRT_FLOAT32, QRT_BOOL), &k->op);
}

static qrt_status make_batch_norm(call *k)
{
    choices *c = &k->choices;
    const case_extents extents = take_extents(c, 2, 5);
    const qrt_qparams *input = add_operand(k, extents);
    qrt_batch_norm_params p = {.size = sizeof p, .channels = extents.sizes[1]};
    p.mean = take_floats(c, p.channels, 1);
    p.var = take_floats(c, p.channels, 1);
    p.weight = take_floats(c, p.channels, 1);
    p.bias = take_floats(c, p.channels, -1);
    p.eps = take_float(c, 1e-5F);
    p.relu = take_bool(c);
    take_output_qparams(c, k->dtype, &p.out_scale, &p.out_zero_point);
    return qrt_batch_norm_create(k->dtype, input, &p, &k->op);
}

static qrt_status take_weights(choices *c, qrt_dtype dtype, case_extents extents, int32_t groups,
                               qrt_weights **out)
{
    qrt_qparams qparams = {0};
    if (dtype == QRT_INT8)
        qparams = take_bool(c) ? take_channel_qparams(c, 0, extents.sizes[0])
                               : (qrt_qparams){.scale = take_float(c, 0.01F)};
    const qrt_tensor *values = take_tensor(c, dtype, extents, &qparams);
    qrt_weights_params p = {.size = sizeof p, .groups = groups};
    if (take_bool(c))
        p.bias = take_tensor(c, QRT_FLOAT32, (case_extents){1, {extents.sizes[0]}}, NULL);
    return qrt_weights_create(values, &p, out);
}

static qrt_status make_layer(call *k)
{
    static const qrt_dtype out_dtypes[] = {QRT_FLOAT32, QRT_UINT8, QRT_INT8};
    choices *c = &k->choices;
    const bool conv = k->name[0] == 'c', floats = k->dtype == QRT_FLOAT32 && k->name[0] != 'd';
    case_extents x = conv ? take_extents(c, 4, 4) : take_extents(c, 1, 3), y = x;
    const int channel_axis = conv || !x.rank ? 1 : x.rank - 1;
    const int64_t channels = x.sizes[channel_axis];
    const int32_t groups = !conv ? 0 : take_bool(c) ? (int32_t)channels : take_int32(c, 0, 2);
    case_extents w = {conv ? 4 : 2, {take_int(c, 1, 40), channels / most_of(groups, 1)}};
    w.sizes[0] = y.sizes[channel_axis] = take_bool(c) ? channels : w.sizes[0];
    w.sizes[2] = take_int(c, 1, 5);
    w.sizes[3] = take_bool(c) ? take_int(c, 1, 7) : w.sizes[2];

    qrt_dense_params p = {.size = sizeof p, .in_dtype = k->dtype, .relu = take_bool(c)};
    p.out_dtype = take_dtype(c, TAKE_FROM(c, out_dtypes));
    take_output_qparams(c, p.out_dtype, &p.out_scale, &p.out_zero_point);
    const qrt_qparams *input = add_operand(k, x);
    p.in_scale = input ? input->scale : 0;
    p.in_zero_point = input ? input->zero_point : 0;
    if (take_bool(c)) {
        take_output_qparams(c, p.out_dtype, &p.residual_scale, &p.residual_zero_point);
        add_input(k, p.out_dtype, y, NULL);
    }
    qrt_conv2d_params window = {.size = sizeof window};
    take_pair(c, window.stride, 0, 3);
    take_pair(c, window.padding, 0, 3);
    take_pair(c, window.dilation, 0, 2);
    qrt_weights *weights = NULL;
    qrt_status status = take_weights(c, floats ? QRT_FLOAT32 : QRT_INT8, w, groups, &weights);
    if (status == QRT_OK)
        status = conv ? qrt_conv2d_create(weights, &window, &p, &k->op)
                      : qrt_linear_create(weights, &p, &k->op);
    qrt_weights_release(weights);
    return status;
}

static qrt_status make_bmm(call *k)
{
    const case_extents a = take_extents(&k->choices, 3, 3);
    add_operand(k, a);
    add_operand(k, (case_extents){3, {a.sizes[0], a.sizes[2], take_int(&k->choices, 0, 70)}});
    return qrt_bmm_create(&k->op);
}

static qrt_status make_recurrent(call *k)
{
    choices *c = &k->choices;
    qrt_recurrent_params p = {sizeof p, .cell = (qrt_cell)take_int(c, 0, 5)};
    p.reverse = take_bool(c);
    p.batch_first = take_bool(c);
    const int64_t hidden = take_int(c, 1, 20), batch = take_int(c, 0, 4);
    const int64_t shape[] = {hidden * (p.cell == QRT_CELL_LSTM  ? 4
                                       : p.cell < QRT_CELL_TANH ? 3
                                                                : 1),
                             hidden};
    case_extents x = {3, {batch, batch, shape[0]}}, state = {3, {batch, batch, hidden}};
    x.sizes[p.batch_first] = take_int(c, 0, 5);
    state.sizes[p.batch_first] = take_int(c, 1, 2);
    add_operand(k, x);
    if (take_bool(c))
        add_operand(k, state);
    static const float matrix[80 * 20] = {1};
    qrt_tensor *values = NULL;
    qrt_weights *weights = NULL;
    qrt_status status = qrt_tensor_wrap(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_FLOAT32, .rank = 2, .shape = shape),
        (void *)matrix, &values);
    if (status == QRT_OK)
        status = qrt_weights_create(values, NULL, &weights);
    if (status == QRT_OK)
        status = qrt_recurrent_create(weights, &p, &k->op);
    qrt_weights_release(weights);
    qrt_tensor_release(values);
    return status;
}

static qrt_status make_pool(call *k)
{
    choices *c = &k->choices;
    const qrt_qparams *input = add_operand(k, take_extents(c, 4, 4));
    qrt_pool2d_params p = {.size = sizeof p};
    if ((strstr(k->name, "adaptive") != NULL) != take_rarely(c)) {
        take_pair(c, p.output_size, 0, 9);
    } else {
        take_pair(c, p.kernel, 1, 9);
        take_pair(c, p.stride, 0, 4);
        take_pair(c, p.padding, 0, 2);
        take_pair(c, p.dilation, 0, 3);
        p.ceil_mode = take_bool(c);
        p.exclude_padding = take_bool(c);
        p.divisor = take_int32(c, 0, 3);
    }
    take_output_qparams(c, k->dtype, &p.out_scale, &p.out_zero_point);
    return qrt_pool2d_create(k->name, k->dtype, input, &p, &k->op);
}

static qrt_status make_cat(call *k)
{
    choices *c = &k->choices;
    case_extents extents = take_extents(c, 0, 4);
    qrt_cat_params p = {.size = sizeof p, .stack = k->name[0] == 's'};
    p.axis = take_axis(c, &extents);
    take_output_qparams(c, k->dtype, &p.out_scale, &p.out_zero_point);
    qrt_qparams qparams[CALL_INPUTS] = {0};
    for (size_t i = 0, count = take_byte(c) % COUNT_OF(qparams); i <= count; i++) {
        if (p.axis >= 0 && p.axis < extents.rank && take_bool(c))
            extents.sizes[p.axis] = take_int(c, 0, 40);
        qparams[i] = take_qparams(c, k->dtype);
        add_input(k, k->dtype, extents, &qparams[i]);
    }
    return qrt_cat_create(k->dtype, qparams, k->input_count, &p, &k->op);
}

static qrt_status make_along_axis(call *k)
{
    choices *c = &k->choices;
    const case_extents extents = take_extents(c, 1, 4);
    const qrt_qparams *input = add_operand(k, extents);
    const int32_t axis = take_axis(c, &extents);
    const int64_t length = length_of(&extents, axis);
    if (strcmp(k->name, "index_select") == 0) {
        k->inputs[k->input_count++] = take_indices(c, take_extents(c, 1, 1), length, false);
        return qrt_index_select_create(k->dtype, input, axis, &k->op);
    }
    if (strcmp(k->name, "scale_channels") == 0) {
        const float *multipliers = take_floats(c, length, 1);
        return qrt_scale_channels_create(axis, length, multipliers, take_floats(c, length, 1),
                                         &k->op);
    }
    if (strcmp(k->name, "cumsum") == 0)
        return qrt_cumsum_create(k->dtype, axis, &k->op);
    if (strcmp(k->name, "softmax") == 0)
        return qrt_softmax_create(axis, &k->op);
    return qrt_value_range_create(take_bool(c) ? axis : QRT_WHOLE_TENSOR, &k->op);
}

static qrt_status make_reduction(call *k)
{
    choices *c = &k->choices;
    const case_extents extents = take_extents(c, 0, 5);
    add_operand(k, extents);
    qrt_reduce_params p = {.size = sizeof p, .axis_count = take_byte(c) % 10};
    int32_t *axes = keep_memory(c, p.axis_count * sizeof *axes);
    for (size_t i = 0; i < p.axis_count; i++)
        axes[i] = take_axis(c, &extents);
    p.axes = axes;
    p.keepdim = take_bool(c);
    p.p = take_int32(c, 0, 2);
    return qrt_reduce_create(k->name, k->dtype, &p, &k->op);
}

static qrt_status make_layer_norm(call *k)
{
    choices *c = &k->choices;
    const case_extents extents = take_extents(c, 1, 4);
    add_operand(k, extents);
    const int32_t axis_count = take_int32(c, 1, extents.rank);
    case_extents last = {.rank = (int)most_of(least_of(axis_count, extents.rank), 0)};
    memcpy(last.sizes, extents.sizes + extents.rank - last.rank, last.rank * sizeof(int64_t));
    for (; k->input_count < 3; k->input_count++)
        k->inputs[k->input_count] = take_bool(c) ? take_tensor(c, k->dtype, last, NULL) : NULL;
    return qrt_layer_norm_create(axis_count, take_float(c, 1e-5F), &k->op);
}

static qrt_status make_pad(call *k)
{
    choices *c = &k->choices;
    const qrt_qparams *input = add_operand(k, take_extents(c, 1, 4));
    qrt_pad_params p = {.size = sizeof p, .amount_count = take_byte(c) % 19};
    int64_t *amounts = keep_memory(c, p.amount_count * sizeof *amounts);
    for (size_t i = 0; i < p.amount_count; i++)
        amounts[i] = take_int(c, -2, 5);
    p.amounts = amounts;
    p.value = take_float(c, 1);
    return qrt_pad_create(k->dtype, input, &p, &k->op);
}

static qrt_status make_upsample(call *k)
{
    choices *c = &k->choices;
    const qrt_qparams *input = add_operand(k, take_extents(c, 4, 4));
    qrt_upsample_params p = {.size = sizeof p};
    const int set = take_byte(c) % 3;
    if (set != 1)
        take_pair(c, p.output_size, 1, 40);
    for (int i = 0; set && i < 2; i++)
        p.scale_factor[i] = take_float(c, 2);
    return qrt_upsample_nearest2d_create(k->dtype, input, &p, &k->op);
}

/* Gives an observer's state after some batches, once its qparams have been asked for. */
static qrt_status observe(call *k)
{
    choices *c = &k->choices;
    static const qrt_dtype dtypes[] = {QRT_UINT8, QRT_INT8, QRT_UINT4, QRT_UINT2};
    qrt_observer_params p = {.size = sizeof p, .dtype = take_dtype(c, TAKE_FROM(c, dtypes))};
    p.kind = (qrt_observer_kind)take_int32(c, QRT_OBSERVER_MIN_MAX, QRT_OBSERVER_HISTOGRAM);
    p.scheme = (qrt_scheme)take_int32(c, QRT_SCHEME_AFFINE, QRT_SCHEME_FLOAT_ZERO_POINT);
    p.bits = take_int32(c, 0, 8);
    p.reduce_range = take_bool(c);
    p.axis = take_int32(c, 0, 2);
    p.bins = take_int32(c, 0, 64) % 4096;
    p.averaging_constant = take_bool(c) ? take_float(c, 0.01F) : 0;
    p.percentile = take_bool(c) ? 100 - take_float(c, 1) : 0;
    qrt_observer *observer = NULL;
    qrt_status status = qrt_observer_create(&p, &observer);
    const case_extents extents = take_extents(c, 0, 3);
    for (int batches = take_byte(c) % 4; status == QRT_OK && batches; batches--)
        status = qrt_observer_observe(k->stream, observer, take_tensor(c, k->dtype, extents, NULL));
    qrt_tensor *scales = NULL, *zero_points = NULL;
    if (status == QRT_OK)
        status = p.kind == QRT_OBSERVER_PER_CHANNEL
                     ? qrt_observer_channel_qparams(observer, &scales, &zero_points)
                     : qrt_observer_qparams(observer, &(qrt_qparams){0});
    if (status == QRT_OK)
        status = qrt_observer_save(observer, &k->output);
    qrt_tensor_release(scales);
    qrt_tensor_release(zero_points);
    qrt_observer_release(observer);
    return status;
}

static qrt_status make_histogram(call *k)
{
    choices *c = &k->choices;
    if (take_bool(c))
        return observe(k);
    add_operand(k, take_extents(c, 0, 3));
    const int32_t exponent = take_int32(c, -8, 8), below = take_int32(c, 0, 200);
    return qrt_histogram_create(exponent, below, take_int32(c, 1, 200), &k->op);
}

/* For any op that has a schema. */
static qrt_status make_described(call *k)
{
    choices *c = &k->choices;
    qrt_op_schema schema;
    const qrt_status status = qrt_op_describe(k->name, &schema);
    if (status != QRT_OK)
        return status;
    const case_extents first = take_extents(c, 0, 4);
    for (size_t i = 0; i < schema.input_count; i++) {
        const case_extents extents = i && take_bool(c) ? take_extents(c, 0, 4) : first;
        if (schema.index_inputs >> i & 1)
            k->inputs[k->input_count++] = take_indices(c, extents, length_of(&first, -1), false);
        else
            add_operand(k, extents);
    }
    qrt_attribute_value values[QRT_MAX_ATTRIBUTES];
    qrt_op_params p = {sizeof p, k->name, k->inputs, k->input_count, .attributes = values};
    for (size_t i = 0; i < schema.attribute_count; i++) {
        const qrt_attribute *each = schema.attributes[i];
        if (each->use == QRT_REQUIRED || take_bool(c))
            values[p.attribute_count++] =
                (qrt_attribute_value){each->name, .number = take_int32(c, -2, 5),
                                      .text = each->names ? each->names[0] : NULL};
    }
    return qrt_op_create(&p, &k->op);
}

qrt_status make_call(call *k)
{
    static const struct {
        const char *names;
        qrt_status (*make)(call *k);
    } families[] = {
        {"embedding*", make_lookup},
        {"@(row_range|pack_rows)", make_packing},
        {"*quantize", make_conversion},
        {"cast", make_cast},
        {"batch_norm", make_batch_norm},
        {"@(*linear|conv2d)", make_layer},
        {"recurrent", make_recurrent},
        {"bmm", make_bmm},
        {"*pool2d", make_pool},
        {"@(cat|stack)", make_cat},
        {"@(index_select|scale_channels|cumsum|softmax|value_range)", make_along_axis},
        {"@(sum|mean|amax|amin|norm)", make_reduction},
        {"layer_norm", make_layer_norm},
        {"pad", make_pad},
        {"upsample*", make_upsample},
        {"histogram", make_histogram},
    };
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (fnmatch(families[i].names, k->name, FNM_EXTMATCH) == 0)
            return families[i].make(k);
    bool is_elementwise = false;
#define QRT_FUNCTION(function, ...) is_elementwise |= strcmp(k->name, #function) == 0;
#include "ops/list.h"
    return is_elementwise ? make_elementwise(k) : make_described(k);
}
