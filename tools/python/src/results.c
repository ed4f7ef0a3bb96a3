/* Python objects for what the library returns. */
#include "arrays.h"
#include "tensor.h"

static bool is_quantized(const qrt_tensor *tensor)
{
    const qrt_qparams *qparams = &qrt_tensor_describe(tensor)->qparams;
    return qparams->scale != 0 || qparams->channels != 0;
}

PyObject *new_tensor_of_type(PyTypeObject *type, const qrt_tensor *tensor)
{
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self)
        ((tensor_object *)self)->handle = qrt_tensor_retain(tensor);
    return self;
}

PyObject *new_tensor(const qrt_tensor *tensor)
{
    return new_tensor_of_type(is_quantized(tensor) ? qtensor_type : tensor_type, tensor);
}

PyObject *new_numpy_array(const qrt_tensor *tensor)
{
    AUTO_OBJECT view = new_tensor(tensor);
    return view ? CALL_INTEROP("to_numpy", "(O)", view) : NULL;
}

PyObject *new_numpy_vector(qrt_dtype dtype, const void *data, int64_t count)
{
    AUTO_TENSOR vector = NULL;
    if (!succeeded(qrt_tensor_wrap_vector(dtype, data, count, &vector)) || !copy_to_host(&vector))
        return NULL;
    return new_numpy_array(vector);
}

bool to_output(PyObject *out, qrt_tensor **output)
{
    /* An op sets its output's qparams without the GIL, so it gets a view that nobody else reads. */
    if (out && PyObject_TypeCheck(out, tensor_type))
        return succeeded(qrt_tensor_with_qparams(handle_of(out), NULL, output));
    return to_tensor(out, "out", ROLE_OUTPUT, output);
}

PyObject *result_of(PyObject *out, const qrt_tensor *output)
{
    if (!out)
        return new_tensor(output);
    if (is_quantized(output)) {
        if (!PyObject_TypeCheck(out, qtensor_type))
            return new_tensor(output);
        qrt_tensor *previous = handle_of(out);
        ((tensor_object *)out)->handle = qrt_tensor_retain(output);
        qrt_tensor_release(previous);
    }
    return Py_NewRef(out);
}
