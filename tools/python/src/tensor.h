/* qrt.Tensor and qrt.QTensor, and how an op's result becomes one. */
#ifndef QRT_PYTHON_TENSOR_H
#define QRT_PYTHON_TENSOR_H

#include "binding.h"

typedef struct tensor_object {
    PyObject_HEAD
    qrt_tensor *handle; /* Replaced when a QTensor is an op's `out`: retain it to use it. */
} tensor_object;

extern PyTypeObject *tensor_type, *qtensor_type;

static inline qrt_tensor *handle_of(PyObject *tensor)
{
    return ((tensor_object *)tensor)->handle;
}

static inline const qrt_tensor_info *info_of(PyObject *tensor)
{
    return qrt_tensor_describe(handle_of(tensor));
}

/* A tuple of the lengths. */
PyObject *new_shape(int rank, const int64_t *lengths);

/* Takes a reference of its own. */
PyObject *new_tensor_of_type(PyTypeObject *type, const qrt_tensor *tensor);

/* A QTensor if the tensor has qparams, or else a Tensor. */
PyObject *new_tensor(const qrt_tensor *tensor);

/* A NumPy array that views a host tensor. */
PyObject *new_numpy_array(const qrt_tensor *tensor);

/* A NumPy array with a copy of the elements. */
PyObject *new_numpy_vector(qrt_dtype dtype, const void *data, int64_t count);

/* Gives the `output` for an op whose caller passed `out`, which may be NULL. */
bool to_output(PyObject *out, qrt_tensor **output);

/* What that op returns: `out` itself, unless there is none or it cannot carry the qparams. */
PyObject *result_of(PyObject *out, const qrt_tensor *output);

/* Qparams, and the tensors that hold their arrays. */
typedef struct qparams_argument {
    qrt_qparams qparams;
    qrt_tensor *scales, *zero_points;
} qparams_argument;

void drop_qparams(qparams_argument *argument);
#define AUTO_QPARAMS __attribute__((cleanup(drop_qparams))) qparams_argument

/* Per tensor if `axis` is NULL, or else per channel along that axis of `tensor`. */
bool to_qparams(PyObject *scale, PyObject *zero_point, PyObject *axis, const qrt_tensor *tensor,
                qparams_argument *out);

/* A result's scale and zero point: both, or neither, which leaves them as they are. */
bool to_out_qparams(PyObject *scale, PyObject *zero_point, float *out_scale,
                    int32_t *out_zero_point);

#endif
