/* Tensors: strided views of memory on one device. */
#ifndef QRT_TENSOR_H
#define QRT_TENSOR_H

#include <qrt/dtype.h>

QRT_BEGIN_DECLS

#define QRT_MAX_RANK 8

/* value = scale * (code - zero_point). Scales are positive and finite, and zero points lie in the
 * range of the codes. All zero means that a tensor is not quantized. */
typedef struct qrt_qparams {
    float scale; /* Per tensor, when `channels` is 0. */
    int32_t zero_point;
    int64_t channels; /* Per channel: the length of `axis` and of both arrays. */
    int axis;
    const float *scales;
    const int32_t *zero_points; /* NULL means zeros. */
} qrt_qparams;

typedef struct qrt_tensor_params {
    size_t size;
    qrt_dtype dtype;
    int rank;
    const int64_t *shape;
    const int64_t *strides;      /* In elements, of any sign. NULL means row-major. */
    const qrt_qparams *qparams;  /* Copied. NULL means none. */
    bool read_only;              /* Refuse the tensor as an output. */
    void (*release)(void *user); /* Wrapped memory: called once the last view of it is gone. */
    void *user;
} qrt_tensor_params;

typedef struct qrt_tensor_info {
    qrt_dtype dtype;
    int rank;
    int64_t shape[QRT_MAX_RANK];
    int64_t strides[QRT_MAX_RANK]; /* In elements. */
    int64_t count;                 /* The product of the shape. */
    const char *device;            /* "cpu" for host memory, or "opencl:N". */
    void *data;                    /* Element [0, ..., 0] in host memory; NULL on other devices. */
    bool read_only;
    qrt_qparams qparams;
} qrt_tensor_info;

/* Allocates a host tensor, not initialised. Strides, if given, must order the axes without gaps. */
QRT_API qrt_status qrt_tensor_create(const qrt_tensor_params *params, qrt_tensor **out);

/* Views the caller's host memory, at any alignment, without a copy. `data` points to element
 * [0, ..., 0]. On failure `release` is not called. */
QRT_API qrt_status qrt_tensor_wrap(const qrt_tensor_params *params, void *data, qrt_tensor **out);

/* Views `count` adjacent elements as a read-only input of rank 1. */
QRT_API qrt_status qrt_tensor_wrap_vector(qrt_dtype dtype, const void *data, int64_t count,
                                          qrt_tensor **out);

/* Views positions [begin, end) of one axis. */
QRT_API qrt_status qrt_tensor_slice(const qrt_tensor *tensor, int axis, int64_t begin, int64_t end,
                                    qrt_tensor **out);

/* As qrt_tensor_slice(), with only every `step`-th position from `begin`. */
QRT_API qrt_status qrt_tensor_slice_every(const qrt_tensor *tensor, int axis, int64_t begin,
                                          int64_t end, int64_t step, qrt_tensor **out);

/* Views the elements, in row-major order, under another shape. One length may be -1. Fails if the
 * strides allow no such view, where qrt_reshape() would copy. */
QRT_API qrt_status qrt_tensor_reshape(const qrt_tensor *tensor, int rank, const int64_t *shape,
                                      qrt_tensor **out);

/* Views the tensor with axis i taken from its axis order[i]. */
QRT_API qrt_status qrt_tensor_permute(const qrt_tensor *tensor, const int *order, qrt_tensor **out);

/* Views the same codes under other qparams, or under none if `qparams` is NULL. */
QRT_API qrt_status qrt_tensor_with_qparams(const qrt_tensor *tensor, const qrt_qparams *qparams,
                                           qrt_tensor **out);

/* Copies a host tensor of integers or bools into a new row-major one of `to`: an integer dtype,
 * bool or float32. Unlike qrt_cast(), it fails if a value would change. `name` is for messages. */
QRT_API qrt_status qrt_tensor_convert_integers(const qrt_tensor *tensor, const char *name,
                                               qrt_dtype to, qrt_tensor **out);

/* Valid as long as the tensor. */
QRT_API const qrt_tensor_info *qrt_tensor_describe(const qrt_tensor *tensor);

QRT_API qrt_tensor *qrt_tensor_retain(const qrt_tensor *tensor);
QRT_API void qrt_tensor_release(qrt_tensor *tensor);

/* The three copies below follow the stream's earlier work, and wait as qrt_stream_wait() does. */

/* Copies elements and qparams between tensors of one dtype and shape, on any devices. */
QRT_API qrt_status qrt_tensor_copy(qrt_stream *stream, const qrt_tensor *from, qrt_tensor *to);

/* Makes a dense copy on the named device, with the axes in the same order in memory. */
QRT_API qrt_status qrt_tensor_to(qrt_stream *stream, const qrt_tensor *tensor, const char *device,
                                 qrt_tensor **out);

/* Copies the elements, row-major, to host memory of exactly their size. */
QRT_API qrt_status qrt_tensor_read(qrt_stream *stream, const qrt_tensor *tensor, void *to,
                                   size_t bytes);

QRT_END_DECLS

#endif
