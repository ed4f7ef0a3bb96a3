/* "join_bags" turns the inputs of sibling lookups into those of one table group. It checks each
 * lookup's bounds and indices on the way, so that an error names the right one. */
#include "core/text.h"
#include "graph/kind.h"
#include "io/errors.h"
#include "ops/embedding.h"

#include <string.h>

static const char *const part_names[] = {"indices", "offsets", "weights", NULL};
enum { INDICES, OFFSETS, WEIGHTS };

typedef struct member {
    const char *name; /* Points into the node's attributes. */
    qrt_bounds bounds;
    const qrt_table *table;
} member;

typedef struct join {
    int part;
    qrt_dtype dtype; /* The output's dtype. Keys need all their 64 bits. */
    size_t count;
    member members[];
} join;

static qrt_status read_member(const json_t *object, const qrt_node *table, member *m)
{
    if (!table || !table->info.table)
        return qrt_fail(QRT_ERR_TYPE, "its last inputs must be the bags' tables");
    m->table = table->info.table;
    const json_t *name = NULL;
    QRT_TRY(qrt_read_object(
        object, (qrt_field[]){{"name", QRT_FIELD_JSON, &name, .required = true},
                              {"bounds", QRT_FIELD_ENUM, &m->bounds, false, qrt_bounds_names},
                              {0}}));
    m->name = json_string_value(name);
    return m->name ? QRT_OK : qrt_fail(QRT_ERR_ARGUMENT, "a bag's name must be a string");
}

static qrt_status build(const qrt_draft *draft)
{
    int part = 0;
    const json_t *bags = NULL;
    QRT_TRY(qrt_read_fields(draft, (qrt_field[]){{"part", QRT_FIELD_ENUM, &part, true, part_names},
                                                 {"bags", QRT_FIELD_JSON, &bags, .required = true},
                                                 {0}}));
    const size_t count = json_array_size(bags);
    if (draft->spec->input_count != (QRT_BAG_TABLES + 1) * count ||
        draft->node->operand_count != QRT_BAG_TABLES * count)
        return qrt_fail(QRT_ERR_ARGUMENT, "its %zu bags need three inputs and a table each", count);
    join *j = draft->node->plan = qrt_calloc(1, sizeof *j + count * sizeof(member));
    if (!j)
        return QRT_ERR_MEMORY;
    j->part = part;
    j->count = count;
    for (size_t i = 0; i < count; i++)
        QRT_TRY(read_member(json_array_get(bags, i),
                            qrt_node_input(draft->graph, draft->node, QRT_BAG_TABLES * count + i),
                            &j->members[i]));
    j->dtype = part == WEIGHTS ? QRT_FLOAT32 : QRT_INT32;
    for (size_t i = 0; i < count && part == INDICES; i++)
        if (j->members[i].table->info.has_keys)
            j->dtype = QRT_INT64;
    return QRT_OK;
}

static int64_t batch_of(const member *m, qrt_tensor *const *inputs)
{
    const qrt_tensor *bounds = inputs[QRT_INPUT_BOUNDS];
    return bounds ? bounds->info.count - (m->bounds == QRT_BOUNDS_OFFSETS_WITH_END)
                  : inputs[QRT_INPUT_INDICES]->info.shape[0];
}

static qrt_status check_member(const join *j, size_t i, qrt_tensor *const *operands)
{
    qrt_tensor *const *inputs = operands + QRT_BAG_TABLES * i;
    if (!inputs[QRT_INPUT_INDICES] || (j->part == WEIGHTS && !inputs[QRT_INPUT_WEIGHTS]))
        return qrt_fail(QRT_ERR_ARGUMENT, "an input is missing");
    QRT_TRY(qrt_check_bag_inputs(j->members[i].bounds, inputs));
    const int64_t batch = batch_of(&j->members[i], inputs), first = batch_of(j->members, operands);
    if (batch != first)
        return qrt_fail(QRT_ERR_ARGUMENT, "it has %" PRId64 " bags, and \"%.200s\" has %" PRId64,
                        batch, j->members[0].name, first);
    return QRT_OK;
}

