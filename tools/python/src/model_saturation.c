/* Model.saturation(): the counts of all the model's sessions, by node name. */
#include "model.h"

static PyTypeObject *saturation_type;

/* Over the sessions, including those that other threads are running. */
static bool sum_counts(const model_object *model, qrt_value value, qrt_saturation *sum)
{
    *sum = (qrt_saturation){0};
    for (const pooled_session *pooled = model->sessions; pooled; pooled = pooled->next) {
        qrt_saturation counts;
        if (!succeeded(qrt_session_saturation(pooled->session, value, &counts)))
            return false;
        sum->is_counted = counts.is_counted;
        sum->saturated += counts.saturated;
        sum->total += counts.total;
    }
    return true;
}

/* Nodes that share a name share an entry. */
static bool add_counts(PyObject *by_name, const char *name, unsigned long long saturated,
                       unsigned long long total)
{
    PyObject *earlier = PyDict_GetItemString(by_name, name);
    if (earlier) {
        saturated += PyLong_AsUnsignedLongLong(PyTuple_GetItem(earlier, 0));
        total += PyLong_AsUnsignedLongLong(PyTuple_GetItem(earlier, 1));
    }
    AUTO_OBJECT counts =
        PyObject_CallFunction((PyObject *)saturation_type, "((KK))", saturated, total);
    return counts && PyDict_SetItemString(by_name, name, counts) == 0;
}

const char saturation_doc[] =
    "saturation($self, /, *, reset=False)\n--\n\n"
    "A Saturation for each node that makes static codes, by name, over the calls so far.\n\n"
    "A share that grows means that the inputs have drifted from the calibration data. With\n"
    "`reset`, the next answer counts only the calls after this one.";

PyObject *saturation(PyObject *self, FASTCALL_PARAMETERS)
{
    model_object *model = (model_object *)self;
    PyObject *reset;
    bool resets = false;
    if (!PARSE_FASTCALL(saturation_doc, &reset) || !to_bool(reset, &resets) ||
        (!model->sessions && !prepare_session(model)))
        return NULL;
    /* Resetting the sessions themselves would lose the runs that end while they are being read. */
    if (!model->saturation_at_reset)
        model->saturation_at_reset =
            PyMem_Calloc(model->ports->node_count + 1, sizeof(qrt_saturation));
    if (!model->saturation_at_reset)
        return PyErr_NoMemory();
    AUTO_OBJECT by_name = PyDict_New();
    for (qrt_value value = 1; by_name && value <= model->ports->node_count; value++) {
        const qrt_saturation before = model->saturation_at_reset[value];
        qrt_saturation now;
        if (!sum_counts(model, value, &now))
            return NULL;
        if (resets)
            model->saturation_at_reset[value] = now;
        if (now.is_counted &&
            !add_counts(by_name, qrt_graph_node(qrt_model_graph(model->handle), value)->name,
                        now.saturated - before.saturated, now.total - before.total))
            return NULL;
    }
    return Py_XNewRef(by_name);
}

bool add_model_saturation(PyObject *module)
{
    static PyStructSequence_Field fields[] = {
        {"saturated", "The codes at an end of their range, where values are clipped."},
        {"total", "All the codes that the node has made."},
        {0},
    };
    static PyStructSequence_Desc counts = {"qrt.Saturation", "How many values a node has clipped.",
                                           fields, COUNTOF(fields) - 1};
    saturation_type = PyStructSequence_NewType(&counts);
    return saturation_type && PyModule_AddType(module, saturation_type) == 0;
}
