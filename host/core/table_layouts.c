/* Tables to and from the row layouts of other libraries. */
#include "core/float_mode.h"
#include "core/layout_check.h"
#include "core/sourced_table.h"
#include "core/tensor.h"

#include <math.h>

/* Where a layout keeps the parts of a row. */
typedef struct row_layout {
    qrt_dtype scale_dtype;
    size_t codes_at, params_at, stride;
} row_layout;

static const char *const layout_names[] = {"native", "torch", "tbe"};

/* Replaces the scale dtype, unless the layout is the native one. */
static qrt_status layout_scale_dtype(qrt_layout layout, qrt_dtype dtype, qrt_dtype *scale_dtype)
{
    if ((size_t)layout >= QRT_COUNTOF(layout_names))
        return qrt_fail(QRT_ERR_ARGUMENT, "the layout is %d; it must be a qrt_layout", (int)layout);
    const bool coded = qrt_dtype_in(dtype, QRT_ROW_CODES);
    if (layout == QRT_LAYOUT_TORCH && !coded)
        return qrt_fail(QRT_ERR_ARGUMENT, "the torch layout holds 8, 4 or 2 bits, not %s",
                        qrt_dtype_name(dtype));
    if (layout == QRT_LAYOUT_TORCH)
        *scale_dtype = qrt_default_scale_dtype(dtype);
    else if (layout == QRT_LAYOUT_TBE && coded)
        *scale_dtype = QRT_FLOAT16;
    return QRT_OK;
}

static row_layout describe(qrt_layout layout, qrt_dtype scale_dtype, size_t code_bytes,
                           size_t stride)
{
    if (layout == QRT_LAYOUT_TBE)
        return (row_layout){scale_dtype, 2 * qrt_dtype_bytes(scale_dtype), 0, stride};
    return (row_layout){scale_dtype, 0, code_bytes, stride};
}

static row_layout native_layout(const qrt_table *table)
{
    return describe(QRT_LAYOUT_NATIVE, table->info.scale_dtype, table->rows->code_bytes,
                    table->rows->row_bytes);
}

/* Returns whether the scale and bias were stored exactly. */
static bool store_params(uint8_t *at, qrt_dtype scale_dtype, const float params[2])
{
    if (scale_dtype == QRT_FLOAT32) {
        memcpy(at, params, 2 * sizeof(float));
        return true;
    }
    const uint16_t halves[2] = {qrt_float_to_half(params[0]), qrt_float_to_half(params[1])};
    memcpy(at, halves, sizeof halves);
    return qrt_half_to_float(halves[0]) == params[0] && qrt_half_to_float(halves[1]) == params[1];
}

/* Returns the first of `count` rows whose scale or bias would change, or else `count`. */
static int64_t move_rows(const qrt_rows *shape, int64_t count, const uint8_t *from,
                         const row_layout *source, uint8_t *to, const row_layout *target)
{
    for (int64_t row = 0; row < count; row++, from += source->stride, to += target->stride) {
        memcpy(to + target->codes_at, from + source->codes_at, shape->code_bytes);
        if (source->scale_dtype == target->scale_dtype) {
            memcpy(to + target->params_at, from + source->params_at, shape->param_bytes);
            continue;
        }
        float params[2];
        qrt_load_row_params(from + source->params_at, source->scale_dtype, params);
        if (!store_params(to + target->params_at, target->scale_dtype, params))
            return row;
    }
    return count;
}

/* Allocates a table whose rows take `row_bytes` each, of which `other_bytes` are not codes. */
static qrt_status alloc_for_rows(const qrt_tensor_info *rows, size_t other_bytes, bool padded,
                                 const qrt_packed_params *p, qrt_table **out)
{
    const int64_t room = rows->shape[1] - (int64_t)other_bytes;
    const int64_t dim = p->dim ? p->dim : room * 8 / qrt_dtype_bits(p->dtype);
    if (room < 1)
        return qrt_fail(QRT_ERR_ARGUMENT, "rows have %" PRId64 " bytes; they need more than %zu",
                        rows->shape[1], other_bytes);
    const int64_t needed =
        dim < 1 || dim > QRT_MAX_DIM ? room : (int64_t)qrt_code_bytes(p->dtype, dim);
    if (padded ? room < needed : room != needed)
        return qrt_fail(
            QRT_ERR_ARGUMENT, "rows have %" PRId64 " bytes; %" PRId64 " values of %s take %" PRId64,
            rows->shape[1], dim, qrt_dtype_name(p->dtype), needed + (int64_t)other_bytes);
    return qrt_table_alloc(rows->shape[0], dim, p->dtype, p->scale_dtype, out);
}

qrt_status qrt_table_from_packed(const qrt_tensor *rows, const qrt_packed_params *params,
                                 qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    qrt_packed_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    const qrt_dtype asked = p.scale_dtype;
    QRT_TRY(qrt_settle_table_dtypes(&p.dtype, &p.scale_dtype));
    QRT_TRY(layout_scale_dtype(p.layout, p.dtype, &p.scale_dtype));
    if (asked != QRT_DTYPE_DEFAULT && asked != p.scale_dtype)
        return qrt_fail(QRT_ERR_ARGUMENT, "the scale dtype is %s; the %s layout of %s has %s",
                        qrt_dtype_name(asked), layout_names[p.layout], qrt_dtype_name(p.dtype),
                        qrt_dtype_name(p.scale_dtype));
    if (p.layout == QRT_LAYOUT_TBE && !p.dim)
        return qrt_fail(QRT_ERR_ARGUMENT, "the tbe layout needs dim, since its rows may be padded");

    qrt_tensor *packed;
    QRT_TRY(qrt_tensor_host_array("the array of rows", rows, 2, QRT_SET(QRT_UINT8), &packed));
    qrt_status status = qrt_check_layout(&packed->info, &p);
    if (status == QRT_OK)
        status = alloc_for_rows(&packed->info, 2 * qrt_dtype_bytes(p.scale_dtype),
                                p.layout == QRT_LAYOUT_TBE, &p, out);
    if (status == QRT_OK) {
        qrt_rows *storage = (*out)->rows;
        const row_layout source =
            describe(p.layout, p.scale_dtype, storage->code_bytes, (size_t)packed->info.shape[1]);
        const row_layout target = native_layout(*out);
        move_rows(storage, storage->count, packed->info.data, &source, storage->data, &target);
    }
    qrt_tensor_release(packed);
    QRT_TRY(status);
    return qrt_table_seal(out);
}

