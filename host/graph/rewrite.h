/* A pass reads one graph in order and builds another. */
#ifndef QRT_GRAPH_REWRITE_H
#define QRT_GRAPH_REWRITE_H

#include "graph/shapes.h"

/* The arrays are indexed by the values of `from`. */
typedef struct qrt_rewrite {
    const qrt_graph *from;
    qrt_graph *to;
    qrt_value *map;       /* Its value in `to`. The pass fills this in. */
    uint32_t *uses;       /* By live nodes and outputs. 0 means that it is dead. */
    qrt_value *last_user; /* QRT_NO_VALUE if it is an output. */
    qrt_value *scratch;   /* Room for the inputs of any node, and 4 more. */
    qrt_shapes shapes; /* Symbolic shapes of the live values, once the pass has asked for them. */
} qrt_rewrite;

/* Starts `to` with the sizes and the metadata. */
qrt_status qrt_rewrite_begin(const qrt_graph *from, qrt_rewrite *rewrite);

/* Fills in `shapes`, unless that is done. */
qrt_status qrt_rewrite_infer_shapes(qrt_rewrite *rewrite);

/* The node's spec with its inputs mapped. They lie in `scratch`. */
qrt_node_spec qrt_rewrite_spec(qrt_rewrite *rewrite, qrt_value value);

/* Adds any node as it is, with its inputs mapped, and maps it. Keeps its op where it can. */
qrt_status qrt_rewrite_copy(qrt_rewrite *rewrite, qrt_value value);

/* Adds the mapped outputs and gives the new graph, or releases it if `status` is an error. */
qrt_status qrt_rewrite_end(qrt_rewrite *rewrite, qrt_status status, qrt_graph **out);

/* A whole pass: calls `visit` for every input and every live node. */
typedef qrt_status (*qrt_visitor)(qrt_rewrite *rewrite, qrt_value value, void *user);
qrt_status qrt_rewrite_each(const qrt_graph *from, qrt_visitor visit, void *user, qrt_graph **out);

/* A copy without the dead nodes. */
qrt_status qrt_graph_prune(const qrt_graph *graph, qrt_graph **out);

#endif
