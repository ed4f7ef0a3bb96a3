#include "runtime/spread/table_plan.h"

#include "backends/backend.h"
#include "backends/mirror_shape.h"
#include "core/text.h"
#include "runtime/spread/bin_packing.h"

/* A table that no sample was seen to use is still better off on a GPU. */
#define MIN_LOOKUPS 1e-6
#define MAX_LOOKUPS 1e12
#define LINE_BYTES 96
#define NUMBER_BYTES 22

/* Tables are packed as items, of which several tables may share one. */
typedef struct draft {
    size_t table_count, item_count, gpu_count;
    qrt_pack_item *items;
    size_t *item_of; /* The item of each table. */
    qrt_pack_bin bins[QRT_MAX_GPUS];
    uint64_t budgets[QRT_MAX_GPUS];
} draft;

static qrt_status start_draft(draft *d, size_t table_count, size_t gpu_count)
{
    *d = (draft){.table_count = table_count, .gpu_count = gpu_count};
    d->items = qrt_calloc(table_count, sizeof *d->items + sizeof *d->item_of);
    if (!d->items)
        return QRT_ERR_MEMORY;
    d->item_of = (size_t *)(d->items + table_count);
    return QRT_OK;
}

static qrt_pack_item *add_item(draft *d, uint64_t bytes)
{
    d->items[d->item_count] = (qrt_pack_item){.bytes = bytes, .bin = QRT_NO_BIN};
    return &d->items[d->item_count++];
}

/* An item's worth is the bytes that the CPU need not read. Its load is the time that placement
 * predicts for one sample on a typical GPU, with the indices and sums on the bus. */
static void add_table(draft *d, size_t table, size_t row_bytes, int64_t dim, double lookups)
{
    qrt_pack_item *item = &d->items[d->item_of[table] = d->item_count - 1];
    const double traffic = QRT_MAX(lookups, MIN_LOOKUPS) * (double)row_bytes;
    item->worth += traffic;
    const qrt_work work = {.bytes = traffic, .rows = lookups, .values = lookups * (double)dim};
    const double moved = lookups * sizeof(int64_t) + (double)dim * sizeof(float);
    item->load += qrt_predict_seconds(&qrt_typical_gpu_costs, &work) +
                  moved / qrt_typical_gpu_costs.transfer_bytes_per_second;
}

static void add_size(qrt_text *text, double bytes)
{
    static const char *const units[] = {" B", "kB", "MB", "GB", "TB", "PB"};
    size_t unit = 0;
    while (bytes >= 999.95 && unit + 1 < QRT_COUNTOF(units)) {
        bytes /= 1000;
        unit++;
    }
    qrt_text_add(text, " %7.1f %s", bytes, units[unit]);
}

/* "0, 3-7, 9" */
static void add_members(qrt_text *text, const qrt_table_plan *plan, int gpu)
{
    const char *separator = "  ";
    for (size_t i = 0; i < plan->table_count; i++) {
        if (plan->gpus[i] != gpu)
            continue;
        qrt_text_add(text, "%s%zu", separator, i);
        const size_t first = i;
        while (i + 1 < plan->table_count && plan->gpus[i + 1] == gpu)
            i++;
        if (i > first)
            qrt_text_add(text, "-%zu", i);
        separator = ", ";
    }
}

static void add_line(qrt_text *text, const draft *d, const qrt_table_plan *plan, int gpu)
{
    double bytes = 0, traffic = 0, all_traffic = 0;
    for (const qrt_pack_item *item = d->items; item < d->items + d->item_count; item++) {
        all_traffic += item->worth;
        traffic += item->bin == gpu ? item->worth : 0;
        bytes += item->bin == gpu ? (double)item->bytes : 0;
    }
    if (gpu == QRT_NO_BIN)
        qrt_text_add(text, "%-9s", "cpu");
    else
        qrt_text_add(text, "opencl:%-2d", gpu);
    add_size(text, bytes);
    if (gpu == QRT_NO_BIN)
        qrt_text_add(text, "%11s", "");
    else
        add_size(text, (double)d->budgets[gpu]);
    qrt_text_add(text, " %7.1f%%", 100 * traffic / all_traffic);
    add_members(text, plan, gpu);
    qrt_text_add(text, "\n");
}

static qrt_status write_up(const draft *d, qrt_table_plan **out)
{
    const size_t text_bytes = (d->gpu_count + 2) * LINE_BYTES + d->table_count * NUMBER_BYTES;
    qrt_table_plan *plan = qrt_malloc(1, sizeof *plan + d->table_count * sizeof(int) + text_bytes);
    if (!plan)
        return QRT_ERR_MEMORY;
    plan->table_count = d->table_count;
    plan->text = (char *)(plan->gpus + d->table_count);
    for (size_t i = 0; i < d->table_count; i++)
        plan->gpus[i] = d->items[d->item_of[i]].bin;
    qrt_text text = qrt_text_over(plan->text, text_bytes);
    qrt_text_add(&text, "%-9s %10s %10s %8s  tables\n", "device", "size", "budget", "traffic");
    for (size_t gpu = 0; gpu < d->gpu_count; gpu++)
        add_line(&text, d, plan, (int)gpu);
    add_line(&text, d, plan, QRT_NO_BIN);
    *out = plan;
    return QRT_OK;
}

