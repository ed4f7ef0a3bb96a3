/* qrt.equalization_scale, qrt.equalize_input and qrt.equalize_weights. */
#include "arrays.h"
#include "observer.h"
#include "tensor.h"

static const char equalization_scale_doc[] =
    "equalization_scale(x, w, *, out=None, device='auto')\n--\n\n"
    "Gives S[j] = sqrt(max|w[:, j]| / max|x[..., j]|), or 1 where either maximum is 0.\n\n"
    "`x` is [..., K] and `w` is [N, K]. For many batches, `x` may be a\n"
    "PerChannelMinMaxObserver(axis=-1) that has seen them.";

static PyObject *equalization_scale(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x, *w, *out, *device;
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR weights = NULL;
    AUTO_TENSOR output = NULL;
    if (!PARSE_FASTCALL(equalization_scale_doc, &x, &w, &out, &device) ||
        !(PyObject_TypeCheck(x, observer_type) || to_tensor(x, "x", ROLE_FLOATS, &input)) ||
        !to_tensor(w, "w", ROLE_FLOATS, &weights) || !to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream ||
        !SUCCEEDED_WITHOUT_GIL(
            input ? qrt_equalization_scale(stream, input, weights, &output)
                  : qrt_equalization_scale_observed(stream, observer_of(x), weights, &output)))
        return NULL;
    return result_of(out, output);
}

typedef struct apply_arguments {
    PyObject *values, *scale, *out, *device;
} apply_arguments;

static PyObject *apply(qrt_status (*step)(qrt_stream *, const qrt_tensor *, const qrt_tensor *,
                                          qrt_tensor **),
                       const char *name, const apply_arguments *a)
{
    AUTO_TENSOR values = NULL;
    AUTO_TENSOR scale = NULL;
    AUTO_TENSOR output = NULL;
    if (!to_tensor(a->values, name, ROLE_FLOATS, &values) ||
        !to_float32_tensor(a->scale, "scale", &scale) || !to_output(a->out, &output))
        return NULL;
    qrt_stream *stream = stream_for(a->device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(step(stream, values, scale, &output)))
        return NULL;
    return result_of(a->out, output);
}

static const char equalize_input_doc[] =
    "equalize_input(x, scale, *, out=None, device='auto')\n--\n\n"
    "Gives x * scale, column by column, as float32. `out` may be `x`.";

static PyObject *equalize_input(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    apply_arguments a;
    if (!PARSE_FASTCALL(equalize_input_doc, &a.values, &a.scale, &a.out, &a.device))
        return NULL;
    return apply(qrt_equalize_input, "x", &a);
}

static const char equalize_weights_doc[] =
    "equalize_weights(w, scale, *, out=None, device='auto')\n--\n\n"
    "Gives w / scale, column by column, as float32. `out` may be `w`.";

static PyObject *equalize_weights(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    apply_arguments a;
    if (!PARSE_FASTCALL(equalize_weights_doc, &a.values, &a.scale, &a.out, &a.device))
        return NULL;
    return apply(qrt_equalize_weights, "w", &a);
}

bool add_equalization(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(equalization_scale),
                                      FASTCALL_METHOD(equalize_input),
                                      FASTCALL_METHOD(equalize_weights),
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
