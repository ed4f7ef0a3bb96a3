/* Binds a call's arguments to the parameters that its docstring names. */
#include "arguments.h"

#include <string.h>

static PyObject *intern(const char *text, size_t length)
{
    PyObject *name = PyUnicode_FromStringAndSize(text, (Py_ssize_t)length);
    if (name)
        PyUnicode_InternInPlace(&name);
    return name;
}

static bool read_signature(signature *s)
{
    const char *open = strchr(s->doc, '(');
    int count = 0;
    s->positional = s->count;
    for (const char *at = open; *at != ')' && count < MAX_PARAMETERS; at += strcspn(at, ",)")) {
        at += strspn(at, "(, ");
        if (*at == '*')
            s->positional = count;
        if (strchr("*/$", *at))
            continue;
        size_t length = strcspn(at, "=,)");
        if (at[length] != '=')
            s->required |= 1U << count;
        s->names[count] = intern(at, length);
        if (!s->names[count++])
            return false;
    }
    if (count != s->count)
        return FAIL(PyExc_SystemError, "%d variables do not fit %.100s", s->count, s->doc);
    s->function = intern(s->doc, (size_t)(open - s->doc));
    return s->function != NULL;
}

static bool begin(signature *s, PyObject **const *slots, Py_ssize_t positional)
{
    if (!s->function && !read_signature(s))
        return false;
    if (positional > s->positional)
        return FAIL(PyExc_TypeError, "%U() takes at most %d positional arguments (%zd given)",
                    s->function, s->positional, positional);
    for (int i = 0; i < s->count; i++)
        *slots[i] = NULL;
    return true;
}

static int find_parameter(const signature *s, PyObject *keyword)
{
    for (int i = 0; i < s->count; i++)
        if (s->names[i] == keyword)
            return i;
    for (int i = 0; i < s->count && PyUnicode_Check(keyword); i++)
        if (PyUnicode_Compare(s->names[i], keyword) == 0)
            return i;
    return -1;
}

static bool bind_keyword(const signature *s, PyObject **const *slots, PyObject *keyword,
                         PyObject *value)
{
    int i = find_parameter(s, keyword);
    if (i < 0)
        return FAIL(PyExc_TypeError, "%U() got an unexpected keyword argument %R", s->function,
                    keyword);
    if (*slots[i])
        return FAIL(PyExc_TypeError, "%U() got multiple values for argument %R", s->function,
                    keyword);
    *slots[i] = value;
    return true;
}

static bool finish(const signature *s, PyObject **const *slots)
{
    for (int i = 0; i < s->count; i++) {
        if (!(s->required >> i & 1))
            *slots[i] = unless_none(*slots[i]);
        else if (!*slots[i])
            return FAIL(PyExc_TypeError, "%U() missing required argument %R", s->function,
                        s->names[i]);
    }
    return true;
}

bool parse_fastcall(signature *s, PyObject **const *slots, FASTCALL_PARAMETERS)
{
    if (!begin(s, slots, arg_count))
        return false;
    for (Py_ssize_t i = 0; i < arg_count; i++)
        *slots[i] = args[i];
    for (Py_ssize_t i = 0; keywords && i < Py_SIZE(keywords); i++)
        if (!bind_keyword(s, slots, PyTuple_GetItem(keywords, i), args[arg_count + i]))
            return false;
    return finish(s, slots);
}

bool parse_tuple(signature *s, PyObject **const *slots, TUPLE_PARAMETERS)
{
    if (!begin(s, slots, Py_SIZE(args)))
        return false;
    for (Py_ssize_t i = 0; i < Py_SIZE(args); i++)
        *slots[i] = PyTuple_GetItem(args, i);
    PyObject *keyword, *value;
    for (Py_ssize_t at = 0; kwargs && PyDict_Next(kwargs, &at, &keyword, &value);)
        if (!bind_keyword(s, slots, keyword, value))
            return false;
    return finish(s, slots);
}
