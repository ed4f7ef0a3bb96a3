/* qrt.max_pool2d and the other pooling ops. */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

typedef struct call {
    PyObject *x, *kernel, *stride, *padding, *dilation, *output_size, *ceil_mode,
        *count_include_pad, *divisor, *scale, *zero_point, *out, *device;
} call;

static PyObject *run(const char *name, const call *c)
{
    qrt_pool2d_params p = {.size = sizeof p};
    bool count_include_pad = true;
    AUTO_TENSOR input = NULL;
    AUTO_TENSOR output = NULL;
    if (!to_values(c->x, "x", &input) || !to_sizes(c->kernel, "kernel_size", 1, p.kernel) ||
        !to_sizes(c->stride, "stride", 1, p.stride) ||
        !to_sizes(c->padding, "padding", 0, p.padding) ||
        !to_sizes(c->dilation, "dilation", 1, p.dilation) ||
        !to_sizes(c->output_size, "output_size", 1, p.output_size) ||
        !to_bool(c->ceil_mode, &p.ceil_mode) ||
        !to_bool(c->count_include_pad, &count_include_pad) ||
        !to_size(c->divisor, "divisor_override", 1, &p.divisor) ||
        !to_out_qparams(c->scale, c->zero_point, &p.out_scale, &p.out_zero_point) ||
        !to_output(c->out, &output))
        return NULL;
    p.exclude_padding = !count_include_pad;
    qrt_stream *stream = stream_for(c->device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_pool2d(stream, name, input, &p, &output)))
        return NULL;
    return result_of(c->out, output);
}

#define OF_IMAGES                                                                                  \
    " of [N, C, H, W], as in PyTorch.\n\n"                                                         \
    "`x` holds floats or is a QTensor. The result has its layout, and by default its qparams."

static const char max_pool2d_doc[] =
    "max_pool2d(x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, *, out=None, "
    "device='auto')\n--\n\n"
    "The greatest value in each window" OF_IMAGES;

static PyObject *max_pool2d(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    call c = {0};
    const bool parsed = PARSE_FASTCALL(max_pool2d_doc, &c.x, &c.kernel, &c.stride, &c.padding,
                                       &c.dilation, &c.ceil_mode, &c.out, &c.device);
    return parsed ? run("max_pool2d", &c) : NULL;
}

static const char avg_pool2d_doc[] =
    "avg_pool2d(x, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, "
    "divisor_override=None, *, scale=None, zero_point=None, out=None, device='auto')\n--\n\n"
    "The mean of each window" OF_IMAGES;

static PyObject *avg_pool2d(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    call c = {0};
    const bool parsed = PARSE_FASTCALL(avg_pool2d_doc, &c.x, &c.kernel, &c.stride, &c.padding,
                                       &c.ceil_mode, &c.count_include_pad, &c.divisor, &c.scale,
                                       &c.zero_point, &c.out, &c.device);
    return parsed ? run("avg_pool2d", &c) : NULL;
}

static const char adaptive_max_pool2d_doc[] =
    "adaptive_max_pool2d(x, output_size, *, out=None, device='auto')\n--\n\n"
    "The greatest value in each of `output_size` parts" OF_IMAGES;

static PyObject *adaptive_max_pool2d(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    call c = {0};
    const bool parsed =
        PARSE_FASTCALL(adaptive_max_pool2d_doc, &c.x, &c.output_size, &c.out, &c.device);
    return parsed ? run("adaptive_max_pool2d", &c) : NULL;
}

static const char adaptive_avg_pool2d_doc[] =
    "adaptive_avg_pool2d(x, output_size, *, scale=None, zero_point=None, out=None, "
    "device='auto')\n--\n\n"
    "The mean of each of `output_size` parts" OF_IMAGES;

static PyObject *adaptive_avg_pool2d(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    call c = {0};
    const bool parsed = PARSE_FASTCALL(adaptive_avg_pool2d_doc, &c.x, &c.output_size, &c.scale,
                                       &c.zero_point, &c.out, &c.device);
    return parsed ? run("adaptive_avg_pool2d", &c) : NULL;
}

bool add_pool(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(max_pool2d),
                                      FASTCALL_METHOD(avg_pool2d),
                                      FASTCALL_METHOD(adaptive_max_pool2d),
                                      FASTCALL_METHOD(adaptive_avg_pool2d),
                                      {0}};
    return PyModule_AddFunctions(module, functions) == 0;
}
