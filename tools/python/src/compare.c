/* qrt.compare(). */
#include "model.h"

static PyTypeObject *comparison_type;

/* Appends the batch's tensors to `all`, which has room for them. */
static bool append_batch(PyObject *model, PyObject *batch, size_t index, tensor_list *all)
{
    AUTO_TENSOR_LIST(inputs);
    if (!flatten_batch(model, batch, &inputs))
        return false;
    for (size_t i = 0; i < inputs.count; i++)
        all->items[index * inputs.count + i] = qrt_tensor_retain(inputs.items[i]);
    return true;
}

static PyObject *list_comparisons(const qrt_graph_info *ports, const qrt_comparison *found)
{
    AUTO_OBJECT list = PyList_New(0);
    for (size_t i = 0; list && i < ports->output_count; i++) {
        const qrt_comparison *c = &found[i];
        AUTO_OBJECT item = PyObject_CallFunction(
            (PyObject *)comparison_type, "((sddddd(nn)d))", ports->outputs[i].name, c->snr_db,
            c->cosine, c->worst_cosine, c->top_1, c->top_k, (Py_ssize_t)c->worst_batch,
            (Py_ssize_t)c->worst_sample, c->worst_snr_db);
        if (!item || PyList_Append(list, item) < 0)
            return NULL;
    }
    return Py_XNewRef(list);
}

static PyObject *run_comparison(PyObject *reference, PyObject *model, const tensor_list *inputs,
                                size_t batch_count, size_t k, const char *device)
{
    const qrt_graph_info *ports = ((model_object *)reference)->ports;
    qrt_comparison *found = PyMem_Calloc(ports->output_count + 1, sizeof *found);
    if (!found)
        return PyErr_NoMemory();
    qrt_stream *stream = new_stream();
    const bool compared =
        stream && direct_stream(stream, device) &&
        SUCCEEDED_WITHOUT_GIL(qrt_compare(model_of(reference), model_of(model), stream,
                                          inputs->items, batch_count, k, found));
    qrt_stream_release(stream);
    PyObject *list = compared ? list_comparisons(ports, found) : NULL;
    PyMem_Free(found);
    return list;
}

static const char compare_doc[] =
    "compare(reference, model, batches, *, k=10, device='auto')\n--\n\n"
    "Runs two Models on the same batches, and gives a Comparison for each output.\n\n"
    "batches: an iterable of tuples of the reference's arguments.\n"
    "k: how many of the best scores `top_k` looks at.";

static PyObject *compare(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    PyObject *reference, *model, *batches, *given_k, *given_device;
    int64_t k = 0;
    const char *device = "auto";
    if (!PARSE_FASTCALL(compare_doc, &reference, &model, &batches, &given_k, &given_device) ||
        !check_model(reference, "reference") || !check_model(model, "model") ||
        !to_int64(given_k, "k", &k) || !to_text(given_device, "device", &device))
        return NULL;
    if (given_k && k < 1)
        return PyErr_Format(PyExc_ValueError, "k is %R; it must be at least 1", given_k);
    AUTO_OBJECT tuple = PySequence_Tuple(batches);
    AUTO_TENSOR_LIST(inputs);
    const size_t count = tuple ? (size_t)PyTuple_Size(tuple) : 0;
    if (!tuple ||
        !reserve_tensors(&inputs, count * ((model_object *)reference)->ports->input_count))
        return NULL;
    for (size_t i = 0; i < count; i++)
        if (!append_batch(reference, PyTuple_GetItem(tuple, (Py_ssize_t)i), i, &inputs))
            return NULL;
    return run_comparison(reference, model, &inputs, count, (size_t)k, device);
}

bool add_compare(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(compare), {0}};
    static PyStructSequence_Field fields[] = {
        {"name", "Of the output."},
        {"snr_db", "The signal-to-noise ratio that the quantizer's floor uses."},
        {"cosine", "The mean over rows."},
        {"worst_cosine", "The least over rows."},
        {"top_1", "The share of rows whose greatest value is at the same place."},
        {"top_k", "The share of the reference's k best that stay among the k best."},
        {"worst_sample", "The batch, and the index in it, with the most error for its size."},
        {"worst_snr_db", "The ratio of that sample's worst row."},
        {0},
    };
    static PyStructSequence_Desc comparison = {"qrt.Comparison",
                                               "How close one output is to the reference's.",
                                               fields, COUNTOF(fields) - 1};
    comparison_type = PyStructSequence_NewType(&comparison);
    return comparison_type && PyModule_AddType(module, comparison_type) == 0 &&
           PyModule_AddFunctions(module, functions) == 0;
}
