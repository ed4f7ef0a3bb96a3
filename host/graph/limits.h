#ifndef QRT_GRAPH_LIMITS_H
#define QRT_GRAPH_LIMITS_H

#include "graph/graph.h"

/* Fails unless these sizes meet a "require" node. The message gives the limit where it can. */
qrt_status qrt_check_requirement(const qrt_graph *graph, const qrt_node *node,
                                 const int64_t *sizes);

#endif
