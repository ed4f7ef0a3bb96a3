/* Parts of a graph in words. */
#ifndef QRT_MODEL_INPUTS_TEXT_H
#define QRT_MODEL_INPUTS_TEXT_H

#include <qrt/graph.h>

#include <string.h>

static inline bool node_is(const qrt_node_info *node, const char *op)
{
    return strcmp(node->op, op) == 0;
}

/* Inputs, constants and tables. */
static inline bool is_source(const qrt_node_info *node)
{
    return node->constant || node->table || node_is(node, "input");
}

/* Of the values, or of a table's rows. */
const char *node_dtype(const qrt_node_info *node);

typedef struct name_list {
    char text[512];
} name_list;

/* Adds ", name", or "..." once the list is long. The list starts zeroed. */
void name_list_add(name_list *list, const char *name);

#endif
