/* qrt.sum and the other reductions, qrt.cumsum, qrt.softmax and qrt.layer_norm. */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

typedef struct call {
    PyObject *x, *p, *axis, *keepdim, *out, *device;
} call;

static bool to_axes(PyObject *value, int32_t *axes, size_t *count)
{
    int64_t wide[QRT_MAX_RANK];
    if (!to_int64_list(value, "axis", QRT_MAX_RANK, wide, count))
        return false;
    if (value && !*count)
        return FAIL(PyExc_ValueError, "axis is empty; name at least one, or pass None for all");
    for (size_t i = 0; i < *count; i++)
        if ((axes[i] = (int32_t)wide[i]) != wide[i])
            return FAIL(PyExc_ValueError, "axis is %R, which does not fit in int32", value);
    return true;
}

static PyObject *reduce(const char *name, const call *c)
{
    int32_t axes[QRT_MAX_RANK];
    qrt_reduce_params params = {.size = sizeof params, .axes = axes};
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR output = NULL;
    if (!to_values(c->x, "x", &input) || !to_size(c->p, "p", 1, &params.p) ||
        !to_axes(c->axis, axes, &params.axis_count) || !to_bool(c->keepdim, &params.keepdim) ||
        !to_output(c->out, &output))
        return NULL;
    qrt_stream *stream = stream_for(c->device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_reduce(stream, name, input, &params, &output)))
        return NULL;
    return result_of(c->out, output);
}

#define OVER_AXES " over one axis, several, or by default all."

#define REDUCTION(name, text)                                                                      \
    static const char name##_doc[] =                                                               \
        #name "(x, axis=None, keepdim=False, *, out=None, device='auto')\n--\n\n" text;            \
    static PyObject *name(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)                        \
    {                                                                                              \
        call c = {0};                                                                              \
        const bool parsed =                                                                        \
            PARSE_FASTCALL(name##_doc, &c.x, &c.axis, &c.keepdim, &c.out, &c.device);              \
        return parsed ? reduce(#name, &c) : NULL;                                                  \
    }

REDUCTION(sum, "The sum" OVER_AXES " Integers keep their dtype, and wrap.")
REDUCTION(mean, "The mean" OVER_AXES)
REDUCTION(amax, "The greatest value" OVER_AXES)
REDUCTION(amin, "The least value" OVER_AXES)

static const char norm_doc[] =
    "norm(x, p=2, axis=None, keepdim=False, *, out=None, device='auto')\n--\n\n"
    "The vector norm, with p of 1 or 2," OVER_AXES;

static PyObject *norm(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    call c;
    const bool parsed =
        PARSE_FASTCALL(norm_doc, &c.x, &c.p, &c.axis, &c.keepdim, &c.out, &c.device);
    return parsed ? reduce("norm", &c) : NULL;
}

static PyObject *
run_along(qrt_status (*op)(qrt_stream *, const qrt_tensor *, int32_t, qrt_tensor **), const call *c)
{
    int32_t axis = 0;
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR output = NULL;
    if (!to_values(c->x, "x", &input) || !to_int32(c->axis, "axis", &axis) ||
        !to_output(c->out, &output))
        return NULL;
    qrt_stream *stream = stream_for(c->device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(op(stream, input, axis, &output)))
        return NULL;
    return result_of(c->out, output);
}

#define ALONG_AXIS(name, text)                                                                     \
    static const char name##_doc[] = #name "(x, axis, *, out=None, device='auto')\n--\n\n" text;   \
    static PyObject *name(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)                        \
    {                                                                                              \
        call c = {0};                                                                              \
        const bool parsed = PARSE_FASTCALL(name##_doc, &c.x, &c.axis, &c.out, &c.device);          \
        return parsed ? run_along(qrt_##name, &c) : NULL;                                          \
    }

ALONG_AXIS(cumsum, "The running sum along an axis. Integers keep their dtype, and wrap.")
ALONG_AXIS(softmax, "exp(x), scaled to a sum of 1 along an axis. -inf gives 0.")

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

bool add_reduce(PyObject *module)
{
    static PyMethodDef functions[] = {
        FASTCALL_METHOD(sum),     FASTCALL_METHOD(mean),       FASTCALL_METHOD(amax),
        FASTCALL_METHOD(amin),    FASTCALL_METHOD(norm),       FASTCALL_METHOD(cumsum),
        FASTCALL_METHOD(softmax), FASTCALL_METHOD(layer_norm), {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