/* Packs the draft and frees it, or only frees it if `status` is an error. */
static qrt_status conclude(draft *d, qrt_status status, qrt_table_plan **out)
{
    if (status == QRT_OK)
        status = qrt_pack(d->items, d->item_count, d->bins, d->gpu_count);
    if (status == QRT_OK)
        status = write_up(d, out);
    free(d->items);
    return status;
}

qrt_status qrt_check_lookups(double lookups, size_t table)
{
    if (lookups >= 0 && lookups <= MAX_LOOKUPS)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT, "table %zu has %g lookups; it must have 0 to %g", table,
                    lookups, MAX_LOOKUPS);
}

static qrt_status describe_table(draft *d, size_t i, qrt_described_table table)
{
    QRT_TRY(qrt_check_lookups(table.lookups, i));
    qrt_status status = qrt_settle_table_dtypes(&table.dtype, &table.scale_dtype);
    if (status == QRT_OK)
        status = qrt_check_table_size(table.rows, table.dim);
    if (status != QRT_OK)
        return qrt_fail(status, "table %zu: %s", i, qrt_last_error());
    const qrt_rows rows = {.count = table.rows,
                           .code_bytes = qrt_code_bytes(table.dtype, table.dim),
                           .param_bytes = 2 * qrt_dtype_bytes(table.scale_dtype)};
    add_item(d, qrt_shape_of_rows(&rows, table.dtype).bytes);
    add_table(d, i, rows.code_bytes + rows.param_bytes, table.dim, table.lookups);
    return QRT_OK;
}

static qrt_status describe_gpu(draft *d, size_t i, const qrt_described_gpu *gpu)
{
    if (gpu->speed != 0 && !(gpu->speed >= 1e-100 && gpu->speed <= 1e100))
        return qrt_fail(QRT_ERR_ARGUMENT, "GPU %zu has speed %g; it must be 1e-100 to 1e100, or 0",
                        i, gpu->speed);
    const bool is_default = !gpu->budget_bytes || gpu->budget_bytes == QRT_DEFAULT_BUDGET;
    d->budgets[i] = is_default ? qrt_default_table_budget(gpu->memory_bytes)
                               : QRT_MIN(gpu->budget_bytes, gpu->memory_bytes);
    d->bins[i] = (qrt_pack_bin){d->budgets[i], gpu->speed != 0 ? gpu->speed : 1};
    return QRT_OK;
}

qrt_status qrt_table_plan_create(const qrt_described_table *tables, size_t table_count,
                                 const qrt_described_gpu *gpus, size_t gpu_count,
                                 qrt_table_plan **out)
{
    QRT_CLEAR_OUT(out);
    QRT_TRY(qrt_check_table_count(table_count));
    QRT_REQUIRE(tables);
    if (gpu_count > QRT_MAX_GPUS)
        return qrt_fail(QRT_ERR_ARGUMENT, "there are %zu GPUs; the limit is %d", gpu_count,
                        QRT_MAX_GPUS);
    if (gpu_count)
        QRT_REQUIRE(gpus);
    draft d;
    qrt_status status = start_draft(&d, table_count, gpu_count);
    for (size_t i = 0; i < table_count && status == QRT_OK; i++)
        status = describe_table(&d, i, tables[i]);
    for (size_t i = 0; i < gpu_count && status == QRT_OK; i++)
        status = describe_gpu(&d, i, &gpus[i]);
    return conclude(&d, status, out);
}

typedef struct feature {
    const qrt_table *table;
    size_t position;
} feature;

static int by_storage(const void *a, const void *b)
{
    const qrt_table *left = ((const feature *)a)->table, *right = ((const feature *)b)->table;
    const bool same_rows = left->rows == right->rows;
    const uintptr_t x = (uintptr_t)(same_rows ? qrt_index_of(left) : left->rows);
    const uintptr_t y = (uintptr_t)(same_rows ? qrt_index_of(right) : right->rows);
    return (x > y) - (x < y);
}

/* Notes one block of rows in the draft's last item. `missing` counts what each GPU lacks. */
static void add_block(draft *d, const qrt_gpu_set *set, const qrt_device_cache *copies,
                      uint64_t bytes, uint64_t *missing)
{
    qrt_pack_item *item = &d->items[d->item_count - 1];
    for (size_t gpu = 0; gpu < set->count; gpu++) {
        if (!qrt_gpu_set_has(set, gpu))
            continue;
        const bool is_there = qrt_cache_find(copies, set->devices[gpu]);
        if (is_there && !item->bytes && item->bin == QRT_NO_BIN)
            item->bin = (int)gpu;
        if (is_there)
            continue;
        missing[gpu] += bytes;
        /* A new mapping or update follows the rows if it can. */
        if (item->bin == (int)gpu && bytes <= d->bins[gpu].room)
            d->bins[gpu].room -= bytes;
        else if (item->bin == (int)gpu)
            item->bin = QRT_NO_BIN;
    }
    item->bytes += bytes;
}

