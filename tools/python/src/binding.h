/* What every part of the binding shares. A function that returns false or NULL has raised. */
#ifndef QRT_PYTHON_BINDING_H
#define QRT_PYTHON_BINDING_H

#include <Python.h>

#include <qrt/qrt.h>

/* Each part is a file that defines `bool add_PART(PyObject *module)`. They are added in order. */
#define BINDING_PARTS(PART)                                                                        \
    PART(errors)                                                                                   \
    PART(devices)                                                                                  \
    PART(serving)                                                                                  \
    PART(trace)                                                                                    \
    PART(tensor)                                                                                   \
    PART(qtensor)                                                                                  \
    PART(quantize)                                                                                 \
    PART(batch_norm)                                                                               \
    PART(compare)                                                                                  \
    PART(layers)                                                                                   \
    PART(elementwise)                                                                              \
    PART(layer_norm)                                                                               \
    PART(resize)                                                                                   \
    PART(ops)                                                                                      \
    PART(rearrange)                                                                                \
    PART(table)                                                                                    \
    PART(delta)                                                                                    \
    PART(embedding)                                                                                \
    PART(search)                                                                                   \
    PART(row_cache)                                                                                \
    PART(table_group)                                                                              \
    PART(table_plan)                                                                               \
    PART(node)                                                                                     \
    PART(graph)                                                                                    \
    PART(model_files)                                                                              \
    PART(model)                                                                                    \
    PART(model_runs)                                                                               \
    PART(model_saturation)                                                                         \
    PART(live_model)                                                                               \
    PART(observer)                                                                                 \
    PART(observer_kinds)                                                                           \
    PART(rule)                                                                                     \
    PART(quantizer)                                                                                \
    PART(equalization)

#define DECLARE_PART(name) bool add_##name(PyObject *module);
BINDING_PARTS(DECLARE_PART)

#define COUNTOF(array) (sizeof(array) / sizeof((array)[0]))

/* Creates the type and adds it to the module. `base` may be NULL. */
bool add_type(PyObject *module, PyType_Spec *spec, PyTypeObject *base, PyTypeObject **type);

/* The last step of every tp_dealloc. */
void free_object(PyObject *self);

/* A function of qrt._interop, which holds all that needs NumPy. Borrowed. */
PyObject *interop(const char *function);

/* Calls one, with arguments as for Py_BuildValue(). */
#define CALL_INTEROP(function, ...)                                                                \
    ({                                                                                             \
        PyObject *callable_ = interop(function);                                                   \
        callable_ ? PyObject_CallFunction(callable_, __VA_ARGS__) : NULL;                          \
    })

/* The same for a function of any module. */
#define CALL_MODULE(module, function, ...)                                                         \
    ({                                                                                             \
        AUTO_OBJECT module_ = PyImport_ImportModule(module);                                       \
        module_ ? PyObject_CallMethod(module_, function, __VA_ARGS__) : NULL;                      \
    })

/* Raises, with a message as for PyErr_Format(), and is false. */
#define FAIL(type, ...) (PyErr_Format(type, __VA_ARGS__), false)

/* Raises TypeError: "NAME must be EXPECTED, not TYPE". */
void raise_wrong_type(const char *name, const char *expected, PyObject *value);

/* Raises the status's exception with the library's message. */
void raise_status(qrt_status status);

static inline bool succeeded(qrt_status status)
{
    if (status != QRT_OK)
        raise_status(status);
    return status == QRT_OK;
}

/* Like succeeded(call), but other threads run meanwhile. */
#define SUCCEEDED_WITHOUT_GIL(call)                                                                \
    ({                                                                                             \
        PyThreadState *thread_ = PyEval_SaveThread();                                              \
        qrt_status status_ = (call);                                                               \
        PyEval_RestoreThread(thread_);                                                             \
        succeeded(status_);                                                                        \
    })

/* The process's context, made on first use. Borrowed. */
qrt_context *shared_context(void);

/* Its log. While that runs Python code, the thread's stream is in the middle of a call. */
void log_to_python(void *user, const char *message);
extern _Thread_local bool is_logging;

/* This thread's stream, set to the device. Borrowed. Converting an argument may use the stream too,
 * so ask for it last. */
qrt_stream *stream_on(const char *device);

/* The two halves of that, for what keeps a stream of its own. Release a new one. */
qrt_stream *new_stream(void);
bool direct_stream(qrt_stream *stream, const char *device);

/* References that are dropped on leaving their scope: AUTO_TENSOR indices = NULL; */
#define AUTO_OBJECT __attribute__((cleanup(drop_object))) PyObject *
#define AUTO_TENSOR __attribute__((cleanup(drop_tensor))) qrt_tensor *
#define AUTO_OP __attribute__((cleanup(drop_op))) qrt_op *

static inline void drop_object(PyObject **object)
{
    Py_XDECREF(*object);
}

static inline void drop_tensor(qrt_tensor **tensor)
{
    if (*tensor)
        qrt_tensor_release(*tensor);
}

static inline void drop_op(qrt_op **op)
{
    qrt_op_release(*op);
}

#endif
