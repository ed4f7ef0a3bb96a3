#include "model_inputs/text.h"

#include <stdio.h>

const char *node_dtype(const qrt_node_info *node)
{
    return qrt_dtype_name(node->table ? qrt_table_describe(node->table)->dtype : node->form->dtype);
}

void name_list_add(name_list *list, const char *name)
{
    enum { LONGEST_NAME = 100, ENOUGH = sizeof list->text - LONGEST_NAME - sizeof ", , ..." };
    const size_t used = strlen(list->text);
    if (used < ENOUGH)
        (void)snprintf(list->text + used, sizeof list->text - used, "%s%.*s", used ? ", " : "",
                       LONGEST_NAME, name);
    else if (strcmp(list->text + used - 3, "...") != 0)
        (void)snprintf(list->text + used, sizeof list->text - used, ", ...");
}
