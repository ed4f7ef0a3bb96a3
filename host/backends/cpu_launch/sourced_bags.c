/* Runs a table group that has row sources. The bag kernels get stand-in tables, whose rows are a
 * cache's slots or the request's own copy, and indices into those. */
#include "backends/cpu_launch/sourced_bags.h"

/* What turning an index into a slot costs, in the units of qrt_work.values. */
#define SEARCH_VALUES 64
#define PREFETCH_AHEAD 16

typedef struct request {
    qrt_sourced_run run;
    const qrt_tensor_info *indices;
    uint32_t *records;
    size_t task_count;
    atomic_bool has_misses;

    unsigned *phases; /* Each source's reader phase, while its slots are being read. */
    bool has_entered;

    /* The stand-ins. The kernels' indices are the slots themselves, unless some feature needs
     * others: one in memory, or a pruned one. */
    qrt_table_view *views;
    qrt_table **tables;
    int64_t *padding;
    void *kernel_indices;
    void *memory;
} request;

static size_t feature_count(const request *r)
{
    return r->run.group->tables.count;
}

/* Returns false for bounds that the kernels would refuse. They check those within a feature. */
static bool find_starts(const qrt_group_op *group, qrt_tensor *const *inputs, int64_t *starts)
{
    const qrt_bag_shape shape = qrt_group_shape(group, inputs);
    const qrt_tensor_info *bounds =
        inputs[QRT_INPUT_BOUNDS] ? &inputs[QRT_INPUT_BOUNDS]->info : NULL;
    const int64_t index_count = inputs[QRT_INPUT_INDICES]->info.count;
    starts[0] = 0;
    for (int64_t f = 0; f < (int64_t)group->tables.count; f++) {
        const int64_t end_bag = (f + 1) * shape.batch;
        int64_t end = starts[f];
        if (!bounds)
            end = end_bag * shape.fixed_length;
        else if (group->bounds != QRT_BOUNDS_LENGTHS)
            end = end_bag < bounds->count ? qrt_integer_at(bounds->data, bounds->dtype, end_bag)
                                          : index_count;
        else
            for (int64_t bag = f * shape.batch; bag < end_bag; bag++) {
                const int64_t length = qrt_integer_at(bounds->data, bounds->dtype, bag);
                if (length < 0 || length > index_count)
                    return false;
                end += length;
            }
        if (end < starts[f] || end > index_count)
            return false;
        starts[f + 1] = end;
    }
    return true;
}

static int64_t index_at(const request *r, int64_t position)
{
    return qrt_integer_at(r->indices->data, r->indices->dtype, position);
}

static bool is_padding(const request *r, size_t feature, int64_t index)
{
    return index >= 0 && index == qrt_group_padding(r->run.group, feature);
}

static void prefetch_lookup(const qrt_table *table, int64_t id)
{
    const qrt_key_index *keys = &table->keys.index;
    if (table->info.has_keys)
        __builtin_prefetch(
            qrt_bucket_at(keys, qrt_first_bucket((uint64_t)id, keys->seed, keys->bucket_count)));
    else if (id >= 0 && id < table->info.index_count)
        __builtin_prefetch(&table->info.mapping[id]);
}

/* Translates keys or mapped indices into rows. An index that reads no row gets -1, but padding gets
 * the number after the last row. */
static void translate(const request *r, size_t feature, int64_t begin, int64_t end)
{
    const qrt_table *table = qrt_group_table(r->run.group, feature);
    uint32_t defaulted = 0;
    for (int64_t i = begin; i < end; i++) {
        if (i + PREFETCH_AHEAD < end)
            prefetch_lookup(table, index_at(r, i + PREFETCH_AHEAD));
        const int64_t id = index_at(r, i);
        const int64_t row =
            is_padding(r, feature, id) ? table->info.rows : qrt_table_row_of(table, id);
        defaulted += row < 0 && table->info.default_row >= 0;
        r->run.slots[i] = (int32_t)(row < 0 ? table->info.default_row : row);
    }
    if (defaulted)
        __atomic_fetch_add(&r->records[1 + feature], defaulted, __ATOMIC_RELAXED);
}

static void search_feature(request *r, size_t feature, int64_t begin, int64_t end)
{
    const qrt_group_op *group = r->run.group;
    const qrt_source_visit *visit = &r->run.visits[group->sources.of_feature[feature]];
    const qrt_table *table = qrt_group_table(group, feature);
    qrt_slot_search search = {.first_key = visit->first_key,
                              .rows = r->run.slots + begin,
                              .count = (size_t)(end - begin),
                              .row_count = table->info.rows,
                              .padding = table->info.rows,
                              .found = r->run.slots + begin};
    if (table->mapping || table->info.has_keys) {
        translate(r, feature, begin, end);
    } else {
        search.wide = r->indices->dtype == QRT_INT64;
        search.rows = (const char *)r->indices->data + (size_t)begin * (search.wide ? 8 : 4);
        search.padding = qrt_group_padding(group, feature);
    }
    const qrt_slot_counts counts = qrt_slots_find(visit->slots, &search);
    qrt_count_lookups(visit->source, &counts);
    if (counts.misses)
        r->has_misses = true;
}

