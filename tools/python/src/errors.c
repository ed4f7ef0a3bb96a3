/* Statuses as exceptions. */
#include "binding.h"

static PyObject *error_type;

static PyObject *exception_for(qrt_status status)
{
    switch (status) {
    case QRT_ERR_ARGUMENT:
    case QRT_ERR_RANGE:
        return PyExc_ValueError;
    case QRT_ERR_TYPE:
        return PyExc_TypeError;
    case QRT_ERR_INDEX:
        return PyExc_IndexError;
    default:
        return error_type;
    }
}

void raise_status(qrt_status status)
{
    PyErr_Format(exception_for(status), "%s", qrt_last_error());
}

void raise_wrong_type(const char *name, const char *expected, PyObject *value)
{
    AUTO_OBJECT type_name = PyType_GetName(Py_TYPE(value));
    if (type_name)
        PyErr_Format(PyExc_TypeError, "%s must be %s, not %U", name, expected, type_name);
}

bool add_errors(PyObject *module)
{
    error_type = PyErr_NewExceptionWithDoc(
        "qrt.Error", "A device, a file or memory failed, or the named device lacks the op.",
        PyExc_RuntimeError, NULL);
    return error_type && PyModule_AddObjectRef(module, "Error", error_type) == 0;
}
