/* The ops that scan a table: "table_product" and "search", and "read_hits", which follows that. */
#ifndef QRT_OPS_SEARCH_H
#define QRT_OPS_SEARCH_H

#include "core/table.h"
#include "ops/op.h"

#include <qrt/search.h>

extern const qrt_op_class qrt_table_product_class, qrt_search_class, qrt_read_hits_class;

/* Ends with NULL. */
extern const char *const qrt_hit_part_names[];

enum { QRT_SCAN_INPUT_QUERIES, QRT_SCAN_INPUT_BIAS };
enum { QRT_SCAN_INPUT_EXCLUDE = 1, QRT_SCAN_INPUT_LENGTHS };

typedef struct qrt_scan_op {
    qrt_op base;
    qrt_table *table;
    qrt_array tables; /* Lists `table`, as an attribute. */
    int32_t k;
    qrt_hit_part part;
} qrt_scan_op;

/* For inputs that `infer` has accepted. */
static inline size_t qrt_query_count(const qrt_scan_op *op, qrt_tensor *const *inputs)
{
    return (size_t)(inputs[QRT_SCAN_INPUT_QUERIES]->info.count / op->table->info.dim);
}

/* The room that each query has for ids to exclude. */
static inline size_t qrt_exclusion_width(qrt_tensor *const *inputs)
{
    const qrt_tensor *exclude = inputs[QRT_SCAN_INPUT_EXCLUDE];
    return exclude ? (size_t)exclude->info.shape[exclude->info.rank - 1] : 0;
}

#endif