static void search_task(void *arg, size_t task)
{
    request *r = arg;
    const int64_t *starts = r->run.starts, all = starts[feature_count(r)];
    const int64_t first = all * (int64_t)task / (int64_t)r->task_count;
    const int64_t last = all * (int64_t)(task + 1) / (int64_t)r->task_count;
    for (size_t f = 0; f < feature_count(r) && starts[f] < last; f++) {
        const int64_t begin = QRT_MAX(starts[f], first), end = QRT_MIN(starts[f + 1], last);
        if (begin < end && r->run.group->sources.of_feature[f] != QRT_NO_SOURCE)
            search_feature(r, f, begin, end);
    }
}

static void leave_slots(request *r)
{
    for (size_t s = 0; r->has_entered && s < r->run.group->sources.count; s++)
        qrt_slots_leave(r->run.visits[s].slots, r->phases[s]);
    r->has_entered = false;
}

static qrt_status find_rows(qrt_queue *queue, request *r)
{
    const qrt_group_sources *sources = &r->run.group->sources;
    for (size_t s = 0; s < sources->count; s++) {
        const qrt_table *table = qrt_group_table(r->run.group, sources->first_feature[s]);
        QRT_TRY(qrt_visit_begin(qrt_table_source(table), &r->run.visits[s]));
    }
    for (size_t s = 0; s < sources->count; s++) {
        qrt_row_slots *slots = r->run.visits[s].slots;
        r->phases[s] = qrt_slots_enter(slots);
        r->run.rows[s] = (qrt_found_rows){slots->rows, slots->plan.slots};
    }
    r->has_entered = true;
    const qrt_work work = {.values = SEARCH_VALUES * (double)r->indices->count};
    r->task_count = qrt_host_task_count(queue, &work, (size_t)r->indices->count);
    qrt_host_run_tasks(queue, search_task, r, r->task_count);
    if (!r->has_misses)
        return QRT_OK;
    QRT_TRY(qrt_gather_hits(&r->run));
    leave_slots(r);
    const double begun = qrt_span_begin(queue->tracer);
    const qrt_status status = qrt_fetch_misses(r->run.visits, sources->count);
    qrt_span_end(queue->tracer, begun, QRT_SPAN_SETUP, "fetch rows", queue->device, 0);
    return status;
}

/* A removed row counts towards a mean, and the kernels know one only from a mapping. So the slots
 * become the stand-in's mapping, and each index becomes its own position. Padding goes past them.
 */
static int64_t kernel_index(const request *r, size_t feature, int64_t position)
{
    const qrt_table *table = qrt_group_table(r->run.group, feature);
    const int64_t index = index_at(r, position);
    if (!qrt_table_source(table))
        return index;
    if (!table->mapping)
        return r->run.slots[position];
    if (index < 0 || index >= table->info.index_count)
        return -1;
    return is_padding(r, feature, index) ? r->indices->count : position;
}

static void write_kernel_indices(const request *r)
{
    for (size_t f = 0; f < feature_count(r); f++)
        for (int64_t i = r->run.starts[f]; i < r->run.starts[f + 1]; i++)
            if (r->indices->dtype == QRT_INT64)
                ((int64_t *)r->kernel_indices)[i] = kernel_index(r, f, i);
            else
                ((int32_t *)r->kernel_indices)[i] = (int32_t)kernel_index(r, f, i);
}

static void make_stand_in(const request *r, size_t feature)
{
    const qrt_group_op *group = r->run.group;
    const size_t source = group->sources.of_feature[feature];
    qrt_table *table = r->tables[feature] = qrt_group_table(group, feature);
    r->padding[feature] = qrt_group_padding(group, feature);
    if (source == QRT_NO_SOURCE)
        return;
    const qrt_table_info form = {.rows = r->run.rows[source].count + 1,
                                 .dim = table->info.dim,
                                 .dtype = table->info.dtype,
                                 .scale_dtype = table->info.scale_dtype,
                                 .skip_bad_indices = table->info.skip_bad_indices};
    qrt_table_view *view = &r->views[feature];
    qrt_table_view_over(&form, r->run.rows[source].data, view);
    qrt_source_magnitudes(r->run.visits[source].source, &view->rows.min_param,
                          &view->rows.max_param);
    r->tables[feature] = &view->table;
    r->padding[feature] = table->mapping ? r->indices->count : QRT_SLOT_PADDING;
    if (table->mapping) {
        view->table.info.mapping = r->run.slots;
        view->table.info.index_count = r->indices->count + 1;
    }
}

