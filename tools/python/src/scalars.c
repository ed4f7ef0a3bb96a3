/* Converts the arguments that are not arrays. */
#include "arguments.h"

#include <stdio.h>
#include <string.h>

/* Replaces a conversion's TypeError with one that names the argument. */
static bool fail_conversion(const char *name, const char *expected, PyObject *value)
{
    if (PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        raise_wrong_type(name, expected, value);
    } else if (PyErr_ExceptionMatches(PyExc_OverflowError)) {
        PyErr_Clear();
        PyErr_Format(PyExc_ValueError, "%s is %R, which is too large for %s", name, value,
                     expected);
    }
    return false;
}

bool to_bool(PyObject *value, bool *out)
{
    int truth = value ? PyObject_IsTrue(value) : *out;
    *out = truth > 0;
    return truth >= 0;
}

bool to_int64(PyObject *value, const char *name, int64_t *out)
{
    if (!value)
        return true;
    *out = PyLong_AsLongLong(value);
    return *out != -1 || !PyErr_Occurred() || fail_conversion(name, "an integer", value);
}

bool to_int32(PyObject *value, const char *name, int32_t *out)
{
    int64_t wide = *out;
    if (!to_int64(value, name, &wide))
        return false;
    if (wide < INT32_MIN || wide > INT32_MAX)
        return FAIL(PyExc_ValueError, "%s is %R, which does not fit in int32", name, value);
    *out = (int32_t)wide;
    return true;
}

bool to_double(PyObject *value, const char *name, double *out)
{
    if (!value)
        return true;
    *out = PyFloat_AsDouble(value);
    return *out != -1.0 || !PyErr_Occurred() || fail_conversion(name, "a float", value);
}

bool to_float(PyObject *value, const char *name, float *out)
{
    double wide = *out;
    bool converted = to_double(value, name, &wide);
    *out = (float)wide;
    return converted;
}

/* To the library 0 means a default, so an explicit one is refused here. */
bool to_size(PyObject *value, const char *name, int32_t least, int32_t *out)
{
    if (!to_int32(value, name, out))
        return false;
    return !value || *out >= least ||
           FAIL(PyExc_ValueError, "%s is %d; it must be %d or more", name, *out, least);
}

bool to_sizes(PyObject *value, const char *name, int32_t least, int32_t out[2])
{
    const bool is_pair = value && (PyTuple_Check(value) || PyList_Check(value));
    if (is_pair && PySequence_Size(value) != 2)
        return FAIL(PyExc_ValueError, "%s is %R; it must be one integer or two", name, value);
    for (int i = 0; value && i < 2; i++) {
        AUTO_OBJECT item = is_pair ? PySequence_GetItem(value, i) : Py_NewRef(value);
        if (!item || !to_size(unless_none(item), name, least, &out[i]))
            return false;
    }
    return true;
}

bool to_int64_list(PyObject *value, const char *name, size_t capacity, int64_t *items,
                   size_t *count)
{
    if (!value)
        return true;
    AUTO_OBJECT tuple = PySequence_Check(value) ? PySequence_Tuple(value) : PyTuple_Pack(1, value);
    if (!tuple)
        return false;
    *count = (size_t)PyTuple_Size(tuple);
    if (*count > capacity)
        return FAIL(PyExc_ValueError, "%s has %zu items; at most %zu are allowed", name, *count,
                    capacity);
    for (size_t i = 0; i < *count; i++)
        if (!to_int64(PyTuple_GetItem(tuple, (Py_ssize_t)i), name, &items[i]))
            return false;
    return true;
}

bool to_text(PyObject *value, const char *name, const char **out)
{
    if (!value)
        return true;
    Py_ssize_t length;
    *out = PyUnicode_AsUTF8AndSize(value, &length);
    if (!*out)
        return fail_conversion(name, "a string", value);
    if (strlen(*out) != (size_t)length)
        return FAIL(PyExc_ValueError, "%s is %R, which holds a null character", name, value);
    return true;
}

bool to_choice(PyObject *value, const char *name, const char *const *choices, size_t count,
               int *out)
{
    if (!value)
        return true;
    const char *text;
    if (!to_text(value, name, &text))
        return false;
    for (size_t i = 0; i < count; i++)
        if (choices[i] && strcmp(choices[i], text) == 0) {
            *out = (int)i;
            return true;
        }

    char list[128] = "";
    for (size_t i = 0; i < count; i++) {
        size_t used = strlen(list);
        const char *separator = i + 1 < count ? ", " : " or ";
        if (choices[i])
            (void)snprintf(list + used, sizeof list - used, "%s'%s'", used ? separator : "",
                           choices[i]);
    }
    return FAIL(PyExc_ValueError, "%s is %R; it must be %s", name, value, list);
}

bool to_dtype(PyObject *value, const char *name, qrt_dtype *out)
{
    if (!value)
        return true;
    AUTO_OBJECT spelled =
        PyUnicode_Check(value) ? Py_NewRef(value) : CALL_INTEROP("dtype_name", "Os", value, name);
    const char *text;
    if (!spelled || !to_text(spelled, name, &text))
        return false;
    if (qrt_dtype_from_name(text, out) != QRT_OK)
        return FAIL(PyExc_TypeError, "%s: %s", name, qrt_last_error());
    return true;
}

qrt_stream *stream_for(PyObject *device)
{
    const char *name = "auto";
    return to_text(device, "device", &name) ? stream_on(name) : NULL;
}
