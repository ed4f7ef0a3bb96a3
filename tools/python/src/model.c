/* qrt.Model: the object, and what it says of itself. */
#include "model.h"

#include "graph.h"
#include "quantizer.h"
#include "table.h"

PyTypeObject *model_type;

static const qrt_graph *graph_of(PyObject *model)
{
    return qrt_model_graph(model_of(model));
}

static PyObject *port_names(const qrt_port_info *ports, size_t count)
{
    AUTO_OBJECT names = PyTuple_New((Py_ssize_t)count);
    for (size_t i = 0; names && i < count; i++) {
        PyObject *name = PyUnicode_FromString(ports[i].name);
        if (!name || PyTuple_SetItem(names, (Py_ssize_t)i, name) < 0)
            return NULL;
    }
    return Py_XNewRef(names);
}

static PyObject *get_inputs(PyObject *self, void *Py_UNUSED(closure))
{
    const qrt_graph_info *ports = ((model_object *)self)->ports;
    AUTO_OBJECT inputs = PyDict_New();
    for (size_t i = 0; inputs && i < ports->input_count; i++) {
        const qrt_port_info *port = &ports->inputs[i];
        const qrt_dtype dtype = qrt_graph_node(graph_of(self), port->value)->form->dtype;
        const qrt_limits_text limits = qrt_graph_input_limits(graph_of(self), i);
        AUTO_OBJECT form = Py_BuildValue("sN", qrt_dtype_name(dtype),
                                         PyUnicode_FromFormat("%s%s", port->shape, limits.text));
        if (!form || PyDict_SetItemString(inputs, port->name, form) < 0)
            return NULL;
    }
    return Py_XNewRef(inputs);
}

static PyObject *get_outputs(PyObject *self, void *Py_UNUSED(closure))
{
    const qrt_graph_info *ports = ((model_object *)self)->ports;
    return port_names(ports->outputs, ports->output_count);
}

static PyObject *get_tables(PyObject *self, void *Py_UNUSED(closure))
{
    AUTO_OBJECT tables = PyDict_New();
    const qrt_node_info *node;
    for (qrt_value value = 1; tables && (node = qrt_graph_node(graph_of(self), value)); value++) {
        if (!node->table)
            continue;
        AUTO_OBJECT table = adopt_table(qrt_table_retain(node->table));
        if (!table || PyDict_SetItemString(tables, node->name, table) < 0)
            return NULL;
    }
    return Py_XNewRef(tables);
}

PyObject *adopt_model(qrt_model *model)
{
    AUTO_OBJECT object = PyType_GenericAlloc(model_type, 0);
    if (!object) {
        qrt_model_release(model);
        return NULL;
    }
    model_object *self = (model_object *)object;
    self->handle = model;
    self->ports = qrt_graph_describe(graph_of(object));
    const qrt_node_info *node;
    for (qrt_value value = 1; (node = qrt_graph_node(graph_of(object), value)); value++)
        self->has_keys |= node->table && qrt_table_describe(node->table)->has_keys;
    AUTO_OBJECT inputs = port_names(self->ports->inputs, self->ports->input_count);
    AUTO_OBJECT structure =
        inputs ? CALL_MODULE("qrt._structure", "read", "zOn",
                             qrt_graph_metadata(graph_of(object), "python.structure"), inputs,
                             (Py_ssize_t)self->ports->output_count)
               : NULL;
    if (!structure)
        return NULL;
    self->names = Py_NewRef(PyTuple_GetItem(structure, 0));
    self->templates = Py_NewRef(PyTuple_GetItem(structure, 1));
    self->result = Py_NewRef(PyTuple_GetItem(structure, 2));
    return Py_NewRef(object);
}

/* adopt_model(), with a placement that may be NULL. */
static PyObject *adopt_placed(qrt_model *model, PyObject *placement)
{
    AUTO_OBJECT self = adopt_model(model);
    if (!self || !placement)
        return Py_XNewRef(self);
    ((model_object *)self)->placement = Py_NewRef(placement);
    return prepare_session((model_object *)self) ? Py_NewRef(self) : NULL;
}

bool check_model(PyObject *value, const char *name)
{
    if (!Py_IS_TYPE(value, model_type))
        raise_wrong_type(name, "a qrt.Model", value);
    return Py_IS_TYPE(value, model_type);
}

static const char model_doc[] =
    "Model(graph)\n--\n\n"
    "A finished graph, which any number of threads can call. from_torch() also makes one.\n\n"
    "model(*inputs, device='auto', **named_inputs)\n\n"
    "A model from PyTorch takes the arguments of forward(), nested alike, and nests its Tensors "
    "as\n"
    "forward() did. Any other takes the graph's inputs, and gives a Tensor or a tuple of them.";

static PyObject *model_new(PyTypeObject *Py_UNUSED(type), TUPLE_PARAMETERS)
{
    PyObject *graph;
    const qrt_graph *handle;
    qrt_model *model;
    if (!PARSE_TUPLE(model_doc, &graph) || !to_graph(graph, "graph", &handle) ||
        !succeeded(qrt_model_create(handle, &model)))
        return NULL;
    return adopt_model(model);
}

static void model_dealloc(PyObject *object)
{
    model_object *self = (model_object *)object;
    release_sessions(self);
    PyMem_Free(self->saturation_at_reset);
    qrt_model_release(self->handle);
    Py_XDECREF(self->names);
    Py_XDECREF(self->templates);
    Py_XDECREF(self->result);
    Py_XDECREF(self->placement);
    free_object(object);
}

static const char nodes_doc[] = "nodes($self, /)\n--\n\nEvery Node, in the order they run.";

