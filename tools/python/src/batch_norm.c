/* qrt.batch_norm. */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

/* The library sees bare pointers, so the lengths are checked here. */
static bool to_statistic(PyObject *value, const char *name, int64_t channels, qrt_tensor **out)
{
    if (!to_float32_vector(value, name, out))
        return false;
    if (value && qrt_tensor_describe(*out)->count != channels)
        return FAIL(PyExc_ValueError, "%s has %lld values; q has %lld channels", name,
                    (long long)qrt_tensor_describe(*out)->count, (long long)channels);
    return true;
}

static const char batch_norm_doc[] =
    "batch_norm(q, weight, bias, mean, var, eps, scale=None, zero_point=None, relu=False, *, "
    "out=None, device='auto')\n--\n\n"
    "Normalises a QTensor of shape [N, C, ...] and gives one with this scale and zero point.\n\n"
    "An array of floats needs neither, and gives floats.\n"
    "`weight` and `bias` may be None. The strides of `q` say whether channels come first or last\n"
    "in memory, and the result has the same layout. `out=q` works in place.";

static PyObject *batch_norm(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *q, *weight, *bias, *mean, *var, *eps, *scale, *zero_point, *relu, *out, *device;
    AUTO_TENSOR input = NULL;
    if (!PARSE_FASTCALL(batch_norm_doc, &q, &weight, &bias, &mean, &var, &eps, &scale, &zero_point,
                        &relu, &out, &device) ||
        !(scale ? to_quantized_tensor(q, "q", &input) : to_values(q, "q", &input)))
        return NULL;
    const qrt_tensor_info *info = qrt_tensor_describe(input);
    if (info->rank < 2)
        return PyErr_Format(PyExc_ValueError, "q has rank %d; it must be [N, C, ...]", info->rank);

    qrt_batch_norm_params params = {.size = sizeof params, .channels = info->shape[1]};
    AUTO_TENSOR weights = NULL;
    AUTO_TENSOR biases = NULL;
    AUTO_TENSOR means = NULL;
    AUTO_TENSOR variances = NULL;
    AUTO_TENSOR output = NULL;
    if (!to_statistic(unless_none(weight), "weight", params.channels, &weights) ||
        !to_statistic(unless_none(bias), "bias", params.channels, &biases) ||
        !to_statistic(mean, "mean", params.channels, &means) ||
        !to_statistic(var, "var", params.channels, &variances) ||
        !to_float(eps, "eps", &params.eps) ||
        !to_out_qparams(scale, zero_point, &params.out_scale, &params.out_zero_point) ||
        !to_bool(relu, &params.relu) || !to_output(out, &output))
        return NULL;
    params.weight = data_of(weights);
    params.bias = data_of(biases);
    params.mean = data_of(means);
    params.var = data_of(variances);

    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_batch_norm(stream, input, &params, &output)))
        return NULL;
    return result_of(out, output);
}

bool add_batch_norm(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(batch_norm), {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
