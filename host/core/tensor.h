/* A tensor is a form laid over a buffer. */
#ifndef QRT_CORE_TENSOR_H
#define QRT_CORE_TENSOR_H

#include "core/buffer.h"
#include "core/form.h"
#include "core/qparams.h"

struct qrt_tensor {
    qrt_refs refs;
    qrt_tensor_info info;
    qrt_buffer *buffer;
    int64_t offset; /* The byte offset of element [0, ..., 0]. */
    qrt_qparam_block *qparam_block;
};

/* Says where the tensor's first element lies. It changes no reference count. */
static inline void qrt_tensor_point(qrt_tensor *tensor, qrt_buffer *buffer, int64_t offset)
{
    tensor->buffer = buffer;
    tensor->offset = offset;
    tensor->info.device = buffer->device ? buffer->device->info.name : "cpu";
    tensor->info.data = buffer->device || !buffer->memory ? NULL : (char *)buffer->memory + offset;
}

/* Takes over the caller's reference to `buffer`, also on failure. The tensor has no qparams. */
qrt_status qrt_tensor_over(qrt_buffer *buffer, int64_t offset, const qrt_form *form,
                           qrt_tensor **out);

/* Allocates a gapless form on `device`, or on the host if that is NULL. */
qrt_status qrt_tensor_alloc(qrt_device *device, const qrt_form *form, qrt_tensor **out);

/* Views the caller's memory on `device`, or on the host if that is NULL. */
qrt_status qrt_tensor_wrap_on(qrt_device *device, const qrt_tensor_params *params, void *memory,
                              size_t offset, qrt_tensor **out);

void qrt_tensor_set_qparams(qrt_tensor *tensor, const qrt_qparams *qparams,
                            qrt_qparam_block *block);

/* True when both may touch the same bytes. */
bool qrt_tensors_overlap(const qrt_tensor *a, const qrt_tensor *b);

/* True when both start at the same byte. */
bool qrt_tensors_coincide(const qrt_tensor *a, const qrt_tensor *b);

/* True when the first element lies at a multiple of `bytes`, a power of two. */
static inline bool qrt_tensor_is_aligned(const qrt_tensor *tensor, size_t bytes)
{
    const uintptr_t at =
        tensor->buffer->device ? (uintptr_t)tensor->offset : (uintptr_t)tensor->info.data;
    return (at & (bytes - 1)) == 0;
}

/* Gives an aligned, row-major tensor with the elements of the host tensor `what`: itself, retained,
 * or a copy. Fails unless it has this rank and one of these dtypes. */
qrt_status qrt_tensor_host_array(const char *what, const qrt_tensor *tensor, int rank,
                                 qrt_dtype_set dtypes, qrt_tensor **out);

#endif