static PyObject *nodes(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    AUTO_OBJECT list = PyList_New(0);
    for (qrt_value value = 1; list && qrt_graph_node(graph_of(self), value); value++) {
        AUTO_OBJECT node = new_node(graph_of(self), value);
        if (!node || PyList_Append(list, node) < 0)
            return NULL;
    }
    return Py_XNewRef(list);
}

static const char op_counts_doc[] =
    "op_counts($self, /)\n--\n\n"
    "How many nodes run each op. Inputs, constants, tables and views are left out.";

static PyObject *op_counts(PyObject *self, PyObject *Py_UNUSED(nothing))
{
    AUTO_OBJECT counts = PyDict_New();
    const qrt_node_info *node;
    for (qrt_value value = 1; counts && (node = qrt_graph_node(graph_of(self), value)); value++) {
        if (!computes(node))
            continue;
        PyObject *before = PyDict_GetItemString(counts, node->op);
        AUTO_OBJECT count = PyLong_FromLong(before ? PyLong_AsLong(before) + 1 : 1);
        if (!count || PyDict_SetItemString(counts, node->op, count) < 0)
            return NULL;
    }
    return Py_XNewRef(counts);
}

static const char metadata_doc[] = "metadata($self, /, key)\n--\n\n"
                                   "The text that the graph holds under a key, or None.";

static PyObject *metadata(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *key;
    const char *text = NULL;
    if (!PARSE_FASTCALL(metadata_doc, &key) || !to_text(key, "key", &text))
        return NULL;
    return Py_BuildValue("z", qrt_graph_metadata(graph_of(self), text));
}

static const char with_table_doc[] =
    "with_table($self, /, name, table)\n--\n\n"
    "The same model with another table of the same dim under `name`. It shares all else.";

static PyObject *with_table(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *name, *table;
    const char *text = NULL;
    qrt_model *model;
    if (!PARSE_FASTCALL(with_table_doc, &name, &table) || !to_text(name, "name", &text) ||
        !check_table(table, "table") ||
        !SUCCEEDED_WITHOUT_GIL(qrt_model_with_table(model_of(self), text, table_of(table), &model)))
        return NULL;
    return adopt_placed(model, ((model_object *)self)->placement);
}

PyObject *apply_to_model(PyObject *self, PyObject *delta)
{
    const qrt_delta *handle;
    qrt_model *model;
    if (!to_delta(delta, &handle) ||
        !SUCCEEDED_WITHOUT_GIL(qrt_model_apply(model_of(self), handle, &model)))
        return NULL;
    return adopt_placed(model, ((model_object *)self)->placement);
}

static const char apply_doc[] =
    "apply($self, /, delta)\n--\n\n"
    "The same model with the Delta applied to the table that it names. It shares all else.";

static PyObject *apply(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *delta;
    return PARSE_FASTCALL(apply_doc, &delta) ? apply_to_model(self, delta) : NULL;
}

static PyObject *get_unknown_keys(PyObject *self, void *Py_UNUSED(closure))
{
    return PyLong_FromUnsignedLongLong(qrt_model_unknown_keys(model_of(self)));
}

static const char with_placement_doc[] =
    "with_placement($self, /, devices)\n--\n\n"
    "The same model with some nodes on fixed devices, whatever a call's `device` says.\n\n"
    "`devices` is a dict from shell patterns of node names to devices, and later entries win. It\n"
    "replaces an earlier placement, and is not saved with the model.";

static PyObject *with_placement(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *devices;
    if (!PARSE_FASTCALL(with_placement_doc, &devices))
        return NULL;
    if (!PyDict_Check(devices)) {
        raise_wrong_type("devices", "a dict", devices);
        return NULL;
    }
    AUTO_OBJECT items = PyDict_Items(devices);
    AUTO_OBJECT placement = items ? PyList_AsTuple(items) : NULL;
    return placement ? adopt_placed(qrt_model_retain(model_of(self)), placement) : NULL;
}

static PyObject *model_repr(PyObject *object)
{
    const model_object *self = (model_object *)object;
    AUTO_OBJECT counts = op_counts(object, NULL);
    return counts ? PyUnicode_FromFormat("<qrt.Model of %R: %R>", self->names, counts) : NULL;
}

bool add_model(PyObject *module)
{
    static PyMethodDef methods[] = {
        NOARGS_METHOD(nodes),
        NOARGS_METHOD(op_counts),
        NOARGS_METHOD(report),
        NOARGS_METHOD(reference),
        FASTCALL_METHOD(metadata),
        FASTCALL_METHOD(saturation),
        FASTCALL_METHOD(with_table),
        FASTCALL_METHOD(apply),
        FASTCALL_METHOD(with_placement),
        METHOD("save", save_model, FASTCALL),
        METHOD("warm_up", warm_up, METH_VARARGS | METH_KEYWORDS),
        METHOD("profile", profile, METH_VARARGS | METH_KEYWORDS),
        {0},
    };
    static PyGetSetDef properties[] = {
        {"inputs", get_inputs,
         .doc = "The (dtype, shape) of each input, by the name that C binds. Limits on its lengths "
                "follow the shape."},
        {"outputs", get_outputs, .doc = "The names of the outputs."},
        {"tables", get_tables, .doc = "Each Table, by name."},
        {"unknown_keys", get_unknown_keys, .doc = "The sum of its tables' unknown_keys."},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, (void *)model_doc}, {Py_tp_new, model_new},
        {Py_tp_dealloc, model_dealloc}, {Py_tp_call, call_model},
        {Py_tp_repr, model_repr},       {Py_tp_methods, methods},
        {Py_tp_getset, properties},     {0},
    };
    static PyType_Spec spec = {"qrt.Model", sizeof(model_object), 0, Py_TPFLAGS_IMMUTABLETYPE,
                               slots};
    return add_type(module, &spec, NULL, &model_type);
}
