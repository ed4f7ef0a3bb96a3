/* qrt.Linear, qrt.Conv2d, and qrt.recurrent, which takes its weights as a Linear. */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

#include <string.h>

typedef struct layer_object {
    PyObject_HEAD
    qrt_weights *weights;
    qrt_conv2d_params window;
    /* The latest op, which the next call will usually want again. The GIL guards both. */
    qrt_op *op;
    qrt_dense_params params;
    qrt_op *recurrent; /* Likewise. */
    qrt_recurrent_params recurrent_params;
} layer_object;

#define CALL_SIGNATURE                                                                             \
    "(q, scale=None, zero_point=None, relu=False, *, residual=None, out_dtype=None, out=None, "    \
    "device='auto')"

#define SHARED_DOC                                                                                 \
    "`weight_scales` holds one scale, or one for each output. Without it the weights are floats, " \
    "and\nso is the input. The weights are copied, and packed once for each device.\n\n"           \
    "layer" CALL_SIGNATURE "\n\n"                                                                  \
    "With a scale the result is a QTensor of `out_dtype`, by default that of `q` or else uint8.\n" \
    "Without one it is float32. `residual` is like the result, and is added before the ReLU."

static const char linear_doc[] =
    "Linear(weight_codes, weight_scales=None, bias=None)\n--\n\n"
    "Multiplies [..., in] by int8 weights of shape [out, in], exactly. `q` is a QTensor, or "
    "floats\nthat are then quantized row by row.\n\n" SHARED_DOC;

static const char conv2d_doc[] =
    "Conv2d(weight_codes, weight_scales=None, bias=None, stride=1, padding=0, dilation=1, "
    "groups=1)\n--\n\n"
    "Convolves a QTensor [N, C, H, W] with int8 weights [out, C / groups, height, width], "
    "exactly.\n`stride`, `padding` and `dilation` are integers or pairs. The result has its "
    "channels last in\nmemory, and an input that does too is not copied.\n\n" SHARED_DOC;

static bool to_scaled_weights(PyObject *codes, PyObject *scales, qrt_tensor **out)
{
    AUTO_TENSOR plain = NULL;
    AUTO_TENSOR given = NULL;
    AUTO_TENSOR vector = NULL;
    if (!to_tensor(codes, "weight_codes", ROLE_ANY, &plain) ||
        !to_float32_tensor(scales, "weight_scales", &given))
        return false;
    const qrt_dtype dtype = qrt_tensor_describe(plain)->dtype;
    if (dtype != QRT_INT8)
        return FAIL(PyExc_TypeError, "weight_codes is %s; with weight_scales it must be int8",
                    qrt_dtype_name(dtype));
    qrt_qparams qparams = {0};
    if (qrt_tensor_describe(given)->count == 1) {
        qrt_stream *stream = stream_on("cpu");
        if (!stream || !succeeded(qrt_tensor_read(stream, given, &qparams.scale, sizeof(float))))
            return false;
    } else {
        if (!to_float32_vector(scales, "weight_scales", &vector))
            return false;
        qparams.channels = qrt_tensor_describe(vector)->count;
        qparams.scales = data_of(vector);
    }
    if (qparams.scale == 0 && !qparams.channels)
        return FAIL(PyExc_ValueError, "weight_scales is %R; scales must be positive", scales);
    return succeeded(qrt_tensor_with_qparams(plain, &qparams, out));
}

static bool to_float_weights(PyObject *weights, qrt_tensor **out)
{
    AUTO_TENSOR plain = NULL;
    if (!to_tensor(weights, "weight_codes", ROLE_FLOATS, &plain))
        return false;
    /* A QTensor brings its scales, and the library says so if they are missing. */
    if (qrt_tensor_describe(plain)->dtype != QRT_INT8)
        return to_float32_tensor(weights, "weight_codes, without weight_scales,", out);
    *out = qrt_tensor_retain(plain);
    return true;
}

