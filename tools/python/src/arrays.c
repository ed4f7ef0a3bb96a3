#include "arrays.h"

#include "arguments.h"
#include "exchange.h"
#include "tensor.h"

#include <string.h>

#define MAX_FLOAT64_OPS 256

/* Leaves `*out` NULL, and succeeds, if the value needs adapting first. */
static bool view_directly(PyObject *value, const char *name, qrt_tensor **out)
{
    if (PyObject_CheckBuffer(value))
        return view_buffer(value, name, out);
    if (PyCapsule_CheckExact(value))
        return view_dlpack_capsule(value, name, out);
    return view_dlpack_exchange(value, name, out);
}

bool to_tensor(PyObject *value, const char *name, array_role role, qrt_tensor **out)
{
    static const char *const role_names[] = {
        [ROLE_ANY] = "any",     [ROLE_FLOATS] = "floats", [ROLE_INDICES] = "indices",
        [ROLE_BYTES] = "bytes", [ROLE_OUTPUT] = "output", [ROLE_NUMBERS] = "numbers",
        [ROLE_KEYS] = "keys",
    };
    if (!value)
        return true;
    *out = NULL;
    if (PyObject_TypeCheck(value, tensor_type)) {
        *out = qrt_tensor_retain(handle_of(value));
        return true;
    }
    if (!view_directly(value, name, out))
        return false;
    if (*out)
        return true;

    AUTO_OBJECT adapted = CALL_INTEROP("adapt", "Oss", value, name, role_names[role]);
    if (!adapted || !view_directly(adapted, name, out))
        return false;
    if (!*out)
        raise_wrong_type(name, "an array", value);
    return *out != NULL;
}

bool to_quantized_tensor(PyObject *value, const char *name, qrt_tensor **out)
{
    if (value && !PyObject_TypeCheck(value, qtensor_type)) {
        raise_wrong_type(name, "a qrt.QTensor(codes, scale, zero_point)", value);
        return false;
    }
    return to_tensor(value, name, ROLE_ANY, out);
}

bool copy_to_host(qrt_tensor **tensor)
{
    AUTO_TENSOR original = *tensor;
    *tensor = NULL;
    qrt_stream *stream = stream_on("cpu");
    return stream && SUCCEEDED_WITHOUT_GIL(qrt_tensor_to(stream, original, "cpu", tensor));
}

bool fetch_to_host(qrt_tensor **tensor)
{
    return !*tensor || lies_on_host(qrt_tensor_describe(*tensor)) || copy_to_host(tensor);
}

bool lies_on_host(const qrt_tensor_info *info)
{
    return info->data || strcmp(info->device, "cpu") == 0;
}

bool is_aligned(const qrt_tensor_info *info)
{
    return ((uintptr_t)info->data & (uintptr_t)(qrt_dtype_bits(info->dtype) / 8 - 1)) == 0;
}

static bool cast_on_host(qrt_tensor **tensor, qrt_dtype dtype)
{
    AUTO_TENSOR original = *tensor;
    *tensor = NULL;
    qrt_stream *stream = stream_on("cpu");
    return stream && SUCCEEDED_WITHOUT_GIL(qrt_cast(stream, original, dtype, tensor));
}

bool narrow_floats(qrt_tensor **tensor)
{
    qrt_dtype dtype = qrt_tensor_describe(*tensor)->dtype;
    return (dtype != QRT_FLOAT16 && dtype != QRT_BFLOAT16 && dtype != QRT_FLOAT64) ||
           cast_on_host(tensor, QRT_FLOAT32);
}

bool to_values(PyObject *value, const char *name, qrt_tensor **out)
{
    return to_tensor(value, name, ROLE_FLOATS, out) && (!value || narrow_floats(out));
}

static bool is_index_dtype(qrt_dtype dtype)
{
    return dtype == QRT_INT32 || dtype == QRT_INT64;
}

static bool is_integer_dtype(qrt_dtype dtype)
{
    return is_index_dtype(dtype) || dtype == QRT_UINT8 || dtype == QRT_INT8;
}

static bool convert_integers(qrt_tensor **tensor, const char *name, qrt_dtype dtype)
{
    if (!fetch_to_host(tensor))
        return false;
    AUTO_TENSOR original = *tensor;
    return SUCCEEDED_WITHOUT_GIL(qrt_tensor_convert_integers(original, name, dtype, tensor));
}

static bool convert_if_needed(qrt_tensor **tensor, const char *name, qrt_dtype dtype)
{
    const qrt_tensor_info *info = qrt_tensor_describe(*tensor);
    if (info->dtype == dtype || info->qparams.scale != 0 || info->qparams.channels)
        return true;
    if (dtype == QRT_FLOAT64)
        return narrow_floats(tensor) && cast_on_host(tensor, dtype);
    if (is_integer_dtype(info->dtype) || info->dtype == QRT_BOOL)
        return convert_integers(tensor, name, dtype);
    return dtype != QRT_FLOAT32 || narrow_floats(tensor);
}

bool to_dtype_exactly(PyObject *value, const char *name, qrt_dtype dtype, qrt_tensor **out)
{
    return to_tensor(value, name,
                     dtype == QRT_FLOAT32 || dtype == QRT_FLOAT64 ? ROLE_NUMBERS : ROLE_INDICES,
                     out) &&
           (!value || convert_if_needed(out, name, dtype));
}

