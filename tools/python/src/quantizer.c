/* qrt.Quantizer and qrt.quantize_model(). */
#include "quantizer.h"

#include "graph.h"
#include "model.h"

#include <string.h>

/* Fewer input values than this are a sample or two, such as the example for from_torch(). */
#define FEW_VALUES 64

typedef struct quantizer_object {
    PyObject_HEAD
    qrt_quantizer *handle;
    PyObject *model;
    PyObject *bar;     /* A qrt._progress.Bar, during a long call. */
    PyObject *stop[3]; /* The exception that stopped it, as PyErr_Fetch() gives it. */
    int64_t values;    /* In all inputs so far. */
    bool busy;         /* Some thread is in a call. The GIL guards this. */
} quantizer_object;

/* What both entry points take. */
typedef struct settings {
    PyObject *model, *table_bits, *rules, *min_snr_db, *float_outputs, *sample_bytes, *device;
} settings;

#define SETTINGS_TEXT                                                                              \
    "table_bits=8, *, rules=None, min_snr_db=None, float_outputs=True, sample_bytes=None, "        \
    "device='auto')\n--\n\n"
#define SETTINGS_SLOTS(s)                                                                          \
    &(s).table_bits, &(s).rules, &(s).min_snr_db, &(s).float_outputs, &(s).sample_bytes, &(s).device

static PyTypeObject *quantizer_type;

static bool to_params(const settings *s, qrt_quantizer_params *params)
{
    int64_t sample_bytes = 0;
    bool float_outputs = true;
    if (!to_table_bits(s->table_bits, &params->table_bits) ||
        !to_double(s->min_snr_db, "min_snr_db", &params->min_snr_db) ||
        !to_bool(s->float_outputs, &float_outputs) ||
        !to_int64(s->sample_bytes, "sample_bytes", &sample_bytes))
        return false;
    params->float_outputs = float_outputs ? 0 : QRT_CODED_OUTPUTS;
    params->sample_bytes = (size_t)sample_bytes;
    return !s->sample_bytes || sample_bytes > 0 ||
           FAIL(PyExc_ValueError, "sample_bytes is %R; it must be at least 1", s->sample_bytes);
}

static bool draw_progress(const quantizer_object *self, const char *stage, size_t done,
                          size_t total)
{
    AUTO_OBJECT drawn = PyErr_CheckSignals() < 0
                            ? NULL
                            : PyObject_CallMethod(self->bar, "draw", "snn", stage, (Py_ssize_t)done,
                                                  (Py_ssize_t)total);
    return drawn != NULL;
}

/* Called without the GIL. It also lets Ctrl-C end a long conversion. */
static bool on_progress(void *user, const char *stage, size_t done, size_t total)
{
    quantizer_object *self = user;
    const PyGILState_STATE state = PyGILState_Ensure();
    const bool goes_on = draw_progress(self, stage, done, total);
    if (!goes_on)
        PyErr_Fetch(&self->stop[0], &self->stop[1], &self->stop[2]);
    PyGILState_Release(state);
    return goes_on;
}

static bool open_bar(quantizer_object *self)
{
    if (!self->bar)
        self->bar = CALL_MODULE("qrt._progress", "Bar", NULL);
    return self->bar != NULL;
}

static bool create_handle(const settings *s, PyObject *rule_tuple, const qrt_quantize_rule **rules,
                          quantizer_object *self)
{
    qrt_quantizer_params params = {.size = sizeof params,
                                   .rules = rules,
                                   .rule_count = (size_t)PyTuple_Size(rule_tuple),
                                   .progress = on_progress,
                                   .user = self};
    for (size_t i = 0; i < params.rule_count; i++)
        if (!to_rule(PyTuple_GetItem(rule_tuple, (Py_ssize_t)i), &rules[i]))
            return false;
    const char *device = "auto";
    if (!to_params(s, &params) || !to_text(s->device, "device", &device))
        return false;
    qrt_stream *stream = new_stream();
    const bool created = stream && direct_stream(stream, device) &&
                         SUCCEEDED_WITHOUT_GIL(qrt_quantizer_create(model_of(s->model), stream,
                                                                    &params, &self->handle));
    qrt_stream_release(stream);
    return created;
}

static PyObject *prepare(const settings *s)
{
    if (!check_model(s->model, "model"))
        return NULL;
    AUTO_OBJECT rule_tuple = s->rules ? PySequence_Tuple(s->rules) : PyTuple_New(0);
    AUTO_OBJECT object = rule_tuple ? PyType_GenericAlloc(quantizer_type, 0) : NULL;
    if (!object)
        return NULL;
    quantizer_object *self = (quantizer_object *)object;
    self->model = Py_NewRef(s->model);
    const qrt_quantize_rule **rules =
        PyMem_Calloc((size_t)PyTuple_Size(rule_tuple), sizeof(void *));
    if (!rules)
        return PyErr_NoMemory();
    const bool created = create_handle(s, rule_tuple, rules, self);
    PyMem_Free(rules);
    return created ? Py_NewRef(object) : NULL;
}

