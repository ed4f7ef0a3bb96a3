#include "core/tensor.h"
#include "io/npy.h"
#include "io/sink.h"

static qrt_status write_array(qrt_sink *sink, const char *path, const qrt_npy_header *header,
                              const qrt_form *array)
{
    QRT_TRY(qrt_sink_open(sink, path));
    QRT_TRY(qrt_sink_reserve(sink, header->bytes + qrt_form_bytes(array)));
    QRT_TRY(qrt_sink_write(sink, 0, header->data, header->bytes));
    QRT_TRY(qrt_sink_write(sink, header->bytes, array->data, qrt_form_bytes(array)));
    return qrt_sink_commit(sink);
}

qrt_status qrt_tensor_save_npy(const qrt_tensor *tensor, const char *path)
{
    QRT_REQUIRE(tensor);
    QRT_REQUIRE(path);
    if (qrt_qparams_present(&tensor->info.qparams))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "an npy file has no room for the tensor's qparams; dequantize it first");
    qrt_tensor *array = NULL;
    QRT_TRY(qrt_tensor_host_array("the tensor", tensor, tensor->info.rank,
                                  QRT_TENSOR_DTYPES & ~QRT_SET(QRT_BFLOAT16), &array));
    const qrt_npy_header header = qrt_npy_describe(&array->info);
    qrt_sink sink;
    const qrt_status status = write_array(&sink, path, &header, &array->info);
    qrt_sink_close(&sink);
    qrt_tensor_release(array);
    return qrt_blame(status, path);
}
