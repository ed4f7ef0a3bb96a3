/* qrt.quantize and qrt.cast. */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

static const char quantize_doc[] =
    "quantize(x, scale, zero_point, dtype='uint8', *, axis=None, out=None, device='auto')\n--\n\n"
    "Gives the QTensor with codes clamp(rint(x * (1 / scale)) + zero_point).\n\n"
    "`dtype` is 'uint8', 'int8' or 'int32'. With `axis`, scales and zero points are per channel,\n"
    "as in QTensor. `x` is first cast to float32. NaN gives the zero point; huge values saturate.";

static PyObject *quantize(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x, *scale, *zero_point, *dtype, *axis, *out, *device;
    qrt_dtype code_dtype = QRT_UINT8;
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR output = NULL;
    AUTO_QPARAMS given = {0};
    if (!PARSE_FASTCALL(quantize_doc, &x, &scale, &zero_point, &dtype, &axis, &out, &device) ||
        !to_dtype(dtype, "dtype", &code_dtype) || !to_float32_tensor(x, "x", &input) ||
        !to_qparams(scale, zero_point, axis, input, &given) || !to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream ||
        !SUCCEEDED_WITHOUT_GIL(qrt_quantize(stream, input, code_dtype, &given.qparams, &output)))
        return NULL;
    return result_of(out, output);
}

static const char cast_doc[] =
    "cast(x, dtype, *, out=None, device='auto')\n--\n\n"
    "Converts any floats to 'float32', or float32 to 'float16' or 'bfloat16', ties to even.\n\n"
    "Also converts float32, float64, integers and bools to 'float32', 'float64', 'int32', 'int64' "
    "or\n"
    "'bool'. Floats are cut towards zero and saturate, and NaN gives 0.";

static PyObject *cast(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x, *dtype, *out, *device;
    qrt_dtype target = QRT_DTYPE_DEFAULT;
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR output = NULL;
    if (!PARSE_FASTCALL(cast_doc, &x, &dtype, &out, &device) ||
        !to_dtype(dtype, "dtype", &target) || !to_output(out, &output))
        return NULL;
    const bool to_floats = target <= QRT_FLOAT64;
    if (!to_tensor(x, "x", to_floats ? ROLE_FLOATS : ROLE_ANY, &input))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_cast(stream, input, target, &output)))
        return NULL;
    return result_of(out, output);
}

bool add_quantize(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(quantize), FASTCALL_METHOD(cast), {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
