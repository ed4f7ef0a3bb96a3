/* Nodes that fetch rows by index. */
#include "graph/kind.h"
#include "ops/embedding.h"

static qrt_bag_params output_params(const qrt_node_spec *spec)
{
    return (qrt_bag_params){.size = sizeof(qrt_bag_params),
                            .out_dtype = spec->dtype,
                            .out_scale = spec->qparams.scale,
                            .out_zero_point = spec->qparams.zero_point};
}

/* `index` is an integer, null or NULL. */
static qrt_status read_table(const qrt_draft *draft, size_t input, const json_t *index,
                             qrt_table **table, int64_t *padding)
{
    const qrt_node *node = qrt_node_input(draft->graph, draft->node, input);
    if (!node || !node->info.table)
        return qrt_fail(QRT_ERR_TYPE, "input %zu must be a table", input);
    if (index && !json_is_null(index) && !json_is_integer(index))
        return qrt_fail(QRT_ERR_ARGUMENT, "a padding index must be an integer or null");
    *table = (qrt_table *)node->info.table;
    *padding = json_is_integer(index) ? json_integer_value(index) : QRT_NO_PADDING;
    return QRT_OK;
}

static qrt_status build_embedding(const qrt_draft *draft)
{
    const json_t *index = NULL;
    qrt_table *table;
    int64_t padding;
    QRT_TRY(
        qrt_read_fields(draft, (qrt_field[]){{"padding_idx", QRT_FIELD_JSON, .to = &index}, {0}}));
    QRT_TRY(read_table(draft, 1, index, &table, &padding));
    qrt_bag_params p = output_params(draft->spec);
    p.padding_idx = &padding;
    return qrt_embedding_create(table, &p, &draft->node->op);
}

static qrt_status create_group(const qrt_draft *draft, size_t count, qrt_table **tables,
                               int64_t *padding)
{
    qrt_bag_params p = output_params(draft->spec);
    const json_t *indices = NULL;
    QRT_TRY(qrt_read_fields(
        draft, (qrt_field[]){{"mode", QRT_FIELD_ENUM, &p.pooling, true, qrt_pooling_names},
                             {"bounds", QRT_FIELD_ENUM, &p.bounds, false, qrt_bounds_names},
                             {"padding_idx", QRT_FIELD_JSON, .to = &indices},
                             {0}}));
    const bool listed = json_is_array(indices);
    if (indices && (listed ? json_array_size(indices) : 1) != count)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "padding_idx must have an item for each of the %zu tables", count);
    for (size_t i = 0; i < count; i++)
        QRT_TRY(read_table(draft, QRT_BAG_TABLES + i, listed ? json_array_get(indices, i) : indices,
                           &tables[i], &padding[i]));
    p.padding_idx = padding;
    return qrt_table_group_create(tables, count, &p, &draft->node->op);
}

static qrt_status build_bag(const qrt_draft *draft)
{
    const size_t inputs = draft->spec->input_count;
    if (inputs <= QRT_BAG_TABLES)
        return qrt_fail(QRT_ERR_ARGUMENT, "it needs a table, after indices, bounds and weights");
    const size_t count = inputs - QRT_BAG_TABLES;
    int64_t *padding = qrt_malloc(count, sizeof(int64_t) + sizeof(qrt_table *));
    if (!padding)
        return QRT_ERR_MEMORY;
    const qrt_status status = create_group(draft, count, (qrt_table **)(padding + count), padding);
    free(padding);
    return status;
}

qrt_length qrt_bag_count(const qrt_shaping *s, qrt_bounds kind)
{
    const qrt_shape *bounds = qrt_operand_shape(s, QRT_INPUT_BOUNDS);
    if (!bounds->rank)
        return qrt_operand_shape(s, QRT_INPUT_INDICES)->lengths[0];
    return qrt_length_plus(s->lengths, qrt_shape_count(s->lengths, bounds),
                           -(kind == QRT_BOUNDS_OFFSETS_WITH_END));
}

static void shape_bag(const qrt_shaping *s, qrt_length *out)
{
    const qrt_group_op *op = (const qrt_group_op *)s->node->op;
    out[0] = qrt_length_divide(s->lengths, qrt_bag_count(s, op->bounds),
                               qrt_length_number(s->lengths, (int64_t)op->tables.count));
    out[1] = qrt_length_number(s->lengths, s->node->info.form->shape[1]);
}

const qrt_kind qrt_lookup_kinds[] = {
    {"embedding", 2, 2, 1, .takes_tables = true, .build = build_embedding,
     .shape = qrt_fix_last_axis},
    {"embedding_bag", 1, QRT_MAX_NODES, (1u << QRT_BAG_TABLES) - 1, .takes_tables = true,
     .build = build_bag, .shape = shape_bag},
    {0},
};
