#include "core/sourced_table.h"

#define RUN_BYTES ((size_t)4 << 20)

qrt_status qrt_require_rows_in_memory(const qrt_table *table, const char *action)
{
    if (!table->rows->source)
        return QRT_OK;
    return qrt_fail(QRT_ERR_UNSUPPORTED,
                    "to %s, qrt needs its rows in memory, and this one reads them through a cache; "
                    "compact() reads them all",
                    action);
}

qrt_status qrt_read_source(const qrt_rows *rows,
                           qrt_status (*take)(void *user, size_t first, size_t count,
                                              const uint8_t *data),
                           void *user)
{
    const size_t all = (size_t)rows->count, step = QRT_MIN(RUN_BYTES / rows->row_bytes + 1, all);
    int32_t *numbers = qrt_malloc(step, sizeof *numbers + rows->row_bytes);
    if (!numbers)
        return QRT_ERR_MEMORY;
    qrt_source_visit visit;
    qrt_status status = qrt_visit_begin(rows->source, &visit);
    visit.rows = numbers;
    visit.to = (uint8_t *)(numbers + step);
    for (size_t first = 0; status == QRT_OK && first < all; first += step) {
        visit.count = QRT_MIN(step, all - first);
        for (size_t i = 0; i < visit.count; i++)
            numbers[i] = (int32_t)(first + i);
        status = qrt_fetch_uncached(&visit);
        if (status == QRT_OK)
            status = take(user, first, visit.count, visit.to);
    }
    qrt_visit_end(&visit);
    free(numbers);
    return status;
}

static qrt_status copy_run(void *user, size_t first, size_t count, const uint8_t *data)
{
    const qrt_rows *to = user;
    memcpy(to->data + first * to->row_bytes, data, count * to->row_bytes);
    return QRT_OK;
}

qrt_status qrt_copy_from_source(const qrt_table *table, qrt_table **out)
{
    const qrt_rows *from = table->rows;
    qrt_table parts = qrt_table_parts(table);
    QRT_TRY(qrt_rows_create(from->count, 0, from->code_bytes, from->param_bytes, &parts.rows));
    qrt_status status = qrt_read_source(from, copy_run, parts.rows);
    qrt_source_magnitudes(from->source, &parts.rows->min_param, &parts.rows->max_param);
    if (status == QRT_OK)
        status = qrt_table_assemble(&parts, out);
    qrt_rows_release(parts.rows);
    return status;
}

void qrt_table_view_over(const qrt_table_info *form, uint8_t *data, qrt_table_view *view)
{
    const size_t code_bytes = qrt_code_bytes(form->dtype, form->dim);
    const size_t row_bytes = qrt_row_bytes(form->dtype, form->scale_dtype, form->dim);
    view->home = (qrt_store){.data = data, .capacity = (size_t)form->rows, .row_bytes = row_bytes};
    view->rows = (qrt_rows){.map = {.home = data, .stride = row_bytes},
                            .data = data,
                            .count = form->rows,
                            .row_bytes = row_bytes,
                            .code_bytes = code_bytes,
                            .param_bytes = row_bytes - code_bytes,
                            .min_param = 1,
                            .home = &view->home};
    view->table = (qrt_table){.info = *form, .rows = &view->rows};
    qrt_table_info *info = &view->table.info;
    info->row_bytes = row_bytes;
    info->data = data;
    info->index_count = form->rows;
    info->default_row = -1;
}
