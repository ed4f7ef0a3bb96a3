/* Tables that a model file refers to by their name in a store, where it would hold their rows. */
#ifndef QRT_GRAPH_FILE_NAMED_TABLES_H
#define QRT_GRAPH_FILE_NAMED_TABLES_H

#include "io/file.h"

/* False for a NULL table. */
bool qrt_table_is_named(const qrt_table *table);

/* Gives the "source" member of the table's node. */
qrt_status qrt_describe_named_table(const qrt_table *table, json_t **out);

/* The table in that member, as the file's `open_table` gives it. */
qrt_status qrt_open_named_table(const qrt_file *file, json_t *source, qrt_table **out);

#endif
