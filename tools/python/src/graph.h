/* qrt.Graph and qrt.Node. */
#ifndef QRT_PYTHON_GRAPH_H
#define QRT_PYTHON_GRAPH_H

#include "arguments.h"

/* Borrows the handle of a qrt.Graph. Keep the GIL while using it, as others may add to it. */
bool to_graph(PyObject *value, const char *name, const qrt_graph **out);

/* The qrt.Node of a value that is in range. */
PyObject *new_node(const qrt_graph *graph, qrt_value value);

/* False for inputs, constants, tables and views. */
bool computes(const qrt_node_info *node);

#endif
