/* The elementwise functions that choose among ops, or differ from their schemas. ops.c has the
 * rest. */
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

static const char *const operand_names[] = {"a", "b"};

/* `names` are the ops for two arrays, for a number on the right, and for one on the left. The last
 * may be NULL. */
static PyObject *run_binary(const char *const names[3], PyObject *a, PyObject *b, const call *c)
{
    AUTO_TENSOR first = NULL;
    AUTO_TENSOR second = NULL;
    const bool b_is_number = is_number(b);
    const char *scalar_op = b_is_number ? names[1] : is_number(a) ? names[2] : NULL;
    if (scalar_op && !stays_float64(b_is_number ? a : b, names[0])) {
        AUTO_TENSOR array = NULL;
        if (!to_values(b_is_number ? a : b, operand_names[!b_is_number], &array))
            return NULL;
        const qrt_dtype dtype = qrt_tensor_describe(array)->dtype;
        float scalar = 0;
        if (dtype != QRT_INT32 && dtype != QRT_INT64)
            return to_float(b_is_number ? b : a, operand_names[b_is_number], &scalar)
                       ? run(scalar_op, array, NULL, scalar, c)
                       : NULL;
    }
    return to_operands(names[0], a, b, operand_names, &first, &second)
               ? run(names[0], first, second, 0, c)
               : NULL;
}

#define BINARY(name, reversed, text)                                                               \
    static const char name##_doc[] = #name                                                         \
        "(a, b, scale=None, zero_point=None, relu=False, *, out=None, device='auto')\n--\n\n" text \
        "\n\nArrays broadcast as in NumPy. They hold floats or integers, or are QTensors of one "  \
        "dtype, and "                                                                              \
        "then the\n"                                                                               \
        "result has this scale and zero point. `out=a` works in place.";                           \
    static PyObject *call_##name(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)                 \
    {                                                                                              \
        static const char *const names[] = {#name, #name "_scalar", reversed};                     \
        PyObject *a, *b;                                                                           \
        call c = {0};                                                                              \
        if (!PARSE_FASTCALL(name##_doc, &a, &b, &c.scale, &c.zero_point, &c.relu, &c.out,          \
                            &c.device))                                                            \
            return NULL;                                                                           \
        return run_binary(names, a, b, &c);                                                        \
    }

BINARY(add, "add_scalar", "a + b. Either may be a number.")
BINARY(sub, "rsub_scalar", "a - b. Either may be a number, unless the other is a QTensor.")
BINARY(mul, "mul_scalar", "a * b. Either may be a number.")
BINARY(div, "rdiv_scalar",
       "a / b for floats. Either may be a number, and then the other may be a QTensor.")
BINARY(pow, NULL, "a ** b for floats. Either may be a number. If b is, a may be a QTensor.")

static const char leaky_relu_doc[] =
    "leaky_relu(x, slope=0.01, scale=None, zero_point=None, *, out=None, device='auto')\n--\n\n"
    "x where it is positive, and x * slope elsewhere.\n\nA QTensor needs the scale and zero point "
    "of the result.";

static PyObject *call_leaky_relu(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x, *slope;
    call c = {0};
    float scalar = 0.01F;
    AUTO_TENSOR input = NULL;
    if (!PARSE_FASTCALL(leaky_relu_doc, &x, &slope, &c.scale, &c.zero_point, &c.out, &c.device) ||
        !to_values(x, "x", &input) || !to_float(slope, "slope", &scalar))
        return NULL;
    return run("leaky_relu", input, NULL, scalar, &c);
}

static const char where_doc[] =
    "where(condition, a, b, *, out=None, device='auto')\n--\n\n"
    "a where the condition holds, and b elsewhere.\n\nAll three broadcast. a or b may be a number.";

static PyObject *call_where(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *condition, *a, *b, *out, *device;
    AUTO_TENSOR mask = NULL;
    AUTO_TENSOR first = NULL;
    AUTO_TENSOR second = NULL;
    AUTO_TENSOR output = NULL;
    if (!PARSE_FASTCALL(where_doc, &condition, &a, &b, &out, &device) ||
        !to_dtype_exactly(condition, "condition", QRT_BOOL, &mask) ||
        !to_operands("where", a, b, operand_names, &first, &second) || !to_output(out, &output))
        return NULL;
    qrt_stream *stream = stream_for(device);
    if (!stream || !SUCCEEDED_WITHOUT_GIL(qrt_where(stream, mask, first, second, &output)))
        return NULL;
    return result_of(out, output);
}

/* Several of the names are those of C's own functions. */
#define OP(name)                                                                                   \
    {                                                                                              \
#name, (PyCFunction)(void (*)(void))call_##name, FASTCALL, name##_doc                      \
    }

bool add_elementwise(PyObject *module)
{
    static PyMethodDef functions[] = {
        OP(add), OP(sub), OP(mul), OP(div), OP(pow), OP(where), OP(leaky_relu), {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