static void add_rows(draft *d, const qrt_gpu_set *set, const qrt_rows *rows, qrt_mirror_shape shape,
                     uint64_t *missing)
{
    add_block(d, set, &rows->home->copies, shape.bytes, missing);
    if (!rows->log)
        return;
    add_block(d, set, &rows->log->copies, qrt_shape_of_log(rows, shape).bytes, missing);
    add_block(d, set, &rows->mirrors, qrt_directory_bytes(rows), missing);
}

/* Adds the features that share rows with `*first`, which is the first of them in a sorted list. */
static void add_sharers(draft *d, const feature *first, const feature *end, const double *lookups,
                        const qrt_gpu_set *set, uint64_t *missing)
{
    const qrt_table *owner = first->table;
    add_item(d, 0);
    add_rows(d, set, owner->rows, qrt_shape_of_rows(owner->rows, owner->info.dtype), missing);
    for (const feature *f = first; f < end && f->table->rows == owner->rows; f++) {
        const qrt_rows *mapping = qrt_index_of(f->table);
        if (mapping && (f == first || mapping != qrt_index_of(f[-1].table)))
            add_rows(d, set, mapping, qrt_shape_of_index(mapping), missing);
        add_table(d, f->position, owner->info.row_bytes, owner->info.dim,
                  lookups ? lookups[f->position] : 1);
    }
}

/* Items take the order of the group's tables, so that addresses do not decide a plan. */
static qrt_status add_group(draft *d, const qrt_group_op *group, const double *lookups,
                            const qrt_gpu_set *set, uint64_t *missing)
{
    const size_t count = d->table_count;
    feature *list = qrt_malloc(count, sizeof *list + sizeof(feature *));
    if (!list)
        return QRT_ERR_MEMORY;
    const feature **first_sharer = (const feature **)(list + count);
    for (size_t i = 0; i < count; i++) {
        list[i] = (feature){qrt_group_table(group, i), i};
        d->item_of[i] = SIZE_MAX;
    }
    qsort(list, count, sizeof *list, by_storage);
    for (const feature *f = list, *first = list; f < list + count; f++)
        first_sharer[f->position] = first = f->table->rows == first->table->rows ? first : f;
    for (size_t i = 0; i < count; i++)
        if (d->item_of[i] == SIZE_MAX)
            add_sharers(d, first_sharer[i], list + count, lookups, set, missing);
    free(list);
    return QRT_OK;
}

/* Gives every table to the fastest GPU that has room for all that it lacks, if there is one. */
static void try_one_gpu(draft *d, const qrt_gpu_set *set, const uint64_t *missing)
{
    int best = QRT_NO_BIN;
    for (size_t gpu = 0; gpu < set->count; gpu++)
        if (qrt_gpu_set_has(set, gpu) && missing[gpu] <= set->room[gpu] &&
            (best == QRT_NO_BIN || set->speed[gpu] > set->speed[best]))
            best = (int)gpu;
    for (size_t i = 0; i < d->item_count && best != QRT_NO_BIN; i++)
        d->items[i].bin = best;
}

qrt_status qrt_plan_group(const qrt_group_op *group, const double *lookups, const qrt_gpu_set *set,
                          bool must_spread, qrt_table_plan **out)
{
    draft d;
    QRT_TRY(start_draft(&d, group->tables.count, set->count));
    for (size_t gpu = 0; gpu < set->count; gpu++) {
        const bool usable = qrt_gpu_set_has(set, gpu);
        d.bins[gpu] = (qrt_pack_bin){usable ? set->room[gpu] : 0, usable ? set->speed[gpu] : 1};
        d.budgets[gpu] = usable ? set->devices[gpu]->table_budget : 0;
    }
    uint64_t missing[QRT_MAX_GPUS] = {0};
    const qrt_status status = add_group(&d, group, lookups, set, missing);
    if (status == QRT_OK && !must_spread)
        try_one_gpu(&d, set, missing);
    return conclude(&d, status, out);
}

int qrt_table_plan_gpu(const qrt_table_plan *plan, size_t table)
{
    return plan && table < plan->table_count ? plan->gpus[table] : QRT_NO_BIN;
}

const char *qrt_table_plan_text(const qrt_table_plan *plan)
{
    return plan ? plan->text : NULL;
}

void qrt_table_plan_release(qrt_table_plan *plan)
{
    free(plan);
}

qrt_status qrt_device_set_table_budget(qrt_context *context, const char *device, uint64_t bytes)
{
    QRT_REQUIRE(context);
    qrt_device *named = NULL;
    if (device)
        QRT_TRY(qrt_context_opencl_device(context, device, &named));
    for (size_t i = QRT_FIRST_OPENCL_INDEX; i < qrt_device_count(context); i++) {
        qrt_device *each = context->devices[i];
        const uint64_t memory = each->info.memory_bytes;
        if (!named || each == named)
            each->table_budget = bytes == QRT_DEFAULT_BUDGET ? qrt_default_table_budget(memory)
                                                             : QRT_MIN(bytes, memory);
    }
    context->revision++;
    return QRT_OK;
}
