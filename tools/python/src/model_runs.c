/* Running a qrt.Model. Each caller borrows a session, and the last one returned is lent first. */
#include "graph.h"
#include "model.h"
#include "tensor.h"

/* A session that sits out this many calls gives back its memory. */
#define IDLE_CALLS 256

static PyTypeObject *node_run_type;
static size_t memory_limit;

static void free_session(pooled_session *pooled)
{
    qrt_session_release(pooled->session);
    PyMem_Free(pooled);
}

void release_sessions(model_object *model)
{
    while (model->sessions) {
        pooled_session *pooled = model->sessions;
        model->sessions = pooled->next;
        free_session(pooled);
    }
}

/* A session frees memory when its own runs get smaller, but a burst leaves some that never run. */
static void trim_idle_sessions(const model_object *model)
{
    for (const pooled_session *pooled = model->idle; pooled; pooled = pooled->next_idle)
        if (model->calls - pooled->latest_call == IDLE_CALLS)
            qrt_session_trim(pooled->session);
}

static void give_back(pooled_session **borrowed)
{
    pooled_session *pooled = *borrowed;
    if (!pooled)
        return;
    model_object *model = pooled->owner;
    pooled->latest_call = ++model->calls;
    trim_idle_sessions(model);
    pooled->next_idle = model->idle;
    model->idle = pooled;
}
#define AUTO_SESSION __attribute__((cleanup(give_back))) pooled_session *

static bool open_session(const model_object *model, qrt_session **out)
{
    qrt_stream *stream = new_stream();
    const bool opened =
        stream && SUCCEEDED_WITHOUT_GIL(qrt_session_create(model->handle, stream, out));
    qrt_stream_release(stream);
    for (Py_ssize_t i = 0; opened && model->placement && i < Py_SIZE(model->placement); i++) {
        PyObject *rule = PyTuple_GetItem(model->placement, i);
        const char *pattern = NULL, *device = NULL;
        if (!to_text(PyTuple_GetItem(rule, 0), "a pattern", &pattern) ||
            !to_text(PyTuple_GetItem(rule, 1), "a device", &device) ||
            !SUCCEEDED_WITHOUT_GIL(qrt_session_place(*out, pattern, device)))
            return false;
    }
    return opened;
}

static pooled_session *borrow_session(model_object *model)
{
    pooled_session *pooled = model->idle;
    if (pooled) {
        model->idle = pooled->next_idle;
        return pooled;
    }
    pooled = PyMem_Calloc(1, sizeof *pooled);
    if (!pooled) {
        PyErr_NoMemory();
        return NULL;
    }
    pooled->owner = model;
    if (!open_session(model, &pooled->session)) {
        free_session(pooled);
        return NULL;
    }
    pooled->next = model->sessions;
    model->sessions = pooled;
    return pooled;
}

bool prepare_session(model_object *model)
{
    AUTO_SESSION pooled = borrow_session(model);
    return pooled != NULL;
}

static PyObject *option(PyObject *kwargs, const char *name)
{
    PyObject *value = kwargs ? PyDict_GetItemString(kwargs, name) : NULL;
    return value ? unless_none(value) : NULL;
}

/* Borrows a session that is set to the keyword `device`. */
static bool session_for(PyObject *self, PyObject *kwargs, pooled_session **out)
{
    const char *device = "auto";
    if (!to_text(option(kwargs, "device"), "device", &device))
        return false;
    pooled_session *pooled = *out = borrow_session((model_object *)self);
    if (!pooled || (pooled->memory_limit != memory_limit &&
                    !succeeded(qrt_session_set_memory_limit(pooled->session, memory_limit))))
        return false;
    pooled->memory_limit = memory_limit;
    return direct_stream(qrt_session_stream(pooled->session), device);
}

static bool run(const pooled_session *pooled, const tensor_list *inputs, tensor_list *outputs)
{
    return reserve_tensors(outputs, pooled->owner->ports->output_count) &&
           SUCCEEDED_WITHOUT_GIL(qrt_session_call(pooled->session, inputs->items, inputs->count,
                                                  outputs->items, outputs->count));
}

static const char *const device_option[] = {"device", NULL};

PyObject *call_model(PyObject *self, TUPLE_PARAMETERS)
{
    AUTO_TENSOR_LIST(inputs);
    AUTO_TENSOR_LIST(outputs);
    AUTO_SESSION pooled = NULL;
    if (!flatten_arguments(self, args, kwargs, device_option, &inputs) ||
        !session_for(self, kwargs, &pooled) || !run(pooled, &inputs, &outputs))
        return NULL;
    return nest_outputs(self, &outputs);
}

const char warm_up_doc[] =
    "warm_up($self, /, *inputs, device='auto', **named_inputs)\n--\n\n"
    "Compiles, packs, uploads and allocates ahead of the first call.\n\n"
    "Give it the largest inputs to come. Without any, it uses zeros at the example sizes.";

/* An empty list unbinds the inputs. */
static bool bind_inputs(const pooled_session *pooled, const tensor_list *inputs)
{
    const qrt_graph_info *ports = pooled->owner->ports;
    for (size_t i = 0; i < ports->input_count; i++)
        if (!succeeded(qrt_session_bind(pooled->session, ports->inputs[i].name,
                                        i < inputs->count ? inputs->items[i] : NULL)))
            return false;
    return true;
}

