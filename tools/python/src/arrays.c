#include "arrays.h"

#include "arguments.h"
#include "exchange.h"
#include "tensor.h"

#include <string.h>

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
        [ROLE_BYTES] = "bytes", [ROLE_OUTPUT] = "output",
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

bool narrow_floats(qrt_tensor **tensor)
{
    qrt_dtype dtype = qrt_tensor_describe(*tensor)->dtype;
    if (dtype != QRT_FLOAT16 && dtype != QRT_BFLOAT16 && dtype != QRT_FLOAT64)
        return true;
    AUTO_TENSOR original = *tensor;
    *tensor = NULL;
    qrt_stream *stream = stream_on("cpu");
    return stream && SUCCEEDED_WITHOUT_GIL(qrt_cast(stream, original, QRT_FLOAT32, tensor));
}

bool to_values(PyObject *value, const char *name, qrt_tensor **out)
{
    return to_tensor(value, name, ROLE_FLOATS, out) && (!value || narrow_floats(out));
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
    if (!to_tensor(value, name, ROLE_INDICES, &given) || !fetch_to_host(&given))
        return false;
    const qrt_tensor_info *info = qrt_tensor_describe(given);
    if (info->rank > 1 || (info->rank == 1 && info->count != count))
        return FAIL(PyExc_ValueError,
                    "%s has rank %d and %lld values; it must be one integer or a vector of %lld",
                    name, info->rank, (long long)info->count, (long long)count);
    if (info->dtype != QRT_UINT8 && info->dtype != QRT_INT8 && info->dtype != QRT_INT32 &&
        info->dtype != QRT_INT64)
        return FAIL(PyExc_TypeError, "%s has dtype %s; it must hold integers", name,
                    qrt_dtype_name(info->dtype));
    if (!succeeded(qrt_tensor_create(
            QRT_PARAMS(qrt_tensor_params, .dtype = QRT_INT32, .rank = 1, .shape = &count), out)))
        return false;

    int32_t *narrow = data_of(*out);
    int64_t size = qrt_dtype_bits(info->dtype) / 8;
    int64_t step = info->rank ? info->strides[0] * size : 0;
    for (int64_t i = 0; i < count; i++) {
        union {
            uint8_t u8;
            int8_t i8;
            int32_t i32;
            int64_t i64;
        } element = {.i64 = 0};
        memcpy(&element, (const char *)info->data + i * step, (size_t)size);
        int64_t wide = info->dtype == QRT_UINT8   ? element.u8
                       : info->dtype == QRT_INT8  ? element.i8
                       : info->dtype == QRT_INT32 ? element.i32
                                                  : element.i64;
        if (wide < INT32_MIN || wide > INT32_MAX)
            return FAIL(PyExc_ValueError, "%s[%lld] is %lld, which does not fit in int32", name,
                        (long long)i, (long long)wide);
        narrow[i] = (int32_t)wide;
    }
    return true;
}
