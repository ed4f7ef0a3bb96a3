#include "core/memory.h"
#include "core/tensor.h"
#include "io/npy.h"
#include "io/sink.h"

#include <qrt/file.h>

static qrt_status write_array(qrt_sink *sink, const char *path, const qrt_form *array)
{
    const qrt_npy_header header = qrt_npy_describe(array);
    QRT_TRY(qrt_sink_open(sink, path));
    QRT_TRY(qrt_sink_reserve(sink, header.bytes + qrt_form_bytes(array)));
    QRT_TRY(qrt_sink_write(sink, 0, header.data, header.bytes));
    QRT_TRY(qrt_sink_write(sink, header.bytes, array->data, qrt_form_bytes(array)));
    return qrt_sink_sync(sink);
}

static qrt_status write_tensor(qrt_sink *sink, const char *path, const qrt_tensor *tensor)
{
    *sink = QRT_CLOSED_SINK;
    if (!tensor || !path)
        return qrt_fail(QRT_ERR_ARGUMENT, "the %s is NULL", tensor ? "path" : "tensor");
    if (qrt_qparams_present(&tensor->info.qparams))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "an npy file has no room for the tensor's qparams; dequantize it first");
    qrt_tensor *array = NULL;
    QRT_TRY(qrt_tensor_host_array("the tensor", tensor, tensor->info.rank,
                                  QRT_TENSOR_DTYPES & ~QRT_SET(QRT_BFLOAT16), &array));
    const qrt_status status = write_array(sink, path, &array->info);
    qrt_tensor_release(array);
    return qrt_blame(status, path);
}

qrt_status qrt_tensors_save_npy(const qrt_tensor *const *tensors, const char *const *paths,
                                size_t count)
{
    if (!count)
        return QRT_OK;
    QRT_REQUIRE(tensors);
    QRT_REQUIRE(paths);
    qrt_sink *sinks = qrt_calloc(count, sizeof *sinks);
    qrt_status status = sinks ? QRT_OK : QRT_ERR_MEMORY;
    size_t opened = 0;
    for (; status == QRT_OK && opened < count; opened++)
        status = write_tensor(&sinks[opened], paths[opened], tensors[opened]);
    for (size_t i = 0; i < opened; i++) {
        if (status == QRT_OK)
            status = qrt_blame(qrt_sink_commit(&sinks[i]), paths[i]);
        qrt_sink_close(&sinks[i]);
    }
    free(sinks);
    return status;
}

qrt_status qrt_tensor_save_npy(const qrt_tensor *tensor, const char *path)
{
    return qrt_tensors_save_npy(&tensor, &path, 1);
}
