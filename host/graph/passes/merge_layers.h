/* The query, key and value projections of an attention read the same rows. As one layer they
 * quantize those once, and share one launch. */
#ifndef QRT_GRAPH_PASSES_MERGE_LAYERS_H
#define QRT_GRAPH_PASSES_MERGE_LAYERS_H

#include "graph/graph.h"

#define QRT_MAX_SIBLINGS 3

/* Linear layers of one input that lead up to an attention, with no other layer among them. */
typedef struct qrt_siblings {
    qrt_value layers[QRT_MAX_SIBLINGS];
    size_t count;
    qrt_value of_values; /* The one that the attention's values are a view of, if any. */
} qrt_siblings;

/* In order, with `layer` among them. Any other node is alone. */
qrt_siblings qrt_find_siblings(const qrt_graph *graph, qrt_value layer);

/* Makes one layer of dynamic siblings that prepare their input alike. No bit changes. Gives NULL
 * if there are none. */
qrt_status qrt_graph_merge_layers(const qrt_graph *graph, qrt_graph **out);

#endif