static PyObject *new_layer(PyTypeObject *type, PyObject *codes, PyObject *scales, PyObject *bias,
                           const qrt_conv2d_params *window, int32_t groups)
{
    AUTO_TENSOR values = NULL;
    AUTO_TENSOR biases = NULL;
    if (!(scales ? to_scaled_weights(codes, scales, &values) : to_float_weights(codes, &values)) ||
        !fetch_to_host(&values) || !to_float32_vector(bias, "bias", &biases))
        return NULL;
    const int rank = qrt_tensor_describe(values)->rank, wanted = window ? 4 : 2;
    if (rank != wanted)
        return PyErr_Format(PyExc_ValueError, "weight_codes has rank %d; it must have rank %d",
                            rank, wanted);
    AUTO_OBJECT self = PyType_GenericAlloc(type, 0);
    layer_object *layer = (layer_object *)self;
    const qrt_weights_params params = {sizeof params, biases, groups};
    if (!self || !SUCCEEDED_WITHOUT_GIL(qrt_weights_create(values, &params, &layer->weights)))
        return NULL;
    if (window)
        layer->window = *window;
    return Py_NewRef(self);
}

static PyObject *linear_new(PyTypeObject *type, TUPLE_PARAMETERS)
{
    PyObject *codes, *scales, *bias;
    if (!PARSE_TUPLE(linear_doc, &codes, &scales, &bias))
        return NULL;
    return new_layer(type, codes, scales, bias, NULL, 1);
}

/* To the library 0 means the default, so the range is checked here. */
static bool to_pair(PyObject *value, const char *name, int32_t least, int32_t pair[2])
{
    AUTO_TENSOR vector = NULL;
    if (!to_int32_vector(value, name, 2, &vector))
        return false;
    for (int i = 0; i < 2; i++) {
        pair[i] = value ? ((const int32_t *)data_of(vector))[i] : least;
        if (pair[i] < least || pair[i] > QRT_MAX_CONV_STEP)
            return FAIL(PyExc_ValueError, "%s is %R; it must be %d to %d", name, value, least,
                        QRT_MAX_CONV_STEP);
    }
    return true;
}

static PyObject *conv2d_new(PyTypeObject *type, TUPLE_PARAMETERS)
{
    PyObject *codes, *scales, *bias, *stride, *padding, *dilation, *groups;
    qrt_conv2d_params window = {.size = sizeof window};
    int32_t group_count = 1;
    if (!PARSE_TUPLE(conv2d_doc, &codes, &scales, &bias, &stride, &padding, &dilation, &groups) ||
        !to_pair(stride, "stride", 1, window.stride) ||
        !to_pair(padding, "padding", 0, window.padding) ||
        !to_pair(dilation, "dilation", 1, window.dilation) ||
        !to_int32(groups, "groups", &group_count))
        return NULL;
    if (group_count < 1)
        return PyErr_Format(PyExc_ValueError, "groups is %d; it must be at least 1", group_count);
    return new_layer(type, codes, scales, bias, &window, group_count);
}

static void layer_dealloc(PyObject *self)
{
    qrt_op_release(((layer_object *)self)->op);
    qrt_op_release(((layer_object *)self)->recurrent);
    qrt_weights_release(((layer_object *)self)->weights);
    free_object(self);
}

/* A QTensor, whose scale and zero point it gives, or floats. */
static bool to_operand(PyObject *value, const char *name, float *scale, int32_t *zero_point,
                       qrt_tensor **out)
{
    if (!value || !PyObject_TypeCheck(value, qtensor_type))
        return to_float32_tensor(value, name, out);
    if (!to_quantized_tensor(value, name, out))
        return false;
    const qrt_qparams *qparams = &qrt_tensor_describe(*out)->qparams;
    *scale = qparams->scale;
    *zero_point = qparams->zero_point;
    return !qparams->channels ||
           FAIL(PyExc_ValueError, "%s is quantized per channel; it must have one scale", name);
}

static bool to_output_params(PyObject *scale, PyObject *zero_point, PyObject *out_dtype,
                             qrt_dense_params *p)
{
    if (!scale != !zero_point)
        return FAIL(PyExc_TypeError, "scale and zero_point must be given together");
    if (scale)
        p->out_dtype = p->in_dtype == QRT_FLOAT32 ? QRT_UINT8 : p->in_dtype;
    if (!to_float(scale, "scale", &p->out_scale) ||
        !to_int32(zero_point, "zero_point", &p->out_zero_point) ||
        !to_dtype(out_dtype, "out_dtype", &p->out_dtype))
        return false;
    return !out_dtype || !scale == (p->out_dtype == QRT_FLOAT32) ||
           FAIL(PyExc_TypeError, "out_dtype is %s; it must be %s", qrt_dtype_name(p->out_dtype),
                scale ? "uint8 or int8 with a scale" : "float32 without a scale");
}

