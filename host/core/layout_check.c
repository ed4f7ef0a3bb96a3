#include "core/layout_check.h"

#include "core/dtype.h"
#include "core/float_mode.h"
#include "core/table.h"

#include <math.h>

/* A place where a row may keep its scale and bias. */
typedef struct placement {
    bool before_codes;
    qrt_dtype scale_dtype;
    const char *layout;
} placement;

static const placement placements[] = {
    {true, QRT_FLOAT16, "FBGEMM's tbe layout, which needs dim"},
    {false, QRT_FLOAT32, "the torch layout of 8 bits, or the native one with float32 scales"},
    {false, QRT_FLOAT16, "the torch layout of 4 or 2 bits, or the native one with float16 scales"},
};

/* Codes read as a scale look right in about one row of two, so fewer rows prove too little. */
enum { ENOUGH_ROWS = 16 };

typedef struct findings {
    int64_t odd;     /* Rows that no quantizer would write. */
    int64_t nonzero; /* Rows whose scale or bias is not zero. */
} findings;

static bool is_all_zero(const uint8_t *data, size_t bytes)
{
    return data[0] == 0 && memcmp(data, data + 1, bytes - 1) == 0;
}

static size_t param_bytes(const placement *place)
{
    return 2 * qrt_dtype_bytes(place->scale_dtype);
}

static findings examine(const qrt_tensor_info *rows, const placement *place)
{
    const size_t stride = (size_t)rows->shape[1], code_bytes = stride - param_bytes(place);
    const uint8_t *row = rows->data;
    findings found = {0};
    for (int64_t i = 0; i < rows->shape[0]; i++, row += stride) {
        float params[2];
        qrt_load_row_params(place->before_codes ? row : row + code_bytes, place->scale_dtype,
                            params);
        const float scale = params[0], bias = params[1];
        const uint8_t *codes = place->before_codes ? row + param_bytes(place) : row;
        const bool ignores_codes = bias + scale * UINT8_MAX == bias;
        found.odd += !isfinite(scale) || !isfinite(bias) || scale < 0 ||
                     (ignores_codes && !is_all_zero(codes, code_bytes));
        found.nonzero += scale != 0 || bias != 0;
    }
    return found;
}

static bool has_room(const qrt_tensor_info *rows, const placement *place)
{
    return rows->shape[1] > (int64_t)param_bytes(place);
}

static const placement *placement_that_fits(const qrt_tensor_info *rows)
{
    for (size_t i = 0; i < QRT_COUNTOF(placements); i++)
        if (has_room(rows, &placements[i]) && !examine(rows, &placements[i]).odd)
            return &placements[i];
    return NULL;
}

qrt_status qrt_check_layout(const qrt_tensor_info *rows, const qrt_packed_params *params)
{
    QRT_DEFAULT_FLOAT_MODE;
    const placement asked = {params->layout == QRT_LAYOUT_TBE, params->scale_dtype, NULL};
    /* Native rows of a stated dim are taken at their word, so that any table can be rebuilt. */
    if (!qrt_dtype_in(params->dtype, QRT_ROW_CODES) || !has_room(rows, &asked) ||
        (params->layout == QRT_LAYOUT_NATIVE && params->dim))
        return QRT_OK;

    const int64_t count = rows->shape[0];
    const findings found = examine(rows, &asked);
    const bool reads_padding = found.odd && !found.nonzero;
    if (!reads_padding && (count < ENOUGH_ROWS || found.odd < count / 4))
        return QRT_OK;
    const placement *fitting = placement_that_fits(rows);
    if (reads_padding)
        return qrt_fail(
            QRT_ERR_ARGUMENT,
            "in this layout every row has a scale and a bias of 0, though it has codes; "
            "the rows fit %s",
            fitting ? fitting->layout : "no layout, unless you cut off their padding");
    if (!fitting)
        return QRT_OK;
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "in this layout %" PRId64 " of %" PRId64 " rows have a scale that is negative, "
                    "not finite or too small to matter; the rows fit %s",
                    found.odd, count, fitting->layout);
}
