/* qrt.Graph. Its calls keep the GIL, since a graph is for one thread at a time. */
#include "graph.h"

#include "arrays.h"
#include "table.h"

typedef struct graph_object {
    PyObject_HEAD
    qrt_graph *handle;
} graph_object;

static PyTypeObject *graph_type;

static qrt_graph *graph_of(PyObject *graph)
{
    return ((graph_object *)graph)->handle;
}

bool to_graph(PyObject *value, const char *name, const qrt_graph **out)
{
    if (!Py_IS_TYPE(value, graph_type)) {
        raise_wrong_type(name, "a qrt.Graph", value);
        return false;
    }
    *out = graph_of(value);
    return true;
}

static bool to_value(PyObject *self, PyObject *value, const char *name, qrt_value *out)
{
    int64_t number = 0;
    if (!to_int64(value, name, &number))
        return false;
    const size_t count = qrt_graph_describe(graph_of(self))->node_count;
    if (number < 1 || (uint64_t)number > count)
        return FAIL(PyExc_ValueError, "%s is %R; the graph's values are 1 to %zu", name, value,
                    count);
    *out = (qrt_value)number;
    return true;
}

static const char graph_doc[] =
    "Graph()\n--\n\n"
    "Describes a model node by node, for Model(graph). docs/graph-ops.md lists the ops.\n\n"
    "Each node gives one value, which is its number. A call that fails leaves the graph as it was.";

static PyObject *graph_new(PyTypeObject *type, TUPLE_PARAMETERS)
{
    if (Py_SIZE(args) || (kwargs && PyDict_Size(kwargs)))
        return PyErr_Format(PyExc_TypeError, "Graph() takes no arguments");
    AUTO_OBJECT self = PyType_GenericAlloc(type, 0);
    return self && succeeded(qrt_graph_create(&((graph_object *)self)->handle)) ? Py_NewRef(self)
                                                                                : NULL;
}

static void graph_dealloc(PyObject *self)
{
    qrt_graph_release(graph_of(self));
    free_object(self);
}

static const char add_size_doc[] =
    "add_size($self, /, name, example=2)\n--\n\n"
    "Declares a length that may differ between runs. Nodes are checked with `example`.";

static PyObject *add_size(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *name, *example;
    const char *text = NULL;
    int64_t length = 2;
    if (!PARSE_FASTCALL(add_size_doc, &name, &example) || !to_text(name, "name", &text) ||
        !to_int64(example, "example", &length) ||
        !succeeded(qrt_graph_add_size(graph_of(self), text, length)))
        return NULL;
    return Py_NewRef(Py_None);
}

static const char add_input_doc[] =
    "add_input($self, /, name, dtype, shape)\n--\n\n"
    "Adds an input. `shape` lists expressions of the sizes, such as 'batch, 13'.";

static PyObject *add_input(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *name, *dtype, *shape;
    const char *text = NULL, *lengths = NULL;
    qrt_dtype type = QRT_DTYPE_DEFAULT;
    qrt_value value;
    if (!PARSE_FASTCALL(add_input_doc, &name, &dtype, &shape) || !to_text(name, "name", &text) ||
        !to_dtype(dtype, "dtype", &type) || !to_text(shape, "shape", &lengths) ||
        !succeeded(qrt_graph_add_input(graph_of(self), text, type, lengths, &value)))
        return NULL;
    return PyLong_FromUnsignedLong(value);
}

static bool to_constant(PyObject *data, qrt_dtype dtype, qrt_tensor **out)
{
    if (!dtype)
        return to_tensor(data, "data", ROLE_ANY, out) && narrow_floats(out);
    if (!to_dtype_exactly(data, "data", dtype, out))
        return false;
    const qrt_dtype got = qrt_tensor_describe(*out)->dtype;
    return got == dtype || FAIL(PyExc_TypeError, "data is %s, which does not convert to %s",
                                qrt_dtype_name(got), qrt_dtype_name(dtype));
}

static const char add_constant_doc[] =
    "add_constant($self, /, name, data, dtype=None)\n--\n\n"
    "Adds a copy of an array or a QTensor. Floats become float32, unless `dtype` is 'float64'.";

static PyObject *add_constant(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *name, *data, *dtype;
    qrt_dtype wanted = QRT_DTYPE_DEFAULT;
    const char *text = NULL;
    AUTO_TENSOR tensor = NULL;
    qrt_value value;
    if (!PARSE_FASTCALL(add_constant_doc, &name, &data, &dtype) ||
        !to_dtype(dtype, "dtype", &wanted) || !to_text(name, "name", &text) ||
        !to_constant(data, wanted, &tensor) || !fetch_to_host(&tensor) ||
        !succeeded(qrt_graph_add_constant(graph_of(self), text, tensor, &value)))
        return NULL;
    return PyLong_FromUnsignedLong(value);
}

static const char graph_add_table_doc[] = "add_table($self, /, name, table)\n--\n\n"
                                          "Adds a Table without a copy. No two have one name.";