static qrt_status infer(const qrt_node *node, const int64_t *sizes, qrt_tensor *const *operands,
                        qrt_form *form)
{
    (void)sizes;
    const join *j = node->plan;
    int64_t indices = 0;
    for (size_t i = 0; i < j->count; i++) {
        QRT_TRY(qrt_blame(check_member(j, i, operands), j->members[i].name));
        indices += operands[QRT_BAG_TABLES * i]->info.count;
    }
    const int64_t batch = batch_of(j->members, operands);
    QRT_TRY(qrt_check_within("the number of indices", indices, 0, QRT_MAX_INDICES));
    QRT_TRY(qrt_check_within("the batch", batch, 0, QRT_MAX_INDICES));
    const int64_t length = j->part == OFFSETS ? batch * (int64_t)j->count + 1 : indices;
    qrt_form_init(form, j->dtype, 1, &length);
    return qrt_form_row_major(form);
}

static void shape(const qrt_shaping *s, qrt_length *out)
{
    qrt_lengths *l = s->lengths;
    const join *j = s->node->plan;
    const qrt_length bags = qrt_length_multiply(l, qrt_bag_count(s, j->members[0].bounds),
                                                qrt_length_number(l, (int64_t)j->count));
    out[0] = j->part == OFFSETS ? qrt_length_plus(l, bags, 1) : qrt_length_unknown(l);
}

/* How many of a member's indices lie in its bags. */
static int64_t used_of(const member *m, qrt_tensor *const *inputs)
{
    const int64_t count = inputs[QRT_INPUT_INDICES]->info.count, batch = batch_of(m, inputs);
    if (!inputs[QRT_INPUT_BOUNDS] || m->bounds != QRT_BOUNDS_OFFSETS_WITH_END)
        return batch ? count : 0;
    const int64_t end = qrt_vector_integer(&inputs[QRT_INPUT_BOUNDS]->info, batch);
    return QRT_MIN(QRT_MAX(end, 0), count);
}

static qrt_status join_offsets(const member *m, qrt_tensor *const *inputs, int64_t start,
                               int32_t *to)
{
    const qrt_form *indices = &inputs[QRT_INPUT_INDICES]->info;
    const qrt_tensor *bounds = inputs[QRT_INPUT_BOUNDS];
    if (bounds)
        QRT_TRY(qrt_check_bounds_data(m->bounds, &bounds->info, indices->count));
    const int64_t batch = batch_of(m, inputs);
    const bool offsets = bounds && m->bounds != QRT_BOUNDS_LENGTHS;
    for (int64_t bag = 0; offsets && bag < batch; bag++)
        to[bag] = (int32_t)(start + qrt_vector_integer(&bounds->info, bag));
    for (int64_t bag = 0; !offsets && bag < batch; bag++) {
        to[bag] = (int32_t)start;
        start += bounds ? qrt_vector_integer(&bounds->info, bag) : indices->shape[1];
    }
    return QRT_OK;
}

/* Returns whether all lie in [0, rows). Without branches, so that it vectorises. */
static inline __attribute__((always_inline)) bool
narrow(const void *from, qrt_dtype dtype, int64_t stride, int64_t count, int64_t rows, int32_t *to)
{
    uint64_t signs = 0;
    for (int64_t i = 0; i < count; i++) {
        const uint64_t index = (uint64_t)qrt_integer_at(from, dtype, i * stride);
        signs |= index | ((uint64_t)rows - 1 - index);
        to[i] = (int32_t)index;
    }
    return !(signs >> 63);
}

