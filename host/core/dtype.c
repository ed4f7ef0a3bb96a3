#include "core/dtype.h"

#include "core/status.h"
#include "core/text.h"

#include <string.h>

const qrt_dtype_traits qrt_dtypes[QRT_DTYPE_COUNT] = {
    [QRT_DTYPE_DEFAULT] = {"invalid", 0, 0, 0},
    [QRT_FLOAT32] = {"float32", 32, 0, 0},
    [QRT_FLOAT16] = {"float16", 16, 0, 0},
    [QRT_BFLOAT16] = {"bfloat16", 16, 0, 0},
    [QRT_FLOAT64] = {"float64", 64, 0, 0},
    [QRT_UINT8] = {"uint8", 8, 0, UINT8_MAX},
    [QRT_INT8] = {"int8", 8, INT8_MIN, INT8_MAX},
    [QRT_INT32] = {"int32", 32, INT32_MIN, INT32_MAX},
    [QRT_INT64] = {"int64", 64, 0, 0},
    [QRT_UINT4] = {"uint4", 4, 0, 15},
    [QRT_UINT2] = {"uint2", 2, 0, 3},
    [QRT_BOOL] = {"bool", 8, 0, 1},
};

static const qrt_dtype_traits *traits(qrt_dtype dtype)
{
    return &qrt_dtypes[(unsigned)dtype < QRT_DTYPE_COUNT ? dtype : QRT_DTYPE_DEFAULT];
}

const char *qrt_dtype_name(qrt_dtype dtype)
{
    return traits(dtype)->name;
}

int qrt_dtype_bits(qrt_dtype dtype)
{
    return traits(dtype)->bits;
}

qrt_status qrt_dtype_from_name(const char *name, qrt_dtype *out)
{
    QRT_REQUIRE(name);
    QRT_REQUIRE(out);
    for (qrt_dtype dtype = QRT_FLOAT32; dtype < QRT_DTYPE_COUNT; dtype++)
        if (strcmp(name, qrt_dtypes[dtype].name) == 0) {
            *out = dtype;
            return QRT_OK;
        }
    return qrt_fail(QRT_ERR_ARGUMENT, "\"%s\" is not a dtype, such as float32 or uint8", name);
}

void qrt_set_dtype_error(const char *what, qrt_dtype dtype, qrt_dtype_set allowed)
{
    char names[128];
    qrt_text text = qrt_text_over(names, sizeof names);
    for (qrt_dtype each = QRT_FLOAT32; each < QRT_DTYPE_COUNT; each++)
        if (qrt_dtype_in(each, allowed)) {
            allowed &= ~QRT_SET(each);
            const char *joint = allowed ? ", " : " or ";
            qrt_text_add(&text, "%s%s", text.length ? joint : "", qrt_dtypes[each].name);
        }
    qrt_set_error("%s is %s; it must be %s", what, qrt_dtype_name(dtype), names);
}
