/* Nodes that scan a table. It is the second input of each. */
#include "ops/search.h"

#include "graph/kind.h"

static qrt_status read_table(const qrt_draft *draft, const qrt_table **table)
{
    *table = qrt_node_input(draft->graph, draft->node, QRT_SCAN_TABLE)->info.table;
    return *table ? QRT_OK : qrt_fail(QRT_ERR_TYPE, "input %d must be a table", QRT_SCAN_TABLE);
}

static qrt_status build_product(const qrt_draft *draft)
{
    const qrt_table *table;
    QRT_TRY(qrt_read_fields(draft, (qrt_field[]){{0}}));
    QRT_TRY(read_table(draft, &table));
    return qrt_table_product_create(table, &draft->node->op);
}

static qrt_status build_search(const qrt_draft *draft)
{
    const qrt_table *table;
    int32_t k = 0;
    QRT_TRY(
        qrt_read_fields(draft, (qrt_field[]){{"k", QRT_FIELD_INTEGER, &k, .required = true}, {0}}));
    QRT_TRY(read_table(draft, &table));
    return qrt_search_create(table, k, &draft->node->op);
}

static qrt_status build_read_hits(const qrt_draft *draft)
{
    const qrt_table *table;
    qrt_hit_part part = QRT_HIT_SCORES;
    QRT_TRY(qrt_read_fields(
        draft, (qrt_field[]){{"part", QRT_FIELD_ENUM, &part, true, qrt_hit_part_names}, {0}}));
    QRT_TRY(read_table(draft, &table));
    return qrt_read_hits_create(table, part, &draft->node->op);
}

#define OPERANDS (~(1u << QRT_SCAN_TABLE))

const qrt_kind qrt_search_kinds[] = {
    {"table_product", 2, 3, OPERANDS, .takes_tables = true, .build = build_product},
    {"search", 2, 4, OPERANDS, .takes_tables = true, .build = build_search},
    {"read_hits", 2, 2, OPERANDS, .takes_tables = true, .build = build_read_hits},
    {0},
};
