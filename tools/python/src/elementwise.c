/* qrt.add, qrt.relu and the other elementwise ops. */
#include "arguments.h"
#include "arrays.h"
#include "tensor.h"

#include <string.h>

typedef struct call {
    PyObject *scale, *zero_point, *relu, *min, *max, *out, *device;
} call;

static PyObject *run(const char *name, const qrt_tensor *a, const qrt_tensor *b, float scalar,
                     const call *c)
{
    qrt_elementwise_params params = {.size = sizeof params,
                                     .scalar = scalar,
                                     .has_min = c->min != NULL,
                                     .has_max = c->max != NULL};
    AUTO_TENSOR output = NULL;
    if (!to_out_qparams(c->scale, c->zero_point, &params.out_scale, &params.out_zero_point) ||
        !to_float(c->min, "min", &params.min) || !to_float(c->max, "max", &params.max) ||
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

/* Gives a number as a tensor of rank 0. */
static bool to_single(PyObject *value, const char *name, qrt_dtype dtype, qrt_tensor **out)
{
    if (!succeeded(qrt_tensor_create(QRT_PARAMS(qrt_tensor_params, .dtype = dtype), out)))
        return false;
    memset(data_of(*out), 0, (size_t)qrt_dtype_bits(dtype) / 8);
    if (dtype == QRT_INT32 || dtype == QRT_INT64)
        return dtype == QRT_INT32 ? to_int32(value, name, data_of(*out))
                                  : to_int64(value, name, data_of(*out));
    if (dtype == QRT_FLOAT32)
        return to_float(value, name, data_of(*out));
    if (dtype == QRT_BOOL && PyBool_Check(value))
        return to_bool(value, data_of(*out));
    return FAIL(PyExc_TypeError, "%s is %R, which does not go with an array of %s", name, value,
                qrt_dtype_name(dtype));
}

/* Converts the arrays, and leaves the tensor of a number NULL, unless both are numbers. */
static bool to_arrays(PyObject *a, PyObject *b, qrt_tensor **first, qrt_tensor **second)
{
    const bool a_is_number = is_number(a), b_is_number = is_number(b);
    return ((a_is_number && !b_is_number) || to_values(a, "a", first)) &&
           (b_is_number || to_values(b, "b", second));
}

/* A number takes the dtype of the array. */
static bool complete_operands(PyObject *a, PyObject *b, qrt_tensor **first, qrt_tensor **second)
{
    if (!*first)
        return to_single(a, "a", qrt_tensor_describe(*second)->dtype, first);
    return *second || to_single(b, "b", qrt_tensor_describe(*first)->dtype, second);
}

/* `names` are the ops for two arrays, for a number on the right, and for one on the left. The last
 * two may be NULL. */
static PyObject *run_binary(const char *const names[3], PyObject *a, PyObject *b, const call *c)
{
    AUTO_TENSOR first = NULL;
    AUTO_TENSOR second = NULL;
    if (!to_arrays(a, b, &first, &second))
        return NULL;
    const char *scalar_op = first && second ? NULL : names[first ? 1 : 2];
    const qrt_tensor *array = first ? first : second;
    const qrt_dtype dtype = qrt_tensor_describe(array)->dtype;
    float scalar = 0;
    if (scalar_op && dtype != QRT_INT32 && dtype != QRT_INT64)
        return to_float(first ? b : a, first ? "b" : "a", &scalar)
                   ? run(scalar_op, array, NULL, scalar, c)
                   : NULL;
    return complete_operands(a, b, &first, &second) ? run(names[0], first, second, 0, c) : NULL;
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

#define PLAIN_BINARY(name, text)                                                                   \
    static const char name##_doc[] =                                                               \
        #name "(a, b, *, out=None, device='auto')\n--\n\n" text                                    \
              "\n\nArrays have one dtype, and broadcast as in NumPy. Either may be a number.";     \
    static PyObject *call_##name(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)                 \
    {                                                                                              \
        static const char *const names[3] = {#name};                                               \
        PyObject *a, *b;                                                                           \
        call c = {0};                                                                              \
        return PARSE_FASTCALL(name##_doc, &a, &b, &c.out, &c.device) ? run_binary(names, a, b, &c) \
                                                                     : NULL;                       \
    }

#define UNARY(name, text)                                                                          \
    static const char name##_doc[] =                                                               \
        #name "(x, scale=None, zero_point=None, *, out=None, device='auto')\n--\n\n" text;         \
    static PyObject *call_##name(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)                 \
    {                                                                                              \
        PyObject *x;                                                                               \
        call c = {0};                                                                              \
        AUTO_TENSOR input = NULL;                                                                  \
        if (!PARSE_FASTCALL(name##_doc, &x, &c.scale, &c.zero_point, &c.out, &c.device) ||         \
            !to_values(x, "x", &input))                                                            \
            return NULL;                                                                           \
        return run(#name, input, NULL, 0, &c);                                                     \
    }

#define NEEDS_QPARAMS "\n\nA QTensor needs the scale and zero point of the result."
#define KEEPS_QPARAMS "\n\nA QTensor keeps its scale and zero point unless others are given."

BINARY(add, "add_scalar", "a + b. Either may be a number.")
BINARY(sub, "rsub_scalar", "a - b. Either may be a number, unless the other is a QTensor.")
BINARY(mul, "mul_scalar", "a * b. Either may be a number.")
BINARY(div, "rdiv_scalar",
       "a / b for floats. Either may be a number, and then the other may be a QTensor.")
BINARY(pow, NULL, "a ** b for floats. Either may be a number. If b is, a may be a QTensor.")
PLAIN_BINARY(maximum, "The greater of a and b, or NaN if either is.")
PLAIN_BINARY(minimum, "The less of a and b, or NaN if either is.")
PLAIN_BINARY(prelu, "a where it is positive, and a * b elsewhere.")
PLAIN_BINARY(remainder, "a % b for integers, with the sign of b. A zero in b is a ValueError.")
PLAIN_BINARY(floor_divide, "a // b for integers. A zero in b is a ValueError.")
PLAIN_BINARY(eq, "a == b, as bools.")
PLAIN_BINARY(ne, "a != b, as bools.")
PLAIN_BINARY(lt, "a < b, as bools.")
PLAIN_BINARY(le, "a <= b, as bools.")
PLAIN_BINARY(gt, "a > b, as bools.")
PLAIN_BINARY(ge, "a >= b, as bools.")
PLAIN_BINARY(logical_and, "a and b, for bools.")
PLAIN_BINARY(logical_or, "a or b, for bools.")
UNARY(relu, "max(x, 0)." KEEPS_QPARAMS)
UNARY(relu6, "min(max(x, 0), 6)." KEEPS_QPARAMS)
UNARY(copy, "A row-major copy, or one into `out`." KEEPS_QPARAMS)
UNARY(sigmoid,
      "1 / (1 + exp(-x)).\n\nFor a QTensor the default scale is 1 / 256, from the lowest code.")

UNARY(hardsigmoid,
      "relu6(x + 3) / 6.\n\nFor a QTensor the default scale is 1 / 256, from the lowest code.")
UNARY(
    tanh,
    "The hyperbolic tangent.\n\nFor a QTensor the default scale is 1 / 128, round the middle code.")
UNARY(abs, "|x|." NEEDS_QPARAMS)
UNARY(exp, "The exponential." NEEDS_QPARAMS)
UNARY(log, "The natural logarithm." NEEDS_QPARAMS)
UNARY(log1p, "log(1 + x), which stays accurate near 0." NEEDS_QPARAMS)
UNARY(sqrt, "The square root." NEEDS_QPARAMS)
UNARY(rsqrt, "1 / sqrt(x)." NEEDS_QPARAMS)
UNARY(gelu, "x times the normal distribution function of x." NEEDS_QPARAMS)
UNARY(gelu_tanh, "The tanh approximation of gelu." NEEDS_QPARAMS)
UNARY(silu, "x * sigmoid(x)." NEEDS_QPARAMS)
UNARY(hardswish, "x * hardsigmoid(x)." NEEDS_QPARAMS)

static const char clamp_doc[] =
    "clamp(x, min=None, max=None, scale=None, zero_point=None, *, out=None, device='auto')\n--\n\n"
    "x, limited by either bound or both." KEEPS_QPARAMS;

static PyObject *call_clamp(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *x;
    call c = {0};
    AUTO_TENSOR input = NULL;
    if (!PARSE_FASTCALL(clamp_doc, &x, &c.min, &c.max, &c.scale, &c.zero_point, &c.out,
                        &c.device) ||
        !to_values(x, "x", &input))
        return NULL;
    return run("clamp", input, NULL, 0, &c);
}

static const char leaky_relu_doc[] =
    "leaky_relu(x, slope=0.01, scale=None, zero_point=None, *, out=None, device='auto')\n--\n\n"
    "x where it is positive, and x * slope elsewhere." NEEDS_QPARAMS;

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
        !to_arrays(a, b, &first, &second) || !complete_operands(a, b, &first, &second) ||
        !to_output(out, &output))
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
        OP(add),         OP(sub),
        OP(mul),         OP(div),
        OP(pow),         OP(maximum),
        OP(minimum),     OP(prelu),
        OP(remainder),   OP(floor_divide),
        OP(eq),          OP(ne),
        OP(lt),          OP(le),
        OP(gt),          OP(ge),
        OP(logical_and), OP(logical_or),
        OP(where),       OP(clamp),
        OP(leaky_relu),  OP(relu),
        OP(relu6),       OP(copy),
        OP(sigmoid),     OP(hardsigmoid),
        OP(tanh),        OP(abs),
        OP(exp),         OP(log),
        OP(log1p),       OP(sqrt),
        OP(rsqrt),       OP(gelu),
        OP(gelu_tanh),   OP(silu),
        OP(hardswish),   {0},
    };
    return PyModule_AddFunctions(module, functions) == 0;
}
