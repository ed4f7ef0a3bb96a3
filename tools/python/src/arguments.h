/* Binding a call's arguments to parameters, and converting those that are not arrays.
 *
 * The signature that opens a docstring, "name(a, b=None, *, c)\n--\n\n", is also the one enforced:
 *
 *     PyObject *a, *b, *c;
 *     if (!PARSE_FASTCALL(name_doc, &a, &b, &c))
 *
 * The references are borrowed. An optional parameter is NULL when it is absent or None. */
#ifndef QRT_PYTHON_ARGUMENTS_H
#define QRT_PYTHON_ARGUMENTS_H

#include "binding.h"

#define MAX_PARAMETERS 16

typedef struct signature {
    const char *doc;
    int count;
    /* The rest is read from `doc` by the first call. */
    PyObject *function;
    PyObject *names[MAX_PARAMETERS]; /* Interned, so keywords usually match by address. */
    int positional;
    unsigned required; /* A bit for each parameter. */
} signature;

#define FASTCALL_PARAMETERS PyObject *const *args, Py_ssize_t arg_count, PyObject *keywords
#define TUPLE_PARAMETERS PyObject *args, PyObject *kwargs

bool parse_fastcall(signature *s, PyObject **const *slots, FASTCALL_PARAMETERS);
bool parse_tuple(signature *s, PyObject **const *slots, TUPLE_PARAMETERS);

#define SIGNATURE_AND_SLOTS(text, ...)                                                             \
    ({                                                                                             \
        static signature signature_ = {.doc = (text),                                              \
                                       .count = COUNTOF(((PyObject **[]){__VA_ARGS__}))};          \
        &signature_;                                                                               \
    }),                                                                                            \
        ((PyObject **const[]){__VA_ARGS__})
#define PARSE_FASTCALL(...)                                                                        \
    parse_fastcall(SIGNATURE_AND_SLOTS(__VA_ARGS__), args, arg_count, keywords)
#define PARSE_TUPLE(...) parse_tuple(SIGNATURE_AND_SLOTS(__VA_ARGS__), args, kwargs)

/* Rows of a PyMethodDef table. The C function `name` has its docstring in `name_doc`. */
#define METHOD(python_name, name, flags)                                                           \
    {                                                                                              \
        python_name, (PyCFunction)(void (*)(void))(name), flags, name##_doc                        \
    }
#define FASTCALL (METH_FASTCALL | METH_KEYWORDS)
#define FASTCALL_METHOD(name) METHOD(#name, name, FASTCALL)
#define NOARGS_METHOD(name) METHOD(#name, name, METH_NOARGS)

/* For a required parameter that may be None. */
static inline PyObject *unless_none(PyObject *value)
{
    return value == Py_None ? NULL : value;
}

/* Each converter leaves `*out` as it is if `value` is NULL. `name` is for messages. */
bool to_bool(PyObject *value, bool *out);
bool to_int32(PyObject *value, const char *name, int32_t *out);
bool to_int64(PyObject *value, const char *name, int64_t *out);
bool to_float(PyObject *value, const char *name, float *out);
bool to_double(PyObject *value, const char *name, double *out);

/* One integer, or a sequence of at most `capacity`. */
bool to_int64_list(PyObject *value, const char *name, size_t capacity, int64_t *items,
                   size_t *count);

/* One size for both sides of an image, or two, of at least `least`. None in a pair is left alone.
 */
bool to_sizes(PyObject *value, const char *name, int32_t least, int32_t out[2]);
bool to_size(PyObject *value, const char *name, int32_t least, int32_t *out);

/* The text lives as long as `value`. */
bool to_text(PyObject *value, const char *name, const char **out);

/* Gives the position of `value` among the choices. Those that are NULL cannot be chosen. */
bool to_choice(PyObject *value, const char *name, const char *const *choices, size_t count,
               int *out);

/* Takes qrt's name for a dtype, or a dtype of NumPy or PyTorch. */
bool to_dtype(PyObject *value, const char *name, qrt_dtype *out);

/* stream_on() for the argument `device`. */
qrt_stream *stream_for(PyObject *device);

#endif