static PyObject *graph_add_table(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *name, *table;
    const char *text = NULL;
    qrt_value value;
    if (!PARSE_FASTCALL(graph_add_table_doc, &name, &table) || !to_text(name, "name", &text) ||
        !check_table(table, "table") ||
        !succeeded(qrt_graph_add_table(graph_of(self), text, table_of(table), &value)))
        return NULL;
    return PyLong_FromUnsignedLong(value);
}

static void drop_values(qrt_value **values)
{
    PyMem_Free(*values);
}

static bool to_inputs(PyObject *self, PyObject *inputs, qrt_value **values, size_t *count)
{
    AUTO_OBJECT items = PySequence_Tuple(inputs);
    if (!items)
        return false;
    *count = (size_t)Py_SIZE(items);
    *values = PyMem_Calloc(*count, sizeof **values);
    if (!*values)
        return PyErr_NoMemory() != NULL;
    for (size_t i = 0; i < *count; i++) {
        PyObject *input = unless_none(PyTuple_GetItem(items, (Py_ssize_t)i));
        if (input && !to_value(self, input, "an input", &(*values)[i]))
            return false;
    }
    return true;
}

static const char graph_add_node_doc[] =
    "add_node($self, /, op, inputs, attributes=None, *, name=None, dtype=None, scale=None, "
    "zero_point=None, note=None)\n--\n\n"
    "Adds an op on earlier values, with None for an input that is left out.\n\n"
    "`attributes` is a dict. `dtype`, `scale` and `zero_point` are those of the result, where the\n"
    "op leaves a choice. `note` says why the node is as it is, for reports.";

static PyObject *graph_add_node(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *op, *inputs, *attributes, *name, *dtype, *scale, *zero_point, *note;
    if (!PARSE_FASTCALL(graph_add_node_doc, &op, &inputs, &attributes, &name, &dtype, &scale,
                        &zero_point, &note))
        return NULL;
    qrt_node_params p = {.size = sizeof p};
    __attribute__((cleanup(drop_values))) qrt_value *values = NULL;
    AUTO_OBJECT json = attributes ? CALL_MODULE("json", "dumps", "(O)", attributes) : NULL;
    if ((attributes && !json) || !to_text(json, "attributes", &p.attributes) ||
        !to_text(op, "op", &p.op) || !to_inputs(self, inputs, &values, &p.input_count) ||
        !to_text(name, "name", &p.name) || !to_dtype(dtype, "dtype", &p.dtype) ||
        !to_float(scale, "scale", &p.scale) || !to_int32(zero_point, "zero_point", &p.zero_point) ||
        !to_text(note, "note", &p.note))
        return NULL;
    p.inputs = values;
    qrt_value value;
    return succeeded(qrt_graph_add_node(graph_of(self), &p, &value))
               ? PyLong_FromUnsignedLong(value)
               : NULL;
}

static const char add_output_doc[] = "add_output($self, /, name, value)\n--\n\n"
                                     "Makes a value the model's next output.";

static PyObject *add_output(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *name, *value;
    const char *text = NULL;
    qrt_value number;
    if (!PARSE_FASTCALL(add_output_doc, &name, &value) || !to_text(name, "name", &text) ||
        !to_value(self, value, "value", &number) ||
        !succeeded(qrt_graph_add_output(graph_of(self), text, number)))
        return NULL;
    return Py_NewRef(Py_None);
}

static const char set_metadata_doc[] = "set_metadata($self, /, key, value)\n--\n\n"
                                       "Sets text that stays with the model and its file.";

static PyObject *set_metadata(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *key, *value;
    const char *key_text = NULL, *value_text = NULL;
    if (!PARSE_FASTCALL(set_metadata_doc, &key, &value) || !to_text(key, "key", &key_text) ||
        !to_text(value, "value", &value_text) ||
        !succeeded(qrt_graph_set_metadata(graph_of(self), key_text, value_text)))
        return NULL;
    return Py_NewRef(Py_None);
}

static const char node_doc[] = "node($self, /, value)\n--\n\nThe Node that gives a value.";

static PyObject *node(PyObject *self, FASTCALL_PARAMETERS)
{
    PyObject *value;
    qrt_value number;
    if (!PARSE_FASTCALL(node_doc, &value) || !to_value(self, value, "value", &number))
        return NULL;
    return new_node(graph_of(self), number);
}

bool add_graph(PyObject *module)
{
    static PyMethodDef methods[] = {
        FASTCALL_METHOD(add_size),
        FASTCALL_METHOD(add_input),
        FASTCALL_METHOD(add_constant),
        METHOD("add_table", graph_add_table, FASTCALL),
        METHOD("add_node", graph_add_node, FASTCALL),
        FASTCALL_METHOD(add_output),
        FASTCALL_METHOD(set_metadata),
        FASTCALL_METHOD(node),
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_doc, (void *)graph_doc},
        {Py_tp_new, graph_new},
        {Py_tp_dealloc, graph_dealloc},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec spec = {"qrt.Graph", sizeof(graph_object), 0, Py_TPFLAGS_IMMUTABLETYPE,
                               slots};
    return add_type(module, &spec, NULL, &graph_type);
}