static bool widen_indices(qrt_tensor **tensor, const char *name)
{
    return is_index_dtype(qrt_tensor_describe(*tensor)->dtype) ||
           convert_if_needed(tensor, name, QRT_INT64);
}

bool to_indices(PyObject *value, const char *name, qrt_tensor **out)
{
    return to_tensor(value, name, ROLE_INDICES, out) && (!value || widen_indices(out, name));
}

bool to_keys(PyObject *value, const char *name, bool any_width, qrt_tensor **out)
{
    return to_tensor(value, name, ROLE_KEYS, out) &&
           (any_width ? widen_indices(out, name) : convert_if_needed(out, name, QRT_INT64));
}

bool to_positions(PyObject *value, const char *name, qrt_tensor **out)
{
    return to_ids(value, name, false, out);
}

bool to_ids(PyObject *value, const char *name, bool are_keys, qrt_tensor **out)
{
    return to_tensor(value, name, are_keys ? ROLE_KEYS : ROLE_INDICES, out) &&
           (!value || qrt_tensor_describe(*out)->dtype == QRT_BOOL || widen_indices(out, name));
}

bool to_float32_tensor(PyObject *value, const char *name, qrt_tensor **out)
{
    if (!to_values(value, name, out))
        return false;
    qrt_dtype dtype = value ? qrt_tensor_describe(*out)->dtype : QRT_FLOAT32;
    return dtype == QRT_FLOAT32 || FAIL(PyExc_TypeError, "%s has dtype %s; it must hold floats",
                                        name, qrt_dtype_name(dtype));
}

bool to_float32_vector(PyObject *value, const char *name, qrt_tensor **out)
{
    if (!value)
        return true;
    if (!to_float32_tensor(value, name, out))
        return false;
    const qrt_tensor_info *info = qrt_tensor_describe(*out);
    if (info->rank != 1)
        return FAIL(PyExc_ValueError, "%s has rank %d; it must have rank 1", name, info->rank);
    return (info->data && info->strides[0] == 1 && is_aligned(info)) || copy_to_host(out);
}

bool to_int32_vector(PyObject *value, const char *name, int64_t count, qrt_tensor **out)
{
    if (!value)
        return true;
    AUTO_TENSOR given = NULL;
    if (!to_tensor(value, name, ROLE_INDICES, &given))
        return false;
    const qrt_tensor_info *info = qrt_tensor_describe(given);
    if (info->rank > 1 || (info->rank == 1 && info->count != count))
        return FAIL(PyExc_ValueError,
                    "%s has rank %d and %lld values; it must be one integer or a vector of %lld",
                    name, info->rank, (long long)info->count, (long long)count);
    if (!is_integer_dtype(info->dtype))
        return FAIL(PyExc_TypeError, "%s has dtype %s; it must hold integers", name,
                    qrt_dtype_name(info->dtype));
    const int64_t step = info->rank;
    if (!convert_integers(&given, name, QRT_INT32) ||
        !succeeded(qrt_tensor_create(
            QRT_PARAMS(qrt_tensor_params, .dtype = QRT_INT32, .rank = 1, .shape = &count), out)))
        return false;
    const int32_t *from = data_of(given);
    int32_t *to = data_of(*out);
    for (int64_t i = 0; i < count; i++)
        to[i] = from[i * step];
    return true;
}

/* Numbers have no length. Arrays have one, even those of rank 0. */
bool is_number(PyObject *value)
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

bool stays_float64(PyObject *value, const char *op)
{
    if (!value || !PyObject_TypeCheck(value, tensor_type) ||
        qrt_tensor_describe(handle_of(value))->dtype != QRT_FLOAT64)
        return false;
    /* Listed once, under the GIL, since a walk of the registry takes longer than most ops. */
    static const char *names[MAX_FLOAT64_OPS];
    static size_t count;
    qrt_registry_row row;
    for (size_t i = 0, known = count; !known && qrt_registry_get(i, &row); i++)
        if (row.dtype == QRT_FLOAT64 && strcmp(row.backend, "cpu") == 0 && count < COUNTOF(names))
            names[count++] = row.op;
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], op) == 0)
            return true;
    return false;
}

bool to_values_for(const char *op, PyObject *value, const char *name, qrt_tensor **out)
{
    return stays_float64(value, op) ? to_tensor(value, name, ROLE_NUMBERS, out)
                                    : to_values(value, name, out);
}

bool to_operands(const char *op, PyObject *a, PyObject *b, const char *const names[2],
                 qrt_tensor **first, qrt_tensor **second)
{
    if (stays_float64(a, op) || stays_float64(b, op))
        return to_dtype_exactly(a, names[0], QRT_FLOAT64, first) &&
               to_dtype_exactly(b, names[1], QRT_FLOAT64, second);
    if (is_number(b))
        return to_values(a, names[0], first) &&
               to_single(b, names[1], qrt_tensor_describe(*first)->dtype, second);
    if (is_number(a))
        return to_values(b, names[1], second) &&
               to_single(a, names[0], qrt_tensor_describe(*second)->dtype, first);
    return to_values(a, names[0], first) && to_values(b, names[1], second);
}

bool is_array(PyObject *value)
{
    return !is_number(value) && !PyList_Check(value) && !PyTuple_Check(value);
}
