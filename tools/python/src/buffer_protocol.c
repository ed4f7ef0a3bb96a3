#include "buffer_protocol.h"

#include "arrays.h"
#include "tensor.h"

#include <string.h>

static qrt_dtype dtype_of_buffer(const Py_buffer *view)
{
    const char *format = view->format ? view->format : "B";
    if (*format == '@' || *format == '=' || *format == '^' ||
        *format == (PY_LITTLE_ENDIAN ? '<' : '>'))
        format++;
    if (!format[0] || format[1])
        return QRT_DTYPE_DEFAULT;
    switch (format[0]) {
    case 'e':
        return QRT_FLOAT16;
    case 'f':
        return QRT_FLOAT32;
    case 'd':
        return QRT_FLOAT64;
    case 'B':
        return QRT_UINT8;
    case 'b':
        return QRT_INT8;
    case 'i':
    case 'l':
    case 'q':
        return view->itemsize == 4 ? QRT_INT32 : QRT_INT64;
    default:
        return QRT_DTYPE_DEFAULT;
    }
}

static void release_buffer(void *view)
{
    /* A DLPack consumer may drop the last reference on any thread, or after Python has ended. */
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    PyBuffer_Release(view);
    PyMem_Free(view);
    PyGILState_Release(state);
}

static bool wrap_buffer(Py_buffer *view, const char *name, qrt_tensor **out)
{
    qrt_dtype dtype = dtype_of_buffer(view);
    if (dtype == QRT_DTYPE_DEFAULT)
        return true;
    if (view->ndim > QRT_MAX_RANK)
        return FAIL(PyExc_ValueError, "%s has rank %d; the most is %d", name, view->ndim,
                    QRT_MAX_RANK);
    int64_t shape[QRT_MAX_RANK], strides[QRT_MAX_RANK];
    for (int i = 0; i < view->ndim; i++) {
        shape[i] = view->shape[i];
        if (!view->strides)
            continue;
        strides[i] = view->strides[i] / view->itemsize;
        if (view->strides[i] % view->itemsize && shape[i] > 1)
            return true;
    }
    return succeeded(qrt_tensor_wrap(
        QRT_PARAMS(qrt_tensor_params, .dtype = dtype, .rank = view->ndim, .shape = shape,
                   .strides = view->strides ? strides : NULL, .read_only = view->readonly,
                   .release = release_buffer, .user = view),
        view->buf, out));
}

bool view_buffer(PyObject *value, const char *name, qrt_tensor **out)
{
    Py_buffer *view = PyMem_Malloc(sizeof *view);
    if (!view)
        return PyErr_NoMemory() != NULL;
    if (PyObject_GetBuffer(value, view, PyBUF_RECORDS_RO) < 0) {
        PyErr_Clear();
        PyMem_Free(view);
        return true;
    }
    bool ok = wrap_buffer(view, name, out);
    if (!*out)
        release_buffer(view);
    return ok;
}

typedef struct buffer_loan {
    qrt_tensor *tensor;
    Py_ssize_t shape[QRT_MAX_RANK];
    Py_ssize_t strides[QRT_MAX_RANK];
} buffer_loan;

static char *format_of(qrt_dtype dtype)
{
    static char *const formats[] = {
        [QRT_FLOAT32] = "f",
        [QRT_FLOAT16] = "e",
        [QRT_FLOAT64] = "d",
        [QRT_UINT8] = "B",
        [QRT_INT8] = "b",
        [QRT_INT32] = "i",
        [QRT_INT64] = sizeof(long) == 8 ? "l" : "q",
    };
    return (size_t)dtype < COUNTOF(formats) ? formats[dtype] : NULL;
}

static bool has(int flags, int wanted)
{
    return (flags & wanted) == wanted;
}

/* Drops from a full description what the consumer did not ask for, if it can do without. */
static bool fit_request(Py_buffer *view, int flags)
{
    char order = 0;
    if (!has(flags, PyBUF_STRIDES) || has(flags, PyBUF_C_CONTIGUOUS))
        order = 'C';
    else if (has(flags, PyBUF_F_CONTIGUOUS))
        order = 'F';
    else if (has(flags, PyBUF_ANY_CONTIGUOUS))
        order = 'A';
    if (order && !PyBuffer_IsContiguous(view, order))
        return FAIL(PyExc_BufferError, "the tensor is not contiguous in the order asked for");
    if (!has(flags, PyBUF_FORMAT))
        view->format = NULL;
    if (!has(flags, PyBUF_STRIDES))
        view->strides = NULL;
    if (!has(flags, PyBUF_ND)) {
        view->ndim = 1;
        view->shape = NULL;
    }
    return true;
}

static bool fill_view(PyObject *self, Py_buffer *view, int flags)
{
    AUTO_TENSOR tensor = qrt_tensor_retain(handle_of(self));
    const qrt_tensor_info *info = qrt_tensor_describe(tensor);
    if (!format_of(info->dtype))
        return FAIL(PyExc_BufferError, "the buffer protocol has no %s; use DLPack",
                    qrt_dtype_name(info->dtype));
    if (has(flags, PyBUF_WRITABLE) && (info->read_only || strcmp(info->device, "cpu") != 0))
        return FAIL(PyExc_BufferError, "the tensor is read-only, or not on the host");
    if (!fetch_to_host(&tensor))
        return false;
    buffer_loan *loan = PyMem_Malloc(sizeof *loan);
    if (!loan)
        return PyErr_NoMemory() != NULL;

    info = qrt_tensor_describe(tensor);
    Py_ssize_t size = qrt_dtype_bits(info->dtype) / 8;
    for (int i = 0; i < info->rank; i++) {
        loan->shape[i] = info->shape[i];
        loan->strides[i] = info->strides[i] * size;
    }
    *view = (Py_buffer){.buf = info->data,
                        .len = info->count * size,
                        .itemsize = size,
                        .readonly = info->read_only,
                        .ndim = info->rank,
                        .format = format_of(info->dtype),
                        .shape = loan->shape,
                        .strides = loan->strides,
                        .internal = loan};
    if (!fit_request(view, flags)) {
        PyMem_Free(loan);
        return false;
    }
    loan->tensor = qrt_tensor_retain(tensor);
    return true;
}

int lend_buffer(PyObject *self, Py_buffer *view, int flags)
{
    view->obj = fill_view(self, view, flags) ? Py_NewRef(self) : NULL;
    return view->obj ? 0 : -1;
}

void end_buffer_loan(PyObject *Py_UNUSED(self), Py_buffer *view)
{
    buffer_loan *loan = view->internal;
    qrt_tensor_release(loan->tensor);
    PyMem_Free(loan);
}
