/* Where a graph uses values as indices, or as the bounds of bags. */
#ifndef QRT_MODEL_INPUTS_LOOKUPS_H
#define QRT_MODEL_INPUTS_LOOKUPS_H

#include "model_inputs/inputs.h"

typedef enum bounds_kind { OFFSETS, OFFSETS_WITH_END, LENGTHS } bounds_kind;

typedef struct lookup {
    qrt_value indices, bounds; /* The bounds may be absent. */
    bounds_kind kind;
    int64_t rows;            /* Indices lie below this, */
    const qrt_value *tables; /* or in a group, table by table, below the rows of these. */
    size_t table_count;
} lookup;

typedef struct lookup_list {
    lookup *items;
    size_t count;
} lookup_list;

static inline int64_t rows_of(const qrt_graph *graph, qrt_value table)
{
    return qrt_table_describe(qrt_graph_node(graph, table)->table)->index_count;
}

/* Free `items`. */
lookup_list find_lookups(const qrt_graph *graph);

/* `marked` is indexed by value. Also marks all that the marked nodes are computed from. */
void mark_sources(const qrt_graph *graph, bool *marked);

/* Gives each planned input that leads to a lookup its ranges. */
void trace_lookups(const qrt_graph *graph, input_plan *plan);

#endif