static const char quantizer_doc[] =
    "Quantizer(model, " SETTINGS_TEXT
    "quantize_model() in steps: this prepares, and calibrate() and convert() do the rest.";

static PyObject *quantizer_new(PyTypeObject *Py_UNUSED(type), TUPLE_PARAMETERS)
{
    settings s;
    return PARSE_TUPLE(quantizer_doc, &s.model, SETTINGS_SLOTS(s)) ? prepare(&s) : NULL;
}

static void quantizer_dealloc(PyObject *object)
{
    quantizer_object *self = (quantizer_object *)object;
    qrt_quantizer_release(self->handle);
    Py_XDECREF(self->model);
    Py_XDECREF(self->bar);
    free_object(object);
}

static bool claim(quantizer_object *self)
{
    if (self->busy)
        return FAIL(PyExc_RuntimeError, "another thread is using this qrt.Quantizer");
    self->busy = true;
    return true;
}

static bool run_batch(quantizer_object *self, const tensor_list *inputs)
{
    if (!claim(self))
        return false;
    const bool ran =
        SUCCEEDED_WITHOUT_GIL(qrt_quantizer_calibrate(self->handle, inputs->items, inputs->count));
    self->busy = false;
    for (size_t i = 0; ran && i < inputs->count; i++)
        self->values += qrt_tensor_describe(inputs->items[i])->count;
    return ran;
}

static const char calibrate_doc[] =
    "calibrate($self, /, *inputs, **named_inputs)\n--\n\n"
    "Watches the float model run one batch. A batch that raises changes nothing.";

static PyObject *calibrate(PyObject *object, TUPLE_PARAMETERS)
{
    quantizer_object *self = (quantizer_object *)object;
    AUTO_TENSOR_LIST(inputs);
    if (!flatten_arguments(self->model, args, kwargs, NULL, &inputs) || !run_batch(self, &inputs))
        return NULL;
    return Py_NewRef(Py_None);
}

static bool warn_if_few(const quantizer_object *self)
{
    const qrt_graph *floats = qrt_model_graph(model_of(self->model));
    for (qrt_value v = 1; self->values < FEW_VALUES && qrt_graph_node(floats, v); v++)
        if (qrt_quantizer_observes(self->handle, v))
            return PyErr_WarnFormat(PyExc_UserWarning, 1,
                                    "calibration saw only %d input values, so later ones may be "
                                    "clipped or refused. Give it some hundreds of samples",
                                    (int)self->values) == 0;
    return true;
}

static const char convert_doc[] = "convert($self, /)\n--\n\n"
                                  "Gives the quantized Model. Calibration may go on afterwards.";

static PyObject *convert(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    quantizer_object *self = (quantizer_object *)object;
    qrt_model *model = NULL;
    if (!claim(self))
        return NULL;
    const bool converted =
        open_bar(self) && SUCCEEDED_WITHOUT_GIL(qrt_quantizer_convert(self->handle, &model));
    if (self->stop[0])
        PyErr_Restore(self->stop[0], self->stop[1], self->stop[2]);
    self->stop[0] = NULL;
    Py_CLEAR(self->bar);
    self->busy = false;
    AUTO_OBJECT small = converted ? adopt_model(model) : NULL;
    return small && warn_if_few(self) ? Py_NewRef(small) : NULL;
}

static bool append_node(PyObject *list, const qrt_graph *graph, qrt_value value)
{
    AUTO_OBJECT node = new_node(graph, value);
    return node && PyList_Append(list, node) == 0;
}

static const char observed_doc[] = "observed($self, /)\n--\n\n"
                                   "Each Node of the float model whose value has an observer.";

static PyObject *observed(PyObject *object, PyObject *Py_UNUSED(nothing))
{
    const quantizer_object *self = (quantizer_object *)object;
    const qrt_graph *graph = qrt_model_graph(model_of(self->model));
    AUTO_OBJECT list = PyList_New(0);
    for (qrt_value value = 1; list && qrt_graph_node(graph, value); value++)
        if (qrt_quantizer_observes(self->handle, value) && !append_node(list, graph, value))
            return NULL;
    return Py_XNewRef(list);
}

