/* qrt.QTensor. */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

PyTypeObject *qtensor_type;

void drop_qparams(qparams_argument *argument)
{
    drop_tensor(&argument->scales);
    drop_tensor(&argument->zero_points);
}

bool to_qparams(PyObject *scale, PyObject *zero_point, PyObject *axis, const qrt_tensor *tensor,
                qparams_argument *out)
{
    qrt_qparams *qparams = &out->qparams;
    if (!axis) {
        if (!to_float(scale, "scale, without axis=,", &qparams->scale) ||
            !to_int32(zero_point, "zero_point", &qparams->zero_point))
            return false;
        /* To the library, all zero means no qparams. */
        return qparams->scale != 0 ||
               FAIL(PyExc_ValueError, "scale is %R; it must be positive and finite in float32",
                    scale);
    }

    int rank = qrt_tensor_describe(tensor)->rank;
    int32_t position = 0;
    if (!to_int32(axis, "axis", &position) || !to_float32_vector(scale, "scale", &out->scales))
        return false;
    if (position < -rank || position >= rank)
        return FAIL(PyExc_ValueError, "axis is %d; the tensor has rank %d", position, rank);
    qparams->axis = position < 0 ? position + rank : position;
    qparams->channels = qrt_tensor_describe(out->scales)->count;
    if (qparams->channels == 0)
        return FAIL(PyExc_ValueError, "scale is empty; it must hold one value for each channel");
    if (!to_int32_vector(zero_point, "zero_point", qparams->channels, &out->zero_points))
        return false;
    qparams->scales = data_of(out->scales);
    qparams->zero_points = data_of(out->zero_points);
    return true;
}

bool to_out_qparams(PyObject *scale, PyObject *zero_point, float *out_scale,
                    int32_t *out_zero_point)
{
    if (!scale != !zero_point)
        return FAIL(PyExc_TypeError, "%s is missing; give both scale and zero_point, or neither",
                    scale ? "zero_point" : "scale");
    if (!to_float(scale, "scale", out_scale) || !to_int32(zero_point, "zero_point", out_zero_point))
        return false;
    return !scale || *out_scale != 0 ||
           FAIL(PyExc_ValueError, "scale is %R; it must be positive and finite in float32", scale);
}

static const char qtensor_doc[] =
    "QTensor(codes, scale, zero_point, *, axis=None)\n--\n\n"
    "Codes of uint8, int8 or int32 that stand for scale * (code - zero_point).\n\n"
    "Views `codes` without a copy. With `axis`, `scale` holds a value for each position along\n"
    "that axis, and `zero_point` does too or is one integer. As an array, it is its codes.";

static PyObject *qtensor_new(PyTypeObject *type, TUPLE_PARAMETERS)
{
    PyObject *codes, *scale, *zero_point, *axis;
    AUTO_TENSOR plain = NULL;
    AUTO_TENSOR quantized = NULL;
    AUTO_QPARAMS given = {0};
    if (!PARSE_TUPLE(qtensor_doc, &codes, &scale, &zero_point, &axis) ||
        !to_tensor(codes, "codes", ROLE_BYTES, &plain) ||
        !to_qparams(scale, zero_point, axis, plain, &given) ||
        !succeeded(qrt_tensor_with_qparams(plain, &given.qparams, &quantized)))
        return NULL;
    return new_tensor_of_type(type, quantized);
}

static PyObject *get_codes(PyObject *self, void *Py_UNUSED(closure))
{
    AUTO_TENSOR codes = NULL;
    if (!succeeded(qrt_tensor_with_qparams(handle_of(self), NULL, &codes)))
        return NULL;
    return new_tensor(codes);
}

static PyObject *get_scale(PyObject *self, void *Py_UNUSED(closure))
{
    AUTO_TENSOR tensor = qrt_tensor_retain(handle_of(self));
    const qrt_qparams *qparams = &qrt_tensor_describe(tensor)->qparams;
    return qparams->channels ? new_numpy_vector(QRT_FLOAT32, qparams->scales, qparams->channels)
                             : PyFloat_FromDouble(qparams->scale);
}

static PyObject *get_zero_point(PyObject *self, void *Py_UNUSED(closure))
{
    AUTO_TENSOR tensor = qrt_tensor_retain(handle_of(self));
    const qrt_qparams *qparams = &qrt_tensor_describe(tensor)->qparams;
    if (qparams->channels && qparams->zero_points)
        return new_numpy_vector(QRT_INT32, qparams->zero_points, qparams->channels);
    return PyLong_FromLong(qparams->zero_point);
}

static PyObject *get_axis(PyObject *self, void *Py_UNUSED(closure))
{
    const qrt_qparams *qparams = &info_of(self)->qparams;
    return qparams->channels ? PyLong_FromLong(qparams->axis) : Py_NewRef(Py_None);
}

static PyObject *qtensor_repr(PyObject *self)
{
    return CALL_INTEROP("describe_qtensor", "(O)", self);
}

static PyObject *dequantize_object(PyObject *q, PyObject *out, PyObject *device)
{
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR output = NULL;
    if (!to_quantized_tensor(q, "q", &input) || !to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_dequantize(stream, input, &output)))
        return NULL;
    return result_of(out, output);
}

static const char dequantize_method_doc[] =
    "dequantize($self, /, *, out=None, device='auto')\n--\n\n"
    "The float32 values that the codes stand for.";

static PyObject *dequantize_method(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *out, *device;
    return PARSE_FASTCALL(dequantize_method_doc, &out, &device)
               ? dequantize_object(self, out, device)
               : NULL;
}

static const char dequantize_doc[] = "dequantize(q, *, out=None, device='auto')\n--\n\n"
                                     "The float32 values that a QTensor stands for.";

static PyObject *dequantize(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *q, *out, *device;
    return PARSE_FASTCALL(dequantize_doc, &q, &out, &device) ? dequantize_object(q, out, device)
                                                             : NULL;
}

bool add_qtensor(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(dequantize), {0}};
    static PyMethodDef methods[] = {METHOD("dequantize", dequantize_method, FASTCALL), {0}};
    static PyGetSetDef properties[] = {
        {"codes", get_codes, .doc = "A Tensor that views the codes."},
        {"scale", get_scale, .doc = "A float, or per channel a float32 array."},
        {"zero_point", get_zero_point, .doc = "An int, or per channel an int32 array."},
        {"axis", get_axis, .doc = "The axis of the channels, or None."},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, (void *)qtensor_doc}, {Py_tp_new, qtensor_new},   {Py_tp_repr, qtensor_repr},
        {Py_tp_methods, methods},         {Py_tp_getset, properties}, {0},
    };
    static PyType_Spec spec = {"qrt.QTensor", sizeof(tensor_object), 0, Py_TPFLAGS_IMMUTABLETYPE,
                               slots};
    return add_type(module, &spec, tensor_type, &qtensor_type) &&
           PyModule_AddFunctions(module, functions) == 0;
}