static qrt_status pool(qrt_queue *queue, const qrt_launch *launch, const request *r)
{
    for (size_t f = 0; f < feature_count(r); f++)
        make_stand_in(r, f);
    const qrt_group_op *real = r->run.group;
    const qrt_group_op group = {
        .base = {.type = real->base.type, .out_qparams = real->base.out_qparams},
        .tables = {(void *)r->tables, feature_count(r)},
        .padding = {r->padding, feature_count(r)},
        .columns = real->columns,
        .pooling = real->pooling,
        .bounds = real->bounds,
        .out_dtype = real->out_dtype,
        .out_inverse_scale = real->out_inverse_scale};
    qrt_tensor indices = {.info = *r->indices};
    if (r->kernel_indices)
        write_kernel_indices(r);
    else
        indices.info.dtype = QRT_INT32;
    indices.info.data = r->kernel_indices ? r->kernel_indices : r->run.slots;
    qrt_launch in_memory = *launch;
    in_memory.op = &group.base;
    in_memory.inputs = (qrt_tensor *[]){&indices, launch->inputs[QRT_INPUT_BOUNDS],
                                        launch->inputs[QRT_INPUT_WEIGHTS]};
    return qrt_host_pool_bags(queue, &in_memory);
}

static bool needs_kernel_indices(const qrt_group_op *group)
{
    for (size_t f = 0; f < group->tables.count; f++)
        if (group->sources.of_feature[f] == QRT_NO_SOURCE || qrt_group_table(group, f)->mapping)
            return true;
    return false;
}

/* The next array in one allocation. With a NULL `memory` it only counts the bytes. */
static void *carve(char *memory, size_t *used, size_t count, size_t size)
{
    const size_t at = *used;
    *used += qrt_round_up(count * size, sizeof(max_align_t));
    return memory ? memory + at : NULL;
}

static size_t lay_out(request *r)
{
    const size_t features = feature_count(r), sources = r->run.group->sources.count;
    const size_t indices = (size_t)r->indices->count;
    size_t used = 0;
    r->run.visits = carve(r->memory, &used, sources, sizeof *r->run.visits);
    r->run.rows = carve(r->memory, &used, sources, sizeof *r->run.rows);
    r->phases = carve(r->memory, &used, sources, sizeof *r->phases);
    r->run.starts = carve(r->memory, &used, features + 1, sizeof *r->run.starts);
    r->views = carve(r->memory, &used, features, sizeof *r->views);
    r->tables = (qrt_table **)carve(r->memory, &used, features, sizeof(qrt_table *));
    r->padding = carve(r->memory, &used, features, sizeof *r->padding);
    /* As a mapping, the slots have an entry for the padding, and a readable one after it. */
    r->run.slots = carve(r->memory, &used, indices + 2, sizeof *r->run.slots);
    if (needs_kernel_indices(r->run.group))
        r->kernel_indices = carve(r->memory, &used, indices, qrt_dtype_bytes(r->indices->dtype));
    return used;
}

qrt_status qrt_host_run_sourced_bags(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_group_op *group = (const qrt_group_op *)launch->op;
    request r = {.run.group = group,
                 .indices = &launch->inputs[QRT_INPUT_INDICES]->info,
                 .records = queue->records + launch->first_record};
    if (!(r.memory = qrt_malloc(lay_out(&r), 1)))
        return QRT_ERR_MEMORY;
    lay_out(&r);
    memset(r.run.visits, 0, group->sources.count * sizeof *r.run.visits);
    qrt_status status = QRT_OK;
    if (find_starts(group, launch->inputs, r.run.starts)) {
        /* Indices past the last bag belong to no table, but the kernels look ahead at them. */
        const size_t used = (size_t)r.run.starts[group->tables.count];
        const size_t unused = (size_t)r.indices->count - used,
                     size = qrt_dtype_bytes(r.indices->dtype);
        memset(r.run.slots + used, 0xFF, (unused + 2) * sizeof *r.run.slots);
        if (r.kernel_indices)
            memset((char *)r.kernel_indices + used * size, 0xFF, unused * size);
        status = find_rows(queue, &r);
        if (status == QRT_OK)
            status = pool(queue, launch, &r);
    } else {
        r.records[0] = 1;
    }
    leave_slots(&r);
    for (size_t s = 0; s < group->sources.count; s++)
        qrt_visit_end(&r.run.visits[s]);
    qrt_free_gathered(&r.run);
    free(r.memory);
    return status;
}