/* The group looks for unknown keys, which would cost as much here again. */
static qrt_status join_indices(const member *m, const qrt_form *run, int64_t first, qrt_dtype dtype,
                               void *to)
{
    const qrt_table_info *table = &m->table->info;
    const int64_t stride = run->strides[0], rows = table->index_count;
    bool valid = table->has_keys;
    if (dtype == QRT_INT64)
        for (int64_t i = 0; i < run->count; i++)
            ((int64_t *)to)[i] = qrt_vector_integer(run, i);
    else
        valid = run->dtype == QRT_INT64 && stride == 1
                    ? narrow(run->data, QRT_INT64, 1, run->count, rows, to)
                    : narrow(run->data, run->dtype, stride, run->count, rows, to);
    for (int64_t i = 0; !valid && i < run->count; i++) {
        const int64_t index = qrt_vector_integer(run, i);
        if (index >= 0 && index < rows)
            continue;
        if (!table->skip_bad_indices)
            return qrt_fail(QRT_ERR_INDEX,
                            "indices[%" PRId64 "] is %" PRId64
                            ", out of range: the table has %" PRId64 " rows",
                            first + i, index, rows);
        if (dtype == QRT_INT32)
            ((int32_t *)to)[i] = -1;
    }
    return QRT_OK;
}

/* Copies the first `used` indices or weights, as runs of one stride. */
static qrt_status join_items(const member *m, const qrt_form *items, int64_t used, qrt_dtype dtype,
                             char *to)
{
    const int64_t size = (int64_t)qrt_dtype_bytes(dtype);
    qrt_form run = *items;
    const bool by_rows = items->rank == 2 && items->shape[1] > 1 &&
                         items->strides[0] != items->strides[1] * items->shape[1];
    run.count = by_rows ? items->shape[1] : used;
    run.strides[0] = items->strides[items->rank == 2 && items->shape[1] > 1];
    const int64_t row_bytes = items->strides[0] * (int64_t)qrt_dtype_bytes(items->dtype);
    for (int64_t row = 0, done = 0; done < used; row++, done += run.count) {
        run.data = (char *)items->data + row * row_bytes;
        if (items->dtype != QRT_FLOAT32)
            QRT_TRY(join_indices(m, &run, done, dtype, to + done * size));
        for (int64_t i = 0; items->dtype == QRT_FLOAT32 && i < run.count; i++)
            memcpy(to + (done + i) * size, (const float *)run.data + i * run.strides[0],
                   sizeof(float));
    }
    return QRT_OK;
}

static qrt_status fill(const qrt_node *node, const int64_t *sizes, qrt_tensor *const *operands,
                       qrt_tensor *output)
{
    (void)sizes;
    const join *j = node->plan;
    const int64_t batch = batch_of(j->members, operands);
    const size_t size = qrt_dtype_bytes(j->dtype);
    int32_t *offsets = output->info.data;
    char *to = output->info.data;
    int64_t start = 0;
    for (size_t i = 0; i < j->count; i++) {
        const member *m = &j->members[i];
        qrt_tensor *const *inputs = operands + QRT_BAG_TABLES * i;
        const int64_t used = used_of(m, inputs);
        const qrt_tensor *items =
            inputs[j->part == WEIGHTS ? QRT_INPUT_WEIGHTS : QRT_INPUT_INDICES];
        const qrt_status status =
            j->part == OFFSETS
                ? join_offsets(m, inputs, start, offsets + (int64_t)i * batch)
                : join_items(m, &items->info, used, j->dtype, to + (size_t)start * size);
        if (status != QRT_OK)
            return qrt_blame(status, m->name);
        start += used;
    }
    if (j->part == OFFSETS)
        offsets[output->info.count - 1] = (int32_t)start;
    else
        memset(to + (size_t)start * size, 0, (size_t)(output->info.count - start) * size);
    return QRT_OK;
}

const qrt_kind qrt_join_kinds[] = {
    {"join_bags", 1, QRT_MAX_NODES, QRT_ALL_INPUTS, .takes_tables = true, .build = build,
     .shape = shape, .infer = infer, .fill = fill},
    {0},
};
