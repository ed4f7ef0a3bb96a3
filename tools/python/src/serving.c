/* Deadlines, the log of faults, and the devices' health. */
#include "arguments.h"

static PyTypeObject *health_type;
static PyObject *log_callback; /* NULL means the logger "qrt". */
_Thread_local bool is_logging;

static PyObject *call_log(PyObject *text)
{
    AUTO_OBJECT callback = Py_XNewRef(log_callback); /* It may replace itself. */
    if (callback)
        return PyObject_CallFunctionObjArgs(callback, text, NULL);
    AUTO_OBJECT logging = PyImport_ImportModule("logging");
    AUTO_OBJECT logger = logging ? PyObject_CallMethod(logging, "getLogger", "s", "qrt") : NULL;
    return logger ? PyObject_CallMethod(logger, "warning", "sO", "%s", text) : NULL;
}

void log_to_python(void *Py_UNUSED(user), const char *message)
{
    if (!Py_IsInitialized()) /* This is a daemon thread, and the process is exiting. */
        return;
    const PyGILState_STATE gil = PyGILState_Ensure();
    is_logging = true;
    PyObject *text = PyUnicode_FromFormat("%s", message);
    PyObject *result = text ? call_log(text) : NULL;
    if (!result) /* The request has survived, so this must not fail it. */
        PyErr_WriteUnraisable(text);
    Py_XDECREF(result);
    Py_XDECREF(text);
    is_logging = false;
    PyGILState_Release(gil);
}

static const char set_log_callback_doc[] =
    "set_log_callback(callback)\n--\n\n"
    "Calls callback(message) whenever the CPU takes over work from a device that failed,\n"
    "and once for each OpenCL device or driver that cannot be used.\n\n"
    "It runs inside the call that met the fault, and cannot run ops. With None, as at first,\n"
    "the messages are warnings of the logger 'qrt'.";

static PyObject *set_log_callback(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *callback;
    if (!PARSE_FASTCALL(set_log_callback_doc, &callback))
        return NULL;
    if (unless_none(callback) && !PyCallable_Check(callback)) {
        raise_wrong_type("callback", "callable or None", callback);
        return NULL;
    }
    PyObject *old = log_callback;
    log_callback = Py_XNewRef(unless_none(callback));
    Py_XDECREF(old);
    return Py_NewRef(Py_None);
}

static const char set_deadline_doc[] =
    "set_deadline(seconds)\n--\n\n"
    "Sets how long any one wait for an OpenCL device may take: 60 at first, or math.inf.\n\n"
    "A device that takes longer has failed.";

static PyObject *set_deadline(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *given;
    double seconds = 0;
    if (!PARSE_FASTCALL(set_deadline_doc, &given) || !to_double(given, "seconds", &seconds))
        return NULL;
    qrt_context *context = shared_context();
    if (!context || !succeeded(qrt_context_set_deadline(context, seconds)))
        return NULL;
    return Py_NewRef(Py_None);
}

static const char device_health_doc[] =
    "device_health(device)\n--\n\n"
    "The faults of 'opencl:N' so far, and how much of it tables take.";

static PyObject *device_health(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *device;
    const char *name = NULL;
    if (!PARSE_FASTCALL(device_health_doc, &device) || !to_text(device, "device", &name))
        return NULL;
    qrt_context *context = shared_context();
    qrt_health h;
    if (!context || !SUCCEEDED_WITHOUT_GIL(qrt_device_health(context, name, &h)))
        return NULL;
    typedef unsigned long long count;
    return PyObject_CallFunction(
        (PyObject *)health_type, "((OKKKK))", h.failed ? Py_True : Py_False, (count)h.fallbacks,
        (count)h.missed_deadlines, (count)h.table_bytes, (count)h.table_budget);
}

static const char revive_device_doc[] =
    "revive_device(device)\n--\n\n"
    "Lets 'auto' use 'opencl:N' again after a failure. Raises qrt.Error while it is still stuck.";

static PyObject *revive_device(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *device;
    const char *name = NULL;
    if (!PARSE_FASTCALL(revive_device_doc, &device) || !to_text(device, "device", &name))
        return NULL;
    qrt_context *context = shared_context();
    if (!context || !SUCCEEDED_WITHOUT_GIL(qrt_device_revive(context, name)))
        return NULL;
    return Py_NewRef(Py_None);
}

bool add_serving(PyObject *module)
{
    static PyMethodDef functions[] = {
        FASTCALL_METHOD(set_log_callback),
        FASTCALL_METHOD(set_deadline),
        FASTCALL_METHOD(device_health),
        FASTCALL_METHOD(revive_device),
        {0},
    };
    static PyStructSequence_Field fields[] = {
        {"failed", "Whether 'auto' passes the device over."},
        {"fallbacks", "How often the CPU has taken over its work."},
        {"missed_deadlines", "How many waits for it ended at the deadline."},
        {"table_bytes", "What copies of tables take of its memory."},
        {"table_budget", "The most that they may take."},
        {0},
    };
    static PyStructSequence_Desc health = {"qrt.Health", "The state of an OpenCL device.", fields,
                                           COUNTOF(fields) - 1};
    health_type = PyStructSequence_NewType(&health);
    return health_type && PyModule_AddType(module, health_type) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
