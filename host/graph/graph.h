/* A graph's nodes, as passes and sessions see them. */
#ifndef QRT_GRAPH_GRAPH_H
#define QRT_GRAPH_GRAPH_H

#include "graph/sizes.h"
#include "ops/op.h"

#include <qrt/graph.h>

typedef struct qrt_kind qrt_kind;

/* Positions among the inputs of "linear" and "conv2d", and of "embedding_bag". */
enum {
    QRT_DENSE_WEIGHT = 1,
    QRT_DENSE_BIAS,
    QRT_DENSE_RESIDUAL,
    QRT_DENSE_INPUT_SCALE,
    QRT_DENSE_INPUT_SHIFT
};
enum { QRT_BAG_TABLES = 3 };
/* Positions among the inputs of "table_product", "search" and "read_hits". */
enum { QRT_SCAN_TABLE = 1 };

/* A node does not move or change once it is in a graph, except for `info.snr_db` and its note. */
typedef struct qrt_node {
    qrt_node_info info;
    const qrt_kind *kind; /* NULL for a source: an input, a constant or a table. */
    json_t *attributes;
    qrt_size_list sizes; /* An input's shape, or the sizes among the attributes. */
    qrt_tensor example;  /* The value at the example sizes. Only a constant's has memory. */
    qrt_op *op;          /* NULL for sources, views and nodes that the host fills. */
    void *plan;          /* What a kind without an op has read from the attributes. */
    /* The inputs that are read at each run, in the op's order: not weights or tables. */
    qrt_value *operands;
    size_t operand_count;
} qrt_node;

struct qrt_graph {
    qrt_graph_info info;
    qrt_node **nodes; /* By value, from 1. */
    int64_t *examples;
    json_t *size_numbers, *input_numbers, *output_numbers, *table_values; /* By name. */
    json_t *metadata;
};

/* qrt_node_params, for passes and files. */
typedef struct qrt_node_spec {
    const char *op, *name, *note;
    const qrt_value *inputs;
    size_t input_count;
    const json_t *attributes; /* Retained, so never changed afterwards. May be NULL. */
    qrt_dtype dtype;
    qrt_qparams qparams;  /* Per tensor. */
    const qrt_op *reused; /* The op that this spec would make, if the caller has it. */
} qrt_node_spec;

qrt_status qrt_graph_add(qrt_graph *graph, const qrt_node_spec *spec, qrt_value *out);

/* Adds a constant without a copy. The tensor is on the host, row-major, aligned, and never changed
 * again. */
qrt_status qrt_graph_share_constant(qrt_graph *graph, const char *name, const qrt_tensor *tensor,
                                    qrt_value *out);

/* Makes this node again, without `reused`. The inputs are the node's own array. */
qrt_node_spec qrt_spec_of(const qrt_node *node);

/* Replaces the note with a copy of `note`, which may be NULL. */
qrt_status qrt_node_set_note(qrt_node *node, const char *note);

bool qrt_node_is(const qrt_node *node, const char *op);

/* The node's op class, for its traits. A node without an op gets an empty class. */
static inline const qrt_op_class *qrt_class_of(const qrt_node *node)
{
    static const qrt_op_class none;
    return node->op ? node->op->type : &none;
}

static inline bool qrt_node_is_layer(const qrt_node *node)
{
    return qrt_class_of(node)->role == QRT_ROLE_LAYER;
}

/* True for the name itself, and for a shell pattern that matches it. */
bool qrt_name_matches(const char *pattern, const char *name);

/* Input `index` of the node, or NULL if it is absent. */
static inline const qrt_node *qrt_node_input(const qrt_graph *graph, const qrt_node *node,
                                             size_t index)
{
    return index < node->info.input_count ? graph->nodes[node->info.inputs[index]] : NULL;
}

/* Puts the node's name before this thread's message, unless `status` is QRT_OK. */
qrt_status qrt_in_node(const qrt_node_info *node, qrt_status status);

#endif
