/* The process's context, each thread's stream, and the functions that ask about them. */
#include "arguments.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_key_t stream_key;
static PyTypeObject *placement_type;
static bool allows_inexact;

/* Made on first use, so QRT_DEVICE and QRT_PROFILE can be set after the import. */
qrt_context *shared_context(void)
{
    static qrt_context *context;
    if (!context && succeeded(qrt_context_create(NULL, &context)))
        qrt_context_set_log(context, log_to_python, NULL);
    return context;
}

static void release_stream(void *stream)
{
    qrt_stream_release(stream);
}

qrt_stream *new_stream(void)
{
    qrt_context *context = shared_context();
    qrt_stream *stream;
    return context && succeeded(qrt_stream_create(context, "cpu", &stream)) ? stream : NULL;
}

static qrt_stream *thread_stream(void)
{
    if (is_logging) {
        PyErr_SetString(PyExc_RuntimeError, "qrt's log callback cannot run ops");
        return NULL;
    }
    qrt_stream *stream = pthread_getspecific(stream_key);
    if (stream)
        return stream;
    stream = new_stream();
    if (!stream)
        return NULL;
    if (pthread_setspecific(stream_key, stream) != 0) {
        qrt_stream_release(stream);
        PyErr_NoMemory();
        return NULL;
    }
    return stream;
}

bool direct_stream(qrt_stream *stream, const char *device)
{
    return succeeded(qrt_stream_allow_inexact(stream, allows_inexact)) &&
           succeeded(qrt_stream_set_device(stream, device));
}

qrt_stream *stream_on(const char *device)
{
    qrt_stream *stream = thread_stream();
    return stream && direct_stream(stream, device) ? stream : NULL;
}

static const char devices_doc[] =
    "devices()\n--\n\n"
    "The names that `device=` takes besides 'auto': 'reference', 'cpu' and each 'opencl:N'.\n\n"
    "Starts the OpenCL drivers.";

static PyObject *devices(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    qrt_context *context = shared_context();
    if (!context)
        return NULL;
    PyThreadState *thread = PyEval_SaveThread();
    size_t count = qrt_device_count(context);
    PyEval_RestoreThread(thread);

    AUTO_OBJECT names = PyList_New(0);
    for (size_t i = 0; names && i < count; i++) {
        AUTO_OBJECT name = PyUnicode_FromString(qrt_device_describe(context, i)->name);
        if (!name || PyList_Append(names, name) < 0)
            return NULL;
    }
    return Py_XNewRef(names);
}

static const char set_num_threads_doc[] =
    "set_num_threads(n)\n--\n\n"
    "Sets how many threads 'cpu' may use. 0 means what affinity and the cgroup quota allow.";

static PyObject *set_num_threads(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *n;
    int32_t threads = 0;
    if (!PARSE_FASTCALL(set_num_threads_doc, &n) || !to_int32(n, "n", &threads))
        return NULL;
    qrt_context *context = shared_context();
    if (!context || !SUCCEEDED_WITHOUT_GIL(qrt_context_set_threads(context, threads)))
        return NULL;
    return Py_NewRef(Py_None);
}

static const char get_num_threads_doc[] = "get_num_threads()\n--\n\n"
                                          "How many threads 'cpu' may use.";

static PyObject *get_num_threads(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    qrt_context *context = shared_context();
    return context ? PyLong_FromLong(qrt_context_threads(context)) : NULL;
}

static const char set_allow_inexact_doc[] =
    "set_allow_inexact(allow)\n--\n\n"
    "Lets 'auto' run float Linear and Conv2d on OpenCL, where their last bits may differ.\n\n"
    "It is off at first, and holds for every thread. A named device runs them either way.";

static PyObject *set_allow_inexact(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *allow;
    if (!PARSE_FASTCALL(set_allow_inexact_doc, &allow) || !to_bool(allow, &allows_inexact))
        return NULL;
    return Py_NewRef(Py_None);
}

static const char get_allow_inexact_doc[] = "get_allow_inexact()\n--\n\n"
                                            "Whether 'auto' may choose inexact kernels.";

static PyObject *get_allow_inexact(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    return PyBool_FromLong(allows_inexact);
}

static const char last_placement_doc[] = "last_placement()\n--\n\n"
                                         "Where this thread's latest op ran, and why.";

static PyObject *last_placement(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing))
{
    qrt_stream *stream = thread_stream();
    qrt_placement placement;
    if (!stream || !succeeded(qrt_stream_placement(stream, &placement)))
        return NULL;
    return PyObject_CallFunction((PyObject *)placement_type, "((ss))", placement.device,
                                 placement.reason);
}

bool add_devices(PyObject *module)
{
    static PyMethodDef functions[] = {
        NOARGS_METHOD(devices),
        FASTCALL_METHOD(set_num_threads),
        NOARGS_METHOD(get_num_threads),
        FASTCALL_METHOD(set_allow_inexact),
        NOARGS_METHOD(get_allow_inexact),
        NOARGS_METHOD(last_placement),
        {0},
    };
    static PyStructSequence_Field fields[] = {
        {"device", "The device that ran the op."}, {"reason", "Why, in words."}, {0}};
    static PyStructSequence_Desc placement = {"qrt.Placement", "Where an op ran, and why.", fields,
                                              COUNTOF(fields) - 1};

    if (pthread_key_create(&stream_key, release_stream) != 0)
        return FAIL(PyExc_MemoryError, "no thread-local key is left for qrt's streams");
    /* Daemon threads outlive the interpreter, and may be inside a driver. Python's table of exit
     * functions is small; if it is full, the C library's is the next best. */
    if (Py_AtExit(qrt_stop_devices) != 0)
        (void)atexit(qrt_stop_devices);
    placement_type = PyStructSequence_NewType(&placement);
    return placement_type && PyModule_AddType(module, placement_type) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
