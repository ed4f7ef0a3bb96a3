/* qrt.Node: what a graph says of one of its nodes. */
#include "graph.h"
#include "table.h"
#include "tensor.h"

#include <math.h>
#include <string.h>

static PyTypeObject *node_type;

bool computes(const qrt_node_info *node)
{
    return !node->is_view && !node->constant && !node->table && strcmp(node->op, "input") != 0;
}

static PyObject *new_inputs(const qrt_node_info *node)
{
    AUTO_OBJECT inputs = PyTuple_New((Py_ssize_t)node->input_count);
    for (size_t i = 0; inputs && i < node->input_count; i++) {
        PyObject *input =
            node->inputs[i] ? PyLong_FromUnsignedLong(node->inputs[i]) : Py_NewRef(Py_None);
        if (!input || PyTuple_SetItem(inputs, (Py_ssize_t)i, input) < 0)
            return NULL;
    }
    return Py_XNewRef(inputs);
}

PyObject *new_node(const qrt_graph *graph, qrt_value value)
{
    const qrt_node_info *node = qrt_graph_node(graph, value);
    const qrt_tensor_info *form = node->form;
    const bool has_qparams = form->qparams.scale != 0;
    AUTO_OBJECT attributes = CALL_MODULE("json", "loads", "(s)", node->attributes);
    if (!attributes)
        return NULL;
    return PyObject_CallFunction(
        (PyObject *)node_type, "((IssNOsNNNNsNNN))", (unsigned)value, node->op, node->name,
        new_inputs(node), attributes, qrt_dtype_name(form->dtype),
        new_shape(form->rank, form->shape),
        has_qparams ? PyFloat_FromDouble(form->qparams.scale) : Py_NewRef(Py_None),
        has_qparams ? PyLong_FromLong(form->qparams.zero_point) : Py_NewRef(Py_None),
        PyBool_FromLong(node->is_view), node->note,
        isnan(node->snr_db) ? Py_NewRef(Py_None) : PyFloat_FromDouble(node->snr_db),
        node->constant ? new_tensor(node->constant) : Py_NewRef(Py_None),
        node->table ? adopt_table(qrt_table_retain(node->table)) : Py_NewRef(Py_None));
}

bool add_node(PyObject *module)
{
    static PyStructSequence_Field fields[] = {
        {"value", "Its number in the graph, from 1."},
        {"op", "The op, or 'input', 'constant' or 'table'."},
        {"name", "For messages and settings. It may repeat."},
        {"inputs", "The values that it reads, with None for one that is left out."},
        {"attributes", "The op's attributes, as a dict."},
        {"dtype", "The name of its value's dtype."},
        {"shape", "Its value's shape at the example sizes."},
        {"scale", "That of codes quantized per tensor, or None."},
        {"zero_point", "That of codes quantized per tensor, or None."},
        {"is_view", "Whether it names other elements, and computes nothing."},
        {"note", "Why the node is as it is. May be empty."},
        {"snr_db", "Its signal-to-noise ratio against the float model, or None."},
        {"constant", "The Tensor of a constant, or None."},
        {"table", "The Table of a table, or None."},
        {0},
    };
    static PyStructSequence_Desc node = {"qrt.Node", "One node of a Graph or a Model.", fields,
                                         COUNTOF(fields) - 1};
    node_type = PyStructSequence_NewType(&node);
    return node_type && PyModule_AddType(module, node_type) == 0;
}
