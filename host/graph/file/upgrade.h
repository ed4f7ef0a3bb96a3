#ifndef QRT_GRAPH_FILE_UPGRADE_H
#define QRT_GRAPH_FILE_UPGRADE_H

#include "graph/graph.h"

/* Gives a stored node's attributes as its op takes them today, or NULL if they need no change. */
qrt_status qrt_upgrade_attributes(const qrt_node_spec *spec, json_t **out);

#endif
