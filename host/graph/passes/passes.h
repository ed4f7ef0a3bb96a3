/* The rewrites that make a model of a graph. Each may leave dead nodes behind. */
#ifndef QRT_GRAPH_PASSES_PASSES_H
#define QRT_GRAPH_PASSES_PASSES_H

#include "graph/rewrite.h"

/* Folds constants, and drops duplicates and nodes that change nothing. */
qrt_status qrt_graph_fold(const qrt_graph *graph, qrt_graph **out);

/* A constant that is made from the rows of a table has the table's name, and then this. */
#define QRT_WEIGHT_SUFFIX ".weight"

/* Makes a layer whose weight is a copy of a float table multiply by the table itself. */
qrt_status qrt_graph_tie_weights(const qrt_graph *graph, qrt_graph **out);

/* As qrt_graph_tie_weights(), for one table. It also ties language model heads, which that pass
 * skips. */
qrt_status qrt_graph_tie_table(const qrt_graph *graph, qrt_value table, qrt_graph **out);

/* Fuses a table product into a search, if its only readers are a topk and the gather of its
 * values. */
qrt_status qrt_graph_fuse_search(const qrt_graph *graph, qrt_graph **out);

/* Splits a linear layer whose input concatenates broadcast values with others. */
qrt_status qrt_graph_split_layers(const qrt_graph *graph, qrt_graph **out);

/* Fuses the batch norms, channel scales, residual sums and ReLUs that follow a layer into it. */
qrt_status qrt_graph_fuse(const qrt_graph *graph, qrt_graph **out);

/* Makes one table group of the lookups that lie side by side in a concatenation. */
qrt_status qrt_graph_group_bags(const qrt_graph *graph, qrt_graph **out);

/* Gives the float linear layers that gain from it the "lanes" order of sums. NULL if none does. */
qrt_status qrt_graph_choose_sum_orders(const qrt_graph *graph, qrt_graph **out);

/* Moves the masks of a sequence model to the front, so that its first layer can skip padding too.
 * Gives NULL for a graph that has none. */
qrt_status qrt_graph_hoist_masks(const qrt_graph *graph, qrt_graph **out);

/* Runs all the passes above, and removes dead nodes. */
qrt_status qrt_graph_simplify(const qrt_graph *graph, qrt_graph **out);

/* qrt_graph_add() with attributes that it takes over. NULL ones mean that memory ran out. */
qrt_status qrt_graph_add_with(qrt_graph *graph, qrt_node_spec spec, json_t *attributes,
                              qrt_value *out);

/* A copy of attributes, which may be NULL, with `flag` set to true. NULL if memory ran out. */
json_t *qrt_attributes_with(const json_t *attributes, const char *flag);

static inline json_t *qrt_attribute_of(const qrt_node *node, const char *name)
{
    return json_object_get(node->attributes, name);
}

#endif
