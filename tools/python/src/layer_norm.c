/* qrt.layer_norm, whose number of axes follows from its other arguments. */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

static const char layer_norm_doc[] =
    "layer_norm(x, weight=None, bias=None, eps=1e-05, *, axes=None, out=None, "
    "device='auto')\n--\n\n"
    "(x - mean) / sqrt(variance + eps) * weight + bias, over the last `axes` axes.\n\n"
    "By default that is as many as the weight or the bias has, or else one.";

static PyObject *layer_norm(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x, *weight, *bias, *eps, *axes, *out, *device;
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR gains = NULL;
    AUTO_TENSOR shifts = NULL;
    AUTO_TENSOR output = NULL;
    if (!PARSE_FASTCALL(layer_norm_doc, &x, &weight, &bias, &eps, &axes, &out, &device) ||
        !to_values(x, "x", &input) || !to_float32_tensor(weight, "weight", &gains) ||
        !to_float32_tensor(bias, "bias", &shifts))
        return NULL;
    int32_t count = gains || shifts ? qrt_tensor_describe(gains ? gains : shifts)->rank : 1;
    float epsilon = 1e-5F;
    if (!to_int32(axes, "axes", &count) || !to_float(eps, "eps", &epsilon) ||
        !to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(
                       qrt_layer_norm(stream, input, count, gains, shifts, epsilon, &output)))
        return NULL;
    return result_of(out, output);
}

bool add_layer_norm(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(layer_norm), {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