static bool same_params(const qrt_dense_params *a, const qrt_dense_params *b)
{
    return a->in_dtype == b->in_dtype && a->in_scale == b->in_scale &&
           a->in_zero_point == b->in_zero_point && a->out_dtype == b->out_dtype &&
           a->out_scale == b->out_scale && a->out_zero_point == b->out_zero_point &&
           a->residual_scale == b->residual_scale &&
           a->residual_zero_point == b->residual_zero_point && a->relu == b->relu;
}

/* Gives a new reference, so another thread may replace the op while it runs. */
static bool op_for(layer_object *layer, const qrt_dense_params *params, qrt_op **out)
{
    if (!layer->op || !same_params(&layer->params, params)) {
        qrt_op *made;
        if (!succeeded(layer->window.size
                           ? qrt_conv2d_create(layer->weights, &layer->window, params, &made)
                           : qrt_linear_create(layer->weights, params, &made)))
            return false;
        qrt_op_release(layer->op);
        layer->op = made;
        layer->params = *params;
    }
    *out = qrt_op_retain(layer->op);
    return true;
}

static PyObject *layer_call(PyObject *self, TUPLE_PARAMETERS)
{
    PyObject *q, *scale, *zero_point, *relu, *residual, *out_dtype, *out, *device;
    qrt_dense_params p = {.size = sizeof p};
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR addend = NULL;
    AUTO_TENSOR output = NULL;
    AUTO_OP op = NULL;
    if (!PARSE_TUPLE("__call__" CALL_SIGNATURE, &q, &scale, &zero_point, &relu, &residual,
                     &out_dtype, &out, &device) ||
        !to_operand(q, "q", &p.in_scale, &p.in_zero_point, &input) ||
        !to_operand(residual, "residual", &p.residual_scale, &p.residual_zero_point, &addend))
        return NULL;
    p.in_dtype = qrt_tensor_describe(input)->dtype;
    if (!to_output_params(scale, zero_point, out_dtype, &p) || !to_bool(relu, &p.relu) ||
        !to_output(out, &output) || !op_for((layer_object *)self, &p, &op))
        return NULL;
    qrt_tensor *const inputs[] = {input, addend};
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_op_run(stream, op, inputs, COUNTOF(inputs), &output)))
        return NULL;
    return result_of(out, output);
}

static const char recurrent_doc[] =
    "recurrent(cell, x, layer, state=None, lengths=None, reverse=False, batch_first=False, *, "
    "device='auto')\n--\n\n"
    "Runs an 'lstm', 'gru', 'gru_reset_first', 'tanh' or 'relu' cell over x [T, B, gates * H].\n\n"
    "x has been through the input's own linear layer, and `layer` is the Linear that h goes "
    "through.\nReturns (y [T, B, H], the last state). A state is [1, B, H], or h and c as [2, B, "
    "H].";

static bool to_cell(PyObject *value, qrt_cell *out)
{
    static const char *const names[] = {"lstm", "gru", "gru_reset_first", "tanh", "relu"};
    const char *name = "";
    if (!to_text(value, "cell", &name))
        return false;
    for (*out = 0; *out < COUNTOF(names); ++*out)
        if (strcmp(name, names[*out]) == 0)
            return true;
    return FAIL(PyExc_ValueError,
                "cell is %R; it must be 'lstm', 'gru', 'gru_reset_first', 'tanh' or 'relu'", value);
}

static bool recurrent_op_for(PyObject *value, const qrt_recurrent_params *p, qrt_op **out)
{
    if (PyType_GetSlot(Py_TYPE(value), Py_tp_new) != (void *)linear_new) {
        raise_wrong_type("layer", "a qrt.Linear", value);
        return false;
    }
    layer_object *layer = (layer_object *)value;
    const qrt_recurrent_params *last = &layer->recurrent_params;
    if (!layer->recurrent || last->cell != p->cell || last->reverse != p->reverse ||
        last->batch_first != p->batch_first) {
        qrt_op *made;
        if (!succeeded(qrt_recurrent_create(layer->weights, p, &made)))
            return false;
        qrt_op_release(layer->recurrent);
        layer->recurrent = made;
        layer->recurrent_params = *p;
    }
    *out = qrt_op_retain(layer->recurrent);
    return true;
}

