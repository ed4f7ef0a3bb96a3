/* Tensors that view what the buffer protocol lends. */
#include "exchange.h"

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
    case '?':
        return QRT_BOOL;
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
