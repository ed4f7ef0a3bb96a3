/* qrt.Trace, and the labels of ops in it. */
#include "arguments.h"

typedef struct trace_object {
    PyObject_HEAD
    qrt_trace *trace;
} trace_object;

/* The context has one trace at a time. Owned. */
static PyObject *recording;

static qrt_trace *trace_of(PyObject *self)
{
    return ((trace_object *)self)->trace;
}

static const char trace_doc[] =
    "Trace(max_events=500000)\n--\n\n"
    "A timeline of ops, kernels and transfers. It records every thread during a `with` block.\n\n"
    ">>> with qrt.Trace() as trace:\n"
    "...     qrt.embedding_bag(table, indices, mode='sum')\n"
    ">>> trace.save('trace.json')";

static PyObject *trace_new(PyTypeObject *type, TUPLE_PARAMETERS)
{
    PyObject *most;
    qrt_trace_params params = {.size = sizeof params};
    if (!PARSE_TUPLE(trace_doc, &most) || !to_int64(most, "max_events", &params.max_events))
        return NULL;
    AUTO_OBJECT self = PyType_GenericAlloc(type, 0);
    if (!self || !succeeded(qrt_trace_create(&params, &((trace_object *)self)->trace)))
        return NULL;
    return Py_NewRef(self);
}

static void trace_dealloc(PyObject *self)
{
    qrt_trace_release(trace_of(self));
    free_object(self);
}

static const char enter_doc[] = "__enter__($self, /)\n--\n\nStarts recording.";

static PyObject *enter(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    if (recording)
        return PyErr_Format(PyExc_ValueError, "a Trace is already recording; only one can");
    qrt_context *context = shared_context();
    if (!context || !succeeded(qrt_context_set_trace(context, trace_of(self))))
        return NULL;
    recording = Py_NewRef(self);
    return Py_NewRef(self);
}

static const char leave_doc[] = "__exit__($self, /, *exception)\n--\n\nStops recording.";

static PyObject *leave(PyObject *self, PyObject *Py_UNUSED(exception))
{
    if (recording == self) {
        if (!succeeded(qrt_context_set_trace(shared_context(), NULL)))
            return NULL;
        Py_CLEAR(recording);
    }
    return Py_NewRef(Py_None);
}

static const char save_doc[] = "save($self, /, path)\n--\n\n"
                               "Writes the events so far, for Perfetto or chrome://tracing.";

static PyObject *save(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *path;
    AUTO_OBJECT encoded = NULL;
    if (!PARSE_FASTCALL(save_doc, &path) || !PyUnicode_FSConverter(path, (void *)&encoded))
        return NULL;
    const char *bytes = PyBytes_AsString(encoded);
    return SUCCEEDED_WITHOUT_GIL(qrt_trace_save(trace_of(self), bytes)) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *get_dropped(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromLongLong(qrt_trace_dropped(trace_of(self)));
}

static const char set_label_doc[] = "set_label(label)\n--\n\n"
                                    "Names this thread's following ops in traces. None ends that.";

static PyObject *set_label(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *label;
    const char *text = NULL;
    if (!PARSE_FASTCALL(set_label_doc, &label) || !to_text(unless_none(label), "label", &text))
        return NULL;
    qrt_stream *stream = stream_on("cpu");
    return stream && succeeded(qrt_stream_set_label(stream, text)) ? Py_NewRef(Py_None) : NULL;
}

bool add_trace(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(set_label), {0}};
    static PyMethodDef methods[] = {
        METHOD("__enter__", enter, METH_NOARGS),
        METHOD("__exit__", leave, METH_VARARGS),
        FASTCALL_METHOD(save),
        {0},
    };
    static PyGetSetDef properties[] = {
        {"dropped", get_dropped, .doc = "How many events came after `max_events`."},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, (void *)trace_doc}, {Py_tp_new, trace_new},     {Py_tp_dealloc, trace_dealloc},
        {Py_tp_methods, methods},       {Py_tp_getset, properties}, {0},
    };
    static PyType_Spec spec = {"qrt.Trace", sizeof(trace_object), 0, Py_TPFLAGS_IMMUTABLETYPE,
                               slots};
    static PyTypeObject *trace_type;
    return add_type(module, &spec, NULL, &trace_type) &&
           PyModule_AddFunctions(module, functions) == 0;
}