static PyObject *slice_of(const qrt_tensor *whole, int axis, int64_t begin, int64_t end)
{
    AUTO_TENSOR part = NULL;
    return succeeded(qrt_tensor_slice_every(whole, axis, begin, end, 1, &part)) ? new_tensor(part)
                                                                                : NULL;
}

static PyObject *recurrent(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *cell, *x, *layer, *state, *lengths, *reverse, *batch_first, *device;
    qrt_recurrent_params p = {.size = sizeof p};
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR first = NULL;
    AUTO_TENSOR counts = NULL;
    AUTO_TENSOR output = NULL;
    AUTO_OP op = NULL;
    if (!PARSE_FASTCALL(recurrent_doc, &cell, &x, &layer, &state, &lengths, &reverse, &batch_first,
                        &device) ||
        !to_cell(cell, &p.cell) || !to_bool(reverse, &p.reverse) ||
        !to_bool(batch_first, &p.batch_first) || !recurrent_op_for(layer, &p, &op) ||
        !to_float32_tensor(x, "x", &input) || !to_float32_tensor(state, "state", &first) ||
        !to_positions(lengths, "lengths", &counts))
        return NULL;
    qrt_tensor *const inputs[] = {input, first, counts};
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_op_run(stream, op, inputs, COUNTOF(inputs), &output)))
        return NULL;
    const int axis = p.batch_first;
    const int64_t steps = qrt_tensor_describe(input)->shape[axis];
    AUTO_OBJECT y = slice_of(output, axis, 0, steps);
    AUTO_OBJECT last =
        y ? slice_of(output, axis, steps, qrt_tensor_describe(output)->shape[axis]) : NULL;
    return last ? PyTuple_Pack(2, y, last) : NULL;
}

static const char reduce_doc[] = "__reduce__($self, /)\n--\n\nPickles the weights and the window.";

static PyObject *reduce(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    const layer_object *layer = (const layer_object *)self;
    const qrt_weights_info *w = qrt_weights_describe(layer->weights);
    const int64_t shape[] = {w->outputs, w->inputs, w->kernel[0], w->kernel[1]};
    const int64_t strides[] = {w->depth, 1, w->kernel[1] * w->inputs, w->inputs};
    AUTO_TENSOR values = NULL;
    if (!succeeded(qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = w->dtype, .rank = w->rank,
                                              .shape = shape, .strides = strides),
                                   (void *)w->values, &values)) ||
        !copy_to_host(&values))
        return NULL;
    AUTO_OBJECT codes = new_numpy_array(values);
    AUTO_OBJECT bias = codes ? new_numpy_vector(QRT_FLOAT32, w->bias, w->outputs) : NULL;
    if (!bias)
        return NULL;
    AUTO_OBJECT scales = w->dtype == QRT_INT8 ? new_numpy_vector(QRT_FLOAT32, w->scales, w->outputs)
                                              : Py_NewRef(Py_None);
    if (!layer->window.size)
        return Py_BuildValue("O(OOO)", Py_TYPE(self), codes, scales, bias);
    const qrt_conv2d_params *p = &layer->window;
    return Py_BuildValue("O(OOO(ii)(ii)(ii)i)", Py_TYPE(self), codes, scales, bias, p->stride[0],
                         p->stride[1], p->padding[0], p->padding[1], p->dilation[0], p->dilation[1],
                         (int)w->groups);
}

static bool add_layer(PyObject *module, const char *name, const char *doc, newfunc make)
{
    static PyMethodDef methods[] = {METHOD("__reduce__", reduce, METH_NOARGS), {0}};
    PyType_Slot slots[] = {
        {Py_tp_doc, (void *)doc}, {Py_tp_new, make},        {Py_tp_dealloc, layer_dealloc},
        {Py_tp_call, layer_call}, {Py_tp_methods, methods}, {0},
    };
    PyType_Spec spec = {name, sizeof(layer_object), 0, Py_TPFLAGS_IMMUTABLETYPE, slots};
    PyTypeObject *type;
    return add_type(module, &spec, NULL, &type);
}

bool add_layers(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(recurrent), {0}};
    return PyModule_AddFunctions(module, functions) == 0 &&
           add_layer(module, "qrt.Linear", linear_doc, linear_new) &&
           add_layer(module, "qrt.Conv2d", conv2d_doc, conv2d_new);
}