static bool calibrate_all(quantizer_object *self, PyObject *batches)
{
    /* An iterable of unknown length gets a count, and no bar. */
    const Py_ssize_t total = PyObject_Size(batches);
    PyErr_Clear();
    AUTO_OBJECT iterator = open_bar(self) ? PyObject_GetIter(batches) : NULL;
    for (size_t done = 1; iterator; done++) {
        AUTO_OBJECT batch = PyIter_Next(iterator);
        if (!batch)
            return !PyErr_Occurred();
        AUTO_TENSOR_LIST(inputs);
        if (!flatten_batch(self->model, batch, &inputs) || !run_batch(self, &inputs) ||
            !draw_progress(self, "calibrating", done, total < 0 ? 0 : (size_t)total))
            return false;
    }
    return false;
}

static const char quantize_model_doc[] =
    "quantize_model(model, batches, " SETTINGS_TEXT
    "Calibrates a float Model on `batches`, and gives the quantized one.\n\n"
    "batches: an iterable, read once, of tuples of the model's arguments.\n"
    "table_bits: 8, 4, 2 or 'keep', for the float tables that no rule names.\n"
    "rules: a sequence of qrt.Rule, where later ones win.\n"
    "min_snr_db: the most sensitive nodes get more precision until the outputs have this ratio.\n"
    "    The default is 20, for the error of the quantizer's own choices alone.\n"
    "float_outputs: if false, a static layer whose result is an output writes codes to "
    "dequantize.\n"
    "sample_bytes: how much input is kept to measure errors with. The default is 16 MiB.";

static PyObject *quantize_model(PyObject *Py_UNUSED(module), FASTCALL_PARAMETERS)
{
    settings s;
    PyObject *batches;
    if (!PARSE_FASTCALL(quantize_model_doc, &s.model, &batches, SETTINGS_SLOTS(s)))
        return NULL;
    AUTO_OBJECT quantizer = prepare(&s);
    if (!quantizer || !calibrate_all((quantizer_object *)quantizer, batches))
        return NULL;
    return convert(quantizer, NULL);
}

static PyObject *summarize_outputs(const qrt_model *model)
{
    char line[1024];
    AUTO_OBJECT lines = PyList_New(0);
    for (size_t i = 0; lines && i < qrt_graph_describe(qrt_model_graph(model))->output_count; i++) {
        if (!succeeded(qrt_model_summary(model, i, line, sizeof line)))
            return NULL;
        AUTO_OBJECT text = PyUnicode_DecodeUTF8(line, (Py_ssize_t)strlen(line), "replace");
        if (!text || PyList_Append(lines, text) < 0)
            return NULL;
    }
    return Py_XNewRef(lines);
}

const char report_doc[] = "report($self, /)\n--\n\n"
                          "Every Node but the constants, with the lowest `snr_db` first.\n\n"
                          "It prints as a line for each output, and then a table.";

PyObject *report(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    const qrt_graph *graph = qrt_model_graph(model_of(self));
    const size_t count = qrt_graph_describe(graph)->node_count;
    AUTO_OBJECT summary = summarize_outputs(model_of(self));
    AUTO_OBJECT list = summary ? CALL_MODULE("qrt._report", "Report", "(O)", summary) : NULL;
    qrt_value *order = list ? PyMem_Calloc(count, sizeof *order) : NULL;
    if (!order)
        return list ? PyErr_NoMemory() : NULL;
    bool listed = succeeded(qrt_model_report(model_of(self), order));
    for (size_t i = 0; listed && i < count; i++)
        listed = qrt_graph_node(graph, order[i])->constant || append_node(list, graph, order[i]);
    PyMem_Free(order);
    return listed ? Py_NewRef(list) : NULL;
}

const char reference_doc[] =
    "reference($self, /)\n--\n\n"
    "The same Model for debugging, with each op on codes as dequantize, float op, quantize.";

PyObject *reference(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    qrt_model *model;
    return SUCCEEDED_WITHOUT_GIL(qrt_model_reference(model_of(self), &model)) ? adopt_model(model)
                                                                              : NULL;
}

bool add_quantizer(PyObject *module)
{
    static PyMethodDef functions[] = {FASTCALL_METHOD(quantize_model), {0}};
    static PyMethodDef methods[] = {
        METHOD("calibrate", calibrate, METH_VARARGS | METH_KEYWORDS),
        NOARGS_METHOD(convert),
        NOARGS_METHOD(observed),
        {0},
    };
    static PyType_Slot slots[] = {{Py_tp_doc, (void *)quantizer_doc},
                                  {Py_tp_new, quantizer_new},
                                  {Py_tp_dealloc, quantizer_dealloc},
                                  {Py_tp_methods, methods},
                                  {0}};
    static PyType_Spec spec = {"qrt.Quantizer", sizeof(quantizer_object), 0,
                               Py_TPFLAGS_IMMUTABLETYPE, slots};
    return add_type(module, &spec, NULL, &quantizer_type) &&
           PyModule_AddFunctions(module, functions) == 0;
}
