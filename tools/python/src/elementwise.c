/* qrt.add, qrt.relu and the other elementwise ops. */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

typedef struct call {
    PyObject *scale, *zero_point, *relu, *out, *device;
} call;

static PyObject *run(const char *name, const qrt_tensor *a, const qrt_tensor *b, float scalar,
                     const call *c)
{
    qrt_elementwise_params params = {.size = sizeof params, .scalar = scalar};
    AUTO_TENSOR output = NULL;
    if (!to_out_qparams(c->scale, c->zero_point, &params.out_scale, &params.out_zero_point) ||
        !to_bool(c->relu, &params.relu) || !to_output(c->out, &output))
        return NULL;
    qrt_stream *stream = stream_for(c->device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_elementwise(stream, name, a, b, &params, &output)))
        return NULL;
    return result_of(c->out, output);
}

/* Python's and NumPy's numbers have no length; arrays have one, even those of rank 0. */
static bool is_number(PyObject *value)
{
    return PyNumber_Check(value) && !PyObject_TypeCheck(value, tensor_type) &&
           !PyType_GetSlot(Py_TYPE(value), Py_mp_length);
}

/* `names` are the ops for two arrays, for a number on the right, and for one on the left. */
static PyObject *run_binary(const char *const names[3], PyObject *a, PyObject *b, const call *c)
{
    AUTO_TENSOR first = NULL;
    AUTO_TENSOR second = NULL;
    float scalar = 0;
    if (is_number(b))
        return to_values(a, "a", &first) && to_float(b, "b", &scalar)
                   ? run(names[1], first, NULL, scalar, c)
                   : NULL;
    if (is_number(a))
        return to_values(b, "b", &first) && to_float(a, "a", &scalar)
                   ? run(names[2], first, NULL, scalar, c)
                   : NULL;
    return to_values(a, "a", &first) && to_values(b, "b", &second)
               ? run(names[0], first, second, 0, c)
               : NULL;
}

#define BINARY(name, reversed, text)                                                               \
    static const char name##_doc[] = #name                                                         \
        "(a, b, scale=None, zero_point=None, relu=False, *, out=None, device='auto')\n--\n\n" text \
        "\n\nArrays broadcast as in NumPy. They hold floats, or are QTensors of one dtype, and "   \
        "then the\n"                                                                               \
        "result has this scale and zero point. `out=a` works in place.";                           \
    static PyObject *name(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)                        \
    {                                                                                              \
        static const char *const names[] = {#name, #name "_scalar", reversed};                     \
        PyObject *a, *b;                                                                           \
        call c;                                                                                    \
        if (!PARSE_FASTCALL(name##_doc, &a, &b, &c.scale, &c.zero_point, &c.relu, &c.out,          \
                            &c.device))                                                            \
            return NULL;                                                                           \
        return run_binary(names, a, b, &c);                                                        \
    }

#define UNARY(name, text)                                                                          \
    static const char name##_doc[] =                                                               \
        #name "(x, scale=None, zero_point=None, *, out=None, device='auto')\n--\n\n" text;         \
    static PyObject *name(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)                        \
    {                                                                                              \
        PyObject *x;                                                                               \
        call c = {0};                                                                              \
        AUTO_TENSOR input = NULL;                                                                  \
        if (!PARSE_FASTCALL(name##_doc, &x, &c.scale, &c.zero_point, &c.out, &c.device) ||         \
            !to_values(x, "x", &input))                                                            \
            return NULL;                                                                           \
        return run(#name, input, NULL, 0, &c);                                                     \
    }

#define KEEPS_QPARAMS "\n\nA QTensor keeps its scale and zero point unless others are given."

BINARY(add, "add_scalar", "a + b. Either may be a number.")
BINARY(sub, "rsub_scalar", "a - b. Either may be a number, if the other holds floats.")
BINARY(mul, "mul_scalar", "a * b. Either may be a number.")
UNARY(relu, "max(x, 0)." KEEPS_QPARAMS)
UNARY(relu6, "min(max(x, 0), 6)." KEEPS_QPARAMS)
UNARY(copy, "A row-major copy, or one into `out`." KEEPS_QPARAMS)
UNARY(sigmoid,
      "1 / (1 + exp(-x)).\n\nFor a QTensor the default scale is 1 / 256, from the lowest code.")

bool add_elementwise(PyObject *module)
{
    static PyMethodDef functions[] = {
        FASTCALL_METHOD(add),     FASTCALL_METHOD(sub),
        FASTCALL_METHOD(mul),     FASTCALL_METHOD(relu),
        FASTCALL_METHOD(relu6),   FASTCALL_METHOD(copy),
        FASTCALL_METHOD(sigmoid), {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
