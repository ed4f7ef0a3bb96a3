/* Making and freeing one node. */
#ifndef QRT_GRAPH_NODE_H
#define QRT_GRAPH_NODE_H

#include "graph/graph.h"

/* A node with the spec's texts and inputs, and no form yet. */
qrt_status qrt_node_alloc(const qrt_node_spec *spec, qrt_node **out);

/* Checks the inputs and attributes, makes the op, and finds the example's form. */
qrt_status qrt_node_build(const qrt_graph *graph, const qrt_node_spec *spec, qrt_node *node);

void qrt_node_free(qrt_node *node);

/* What a node that is not a source gives for these operands, of which there are at least
 * QRT_MAX_INPUTS. */
typedef struct qrt_result {
    qrt_form form;
    int64_t sizes[QRT_MAX_RANK]; /* The values of the node's expressions. */
    int64_t offset;              /* A view's offset, in elements. */
    bool views_a_copy;           /* The view is of a row-major copy of its input. */
} qrt_result;

qrt_status qrt_node_infer(const qrt_node *node, const int64_t *graph_sizes,
                          qrt_tensor *const *operands, qrt_result *result);

/* Fails unless `text` is UTF-8 of at most `most_bytes`. */
qrt_status qrt_check_text(const char *what, const char *text, size_t most_bytes);

/* NULL if memory ran out. Use free(). */
char *qrt_copy_text(const char *text);

#define QRT_MAX_NAME_BYTES 4096

#endif
