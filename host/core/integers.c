/* Converts integers between dtypes, and refuses where a cast would wrap or round. */
#include "core/tensor.h"

#define INTEGERS (QRT_INDEX_DTYPES | QRT_SET(QRT_UINT8) | QRT_SET(QRT_INT8) | QRT_SET(QRT_BOOL))

static int64_t load(const void *data, qrt_dtype dtype, int64_t i)
{
    switch (dtype) {
    case QRT_BOOL:
        return ((const uint8_t *)data)[i] != 0;
    case QRT_UINT8:
        return ((const uint8_t *)data)[i];
    case QRT_INT8:
        return ((const int8_t *)data)[i];
    default:
        return qrt_integer_at(data, dtype, i);
    }
}

/* Returns whether the dtype holds the value. */
static bool store(void *data, qrt_dtype dtype, int64_t i, int64_t value)
{
    switch (dtype) {
    case QRT_FLOAT32: {
        const float rounded = ((float *)data)[i] = (float)value;
        return rounded < 0x1p63f && (int64_t)rounded == value;
    }
    case QRT_INT64:
        ((int64_t *)data)[i] = value;
        return true;
    case QRT_INT32:
        ((int32_t *)data)[i] = (int32_t)value;
        break;
    default:
        ((uint8_t *)data)[i] = (uint8_t)value;
    }
    return load(data, dtype, i) == value;
}

static qrt_status convert(const char *name, const qrt_form *from, qrt_dtype to, qrt_tensor **out)
{
    QRT_TRY(qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = to, .rank = from->rank, .shape = from->shape), out));
    for (int64_t i = 0; i < from->count; i++) {
        const int64_t value = load(from->data, from->dtype, i);
        if (store((*out)->info.data, to, i, value))
            continue;
        qrt_tensor_release(*out);
        *out = NULL;
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "element %" PRId64 " of %.200s is %" PRId64 ", which does not fit in %s", i,
                        name, value, qrt_dtype_name(to));
    }
    return QRT_OK;
}

qrt_status qrt_tensor_convert_integers(const qrt_tensor *tensor, const char *name, qrt_dtype to,
                                       qrt_tensor **out)
{
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(tensor);
    QRT_REQUIRE(name);
    QRT_TRY(qrt_check_dtype("the dtype to convert to", to, INTEGERS | QRT_SET(QRT_FLOAT32)));
    if (qrt_qparams_present(&tensor->info.qparams))
        return qrt_fail(QRT_ERR_TYPE, "%.200s is quantized; it must hold plain integers", name);
    qrt_tensor *array = NULL;
    QRT_TRY(qrt_tensor_host_array(name, tensor, tensor->info.rank, INTEGERS, &array));
    const qrt_status status = convert(name, &array->info, to, out);
    qrt_tensor_release(array);
    return status;
}