qrt_status qrt_table_to_packed(const qrt_table *table, qrt_layout layout, size_t row_alignment,
                               qrt_tensor **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    QRT_REQUIRE(table);
    QRT_TRY(qrt_require_rows_in_memory(table, "pack a table"));
    const qrt_table_info *info = &table->info;
    qrt_dtype scale_dtype = info->scale_dtype;
    QRT_TRY(layout_scale_dtype(layout, info->dtype, &scale_dtype));
    const int bits = qrt_dtype_bits(info->dtype);
    if (layout == QRT_LAYOUT_TORCH && info->dim * bits % 8)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "dim is %" PRId64 "; at %d bits the torch layout needs a multiple of %d",
                        info->dim, bits, 8 / bits);
    if (row_alignment > (layout == QRT_LAYOUT_TBE ? 4096 : 1))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the row alignment is %zu; tbe rows allow up to 4096, and others have none",
                        row_alignment);

    const size_t used = qrt_row_bytes(info->dtype, scale_dtype, info->dim);
    const row_layout source = native_layout(table);
    const row_layout target = describe(layout, scale_dtype, table->rows->code_bytes,
                                       qrt_round_up(used, QRT_MAX(row_alignment, 1)));
    const int64_t shape[] = {info->rows, (int64_t)target.stride};
    QRT_TRY(qrt_tensor_create(
        QRT_PARAMS(qrt_tensor_params, .dtype = QRT_UINT8, .rank = 2, .shape = shape), out));
    if (target.stride > used)
        memset((*out)->info.data, 0, qrt_form_bytes(&(*out)->info));
    const qrt_row_map *map = &table->rows->map;
    int64_t row = 0;
    for (int64_t end = 0; row == end && row < info->rows;) {
        end += (int64_t)qrt_run_length(map, (size_t)row, (size_t)info->rows);
        row += move_rows(table->rows, end - row, qrt_row_at(map, (size_t)row), &source,
                         (uint8_t *)(*out)->info.data + (size_t)row * target.stride, &target);
    }
    if (row == info->rows)
        return QRT_OK;
    qrt_tensor_release(*out);
    *out = NULL;
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "the %s layout has float16 scales, which cannot hold the float32 scale and "
                    "bias of row %" PRId64 "; make the table with float16 scales to export it",
                    layout_names[layout], row);
}

static qrt_status join_codes(qrt_tensor *const parts[3], const qrt_packed_params *p,
                             qrt_table **out)
{
    const qrt_tensor_info *codes = &parts[0]->info;
    if (parts[1]->info.count != codes->shape[0] || parts[2]->info.count != codes->shape[0])
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "there are %" PRId64 " scales and %" PRId64 " zero points for %" PRId64
                        " rows; each row needs one of each",
                        parts[1]->info.count, parts[2]->info.count, codes->shape[0]);
    QRT_TRY(alloc_for_rows(codes, 0, false, p, out));
    const qrt_rows *rows = (*out)->rows;
    const float *scales = parts[1]->info.data, *zero_points = parts[2]->info.data;
    for (size_t i = 0; i < (size_t)rows->count; i++) {
        uint8_t *row = rows->data + i * rows->row_bytes;
        memcpy(row, (const uint8_t *)codes->data + i * rows->code_bytes, rows->code_bytes);
        store_params(row + rows->code_bytes, p->scale_dtype,
                     (const float[]){scales[i], -zero_points[i] * scales[i]});
    }
    return qrt_table_seal(out);
}

qrt_status qrt_table_from_codes(const qrt_tensor *codes, const qrt_codes_params *params,
                                qrt_table **out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_CLEAR_OUT(out);
    qrt_codes_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    qrt_packed_params packed = {
        .dtype = p.dtype, .scale_dtype = p.scale_dtype ? p.scale_dtype : QRT_FLOAT32, .dim = p.dim};
    QRT_TRY(qrt_settle_table_dtypes(&packed.dtype, &packed.scale_dtype));

    const qrt_dtype_set floats = QRT_SET(QRT_FLOAT32);
    qrt_tensor *parts[3] = {0};
    qrt_status status =
        qrt_tensor_host_array("the array of codes", codes, 2, QRT_SET(QRT_UINT8), &parts[0]);
    if (status == QRT_OK)
        status = qrt_tensor_host_array("the array of scales", p.scales, 1, floats, &parts[1]);
    if (status == QRT_OK)
        status =
            qrt_tensor_host_array("the array of zero points", p.zero_points, 1, floats, &parts[2]);
    if (status == QRT_OK)
        status = join_codes(parts, &packed, out);
    for (size_t i = 0; i < QRT_COUNTOF(parts); i++)
        qrt_tensor_release(parts[i]);
    return status;
}
