/* qrt.pad and qrt.upsample_nearest2d. */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

static const char pad_doc[] =
    "pad(x, amounts, value=0, *, out=None, device='auto')\n--\n\n"
    "Pads with a constant, as in PyTorch: `amounts` is (before, after) for the last axis, then "
    "for\n"
    "the one before it. A negative amount crops. For a QTensor the value is quantized.";

static PyObject *pad(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x, *amounts, *value, *out, *device;
    int64_t list[2 * QRT_MAX_RANK];
    qrt_pad_params params = {.size = sizeof params, .amounts = list};
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR output = NULL;
    if (!PARSE_FASTCALL(pad_doc, &x, &amounts, &value, &out, &device) ||
        !to_values_for("pad", x, "x", &input) ||
        !to_int64_list(amounts, "amounts", COUNTOF(list), list, &params.amount_count) ||
        !to_double(value, "value", &params.value) || !to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_pad(stream, input, &params, &output)))
        return NULL;
    return result_of(out, output);
}

static bool to_factors(PyObject *value, double out[2])
{
    const bool is_pair = value && (PyTuple_Check(value) || PyList_Check(value));
    if (is_pair && PySequence_Size(value) != 2)
        return FAIL(PyExc_ValueError, "scale_factor is %R; it must be one number or two", value);
    for (int i = 0; value && i < 2; i++) {
        AUTO_OBJECT item = is_pair ? PySequence_GetItem(value, i) : Py_NewRef(value);
        if (!item || !to_double(item, "scale_factor", &out[i]))
            return false;
    }
    return true;
}

static const char upsample_nearest2d_doc[] =
    "upsample_nearest2d(x, size=None, scale_factor=None, *, out=None, device='auto')\n--\n\n"
    "Resizes [N, C, H, W] as PyTorch's interpolate() does in mode 'nearest'. The result has the\n"
    "layout and the qparams of `x`.";

static PyObject *upsample_nearest2d(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x, *size, *factors, *out, *device;
    qrt_upsample_params params = {.size = sizeof params};
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR output = NULL;
    if (!PARSE_FASTCALL(upsample_nearest2d_doc, &x, &size, &factors, &out, &device) ||
        !to_values_for("upsample_nearest2d", x, "x", &input) ||
        !to_sizes(size, "size", 1, params.output_size) ||
        !to_factors(factors, params.scale_factor) || !to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_upsample_nearest2d(stream, input, &params, &output)))
        return NULL;
    return result_of(out, output);
}

bool add_resize(PyObject *module)
{
    static PyMethodDef functions[] = {
        FASTCALL_METHOD(pad), FASTCALL_METHOD(upsample_nearest2d), {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