PyObject *warm_up(PyObject *self, TUPLE_PARAMETERS)
{
    const bool has_inputs =
        Py_SIZE(args) || (kwargs && PyDict_Size(kwargs) > !!PyDict_GetItemString(kwargs, "device"));
    AUTO_SESSION pooled = NULL;
    AUTO_TENSOR_LIST(inputs);
    if ((has_inputs && !flatten_arguments(self, args, kwargs, device_option, &inputs)) ||
        !session_for(self, kwargs, &pooled))
        return NULL;
    const bool warmed =
        bind_inputs(pooled, &inputs) && SUCCEEDED_WITHOUT_GIL(qrt_session_warm_up(pooled->session));
    /* The session would keep them alive. */
    const bool unbound = bind_inputs(pooled, &(tensor_list){0});
    return warmed && unbound ? Py_NewRef(Py_None) : NULL;
}

static PyObject *describe_runs(const pooled_session *pooled, int32_t runs)
{
    const qrt_graph *graph = qrt_model_graph(pooled->owner->handle);
    AUTO_OBJECT list = PyList_New(0);
    for (qrt_value value = 1; list && value <= pooled->owner->ports->node_count; value++) {
        const qrt_node_info *node = qrt_graph_node(graph, value);
        qrt_node_run ran;
        if (!computes(node))
            continue;
        if (!succeeded(qrt_session_describe_node(pooled->session, value, &ran)))
            return NULL;
        AUTO_OBJECT row =
            PyObject_CallFunction((PyObject *)node_run_type, "((sssNzsd))", node->name, node->op,
                                  qrt_dtype_name(node->form->dtype), new_shape(ran.rank, ran.shape),
                                  ran.placement.device, ran.placement.reason, ran.seconds / runs);
        if (!row || PyList_Append(list, row) < 0)
            return NULL;
    }
    return Py_XNewRef(list);
}

static bool repeat(const pooled_session *pooled, const tensor_list *inputs, int32_t runs)
{
    for (int32_t i = 0; i < runs; i++) {
        AUTO_TENSOR_LIST(outputs);
        if (PyErr_CheckSignals() < 0 || !run(pooled, inputs, &outputs))
            return false;
    }
    return true;
}

const char profile_doc[] =
    "profile($self, /, *inputs, device='auto', runs=10, **named_inputs)\n--\n\n"
    "A NodeRun for each node that computes: where it ran, why, and its mean time.\n\n"
    "One more run comes first and is not timed. Timed runs wait after each node.";

PyObject *profile(PyObject *self, TUPLE_PARAMETERS)
{
    static const char *const options[] = {"device", "runs", NULL};
    AUTO_TENSOR_LIST(inputs);
    AUTO_SESSION pooled = NULL;
    int32_t runs = 10;
    if (!to_int32(option(kwargs, "runs"), "runs", &runs))
        return NULL;
    if (runs < 1)
        return PyErr_Format(PyExc_ValueError, "runs is %d; it must be at least 1", runs);
    if (!flatten_arguments(self, args, kwargs, options, &inputs) ||
        !session_for(self, kwargs, &pooled) || !repeat(pooled, &inputs, 1) ||
        !succeeded(qrt_session_time_nodes(pooled->session, true)))
        return NULL;
    AUTO_OBJECT rows = repeat(pooled, &inputs, runs) ? describe_runs(pooled, runs) : NULL;
    const qrt_status stopped = qrt_session_time_nodes(pooled->session, false);
    return rows && succeeded(stopped) ? Py_NewRef(rows) : NULL;
}

static const char set_memory_limit_doc[] =
    "set_memory_limit(nbytes)\n--\n\n"
    "Sets how much host memory the outputs and intermediate values of one model call may take.\n\n"
    "A call that needs more raises qrt.Error at once. None, as at first, means half of the\n"
    "machine's memory, or of the cgroup's limit if that is less.";

static PyObject *set_memory_limit(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *nbytes;
    int64_t bytes = 0;
    if (!PARSE_FASTCALL(set_memory_limit_doc, &nbytes) ||
        !to_int64(unless_none(nbytes), "nbytes", &bytes))
        return NULL;
    if (unless_none(nbytes) && bytes < 1)
        return PyErr_Format(PyExc_ValueError, "nbytes is %lld; it must be at least 1, or None",
                            (long long)bytes);
    memory_limit = (size_t)bytes;
    return Py_NewRef(Py_None);
}

bool add_model_runs(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(set_memory_limit), {0}};
    static PyStructSequence_Field fields[] = {
        {"name", "The node's name."},
        {"op", "Its op."},
        {"dtype", "The name of its value's dtype."},
        {"shape", "Its value's shape in this run."},
        {"device", "The device that ran it."},
        {"reason", "Why, in words."},
        {"seconds", "The mean time of one run, with the copies of its inputs."},
        {0},
    };
    static PyStructSequence_Desc node_run = {"qrt.NodeRun", "How a model ran one node.", fields,
                                             COUNTOF(fields) - 1};
    node_run_type = PyStructSequence_NewType(&node_run);
    return node_run_type && PyModule_AddType(module, node_run_type) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
