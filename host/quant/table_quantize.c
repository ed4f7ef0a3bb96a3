/* Makes a table from float weights, in one pass unless float16 scales turn out to harm it. */
#include "core/table.h"
#include "ops/packing.h"
#include "quant/survey.h"

#include <qrt/quantize.h>

/* Min/max scales and biases below this come from finite weights that a table can hold. */
#define TRUSTED_FLOAT_PARAM 0x1p117f
#define HALF_ONE 0x3C00
#define HALF_GREATEST 0x7BFF
#define HALF_OCTAVE 0x400

typedef struct packer {
    qrt_op *op;
    qrt_table *table;
    qrt_tensor *rows; /* The table's storage. */
    qrt_table_survey *survey;
    int64_t surveyed_rows;
} packer;

/* A float16 scale is surely fine if it is normal, not saturated, not the 1 that stands in for zero,
 * and at least 2^-8 of the bias. */
static bool has_doubtful_halves(const qrt_rows *rows, const qrt_row_run *run)
{
    const uint8_t *at = rows->data + (size_t)run->first * rows->row_bytes + rows->code_bytes;
    bool doubtful = false;
    for (int64_t i = 0; i < run->count; i++, at += rows->row_bytes) {
        int16_t halves[2];
        memcpy(halves, at, sizeof halves);
        const int bias = halves[1] & 0x7FFF;
        doubtful |= (halves[0] < QRT_MAX(bias - 8 * HALF_OCTAVE, 2 * HALF_OCTAVE)) |
                    (halves[0] == HALF_ONE) | (QRT_MAX(halves[0], bias) == HALF_GREATEST);
    }
    return doubtful;
}

/* Packed min/max rows show whether a survey could object, which spares most runs a second read. */
static bool needs_survey(const packer *p, const qrt_row_run *run)
{
    const qrt_rows *rows = p->table->rows;
    if (!rows->param_bytes || p->survey->params.rounding != QRT_ROUNDING_MINMAX)
        return true;
    return p->table->info.scale_dtype == QRT_FLOAT16 ? has_doubtful_halves(rows, run)
                                                     : rows->max_param >= TRUSTED_FLOAT_PARAM;
}

static qrt_status pack_run(qrt_stream *stream, const qrt_row_run *run, void *user)
{
    packer *p = user;
    qrt_tensor *rows;
    QRT_TRY(qrt_tensor_slice(p->rows, 0, run->first, run->first + run->count, &rows));
    const qrt_status status = qrt_op_run(stream, p->op, &run->weights, 1, &rows);
    qrt_tensor_release(rows);
    QRT_TRY(status);
    if (p->table->info.scale_dtype == QRT_FLOAT32)
        qrt_table_measure(p->table, run->first, run->count);
    if (!needs_survey(p, run))
        return QRT_OK;
    p->survey->rows = run->first;
    p->surveyed_rows += run->count;
    return qrt_survey_run(stream, run, p->survey);
}

static qrt_status fill(qrt_stream *stream, qrt_table_survey *survey, const qrt_tensor *weights,
                       qrt_table *table)
{
    const qrt_table_info *info = &table->info;
    const bool coded = qrt_dtype_in(info->dtype, QRT_ROW_CODES);
    const int64_t shape[] = {info->rows, coded ? (int64_t)info->row_bytes : info->dim};
    if (info->scale_dtype == QRT_FLOAT16) { /* Every finite float16 is within the trusted range. */
        table->rows->min_param = 0x1p-24f;
        table->rows->max_param = QRT_HALF_MAX;
    }
    packer p = {.table = table, .survey = survey};
    QRT_TRY(qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = coded ? QRT_UINT8 : info->dtype,
                                       .rank = 2, .shape = shape),
                            table->rows->data, &p.rows));
    qrt_status status =
        coded ? qrt_pack_rows_create(&survey->params, &p.op) : qrt_cast_create(info->dtype, &p.op);
    if (status == QRT_OK)
        status = qrt_walk_runs(stream, weights, pack_run, &p);
    qrt_op_release(p.op);
    qrt_tensor_release(p.rows);
    if (status != QRT_OK || survey->worst_harm == 0 || p.surveyed_rows == info->rows)
        return status;
    /* Harm is weighed against the steps of all the rows. */
    survey->rows = 0;
    memset(survey->steps, 0, sizeof survey->steps);
    return qrt_walk_runs(stream, weights, qrt_survey_run, survey);
}

/* Updates `params` to what the weights call for. The table is right only if that was no change. */
static qrt_status attempt(qrt_stream *stream, const qrt_tensor *weights, qrt_table_params *params,
                          qrt_table **out)
{
    qrt_table_survey *survey;
    QRT_TRY(qrt_table_survey_create(params, &survey));
    qrt_status status = qrt_table_alloc(weights->info.shape[0], weights->info.shape[1],
                                        survey->params.dtype, survey->params.scale_dtype, out);
    if (status == QRT_OK)
        status = fill(stream, survey, weights, *out);
    *params = *qrt_table_survey_params(survey);
    qrt_table_survey_release(survey);
    if (status != QRT_OK || (*out)->info.scale_dtype != params->scale_dtype) {
        qrt_table_release(*out);
        *out = NULL;
    }
    return status;
}

qrt_status qrt_table_quantize(qrt_stream *stream, const qrt_tensor *weights,
                              const qrt_table_params *params, qrt_table **out)
{
    QRT_CLEAR_OUT(out);
    QRT_CLAIM_STREAM(stream);
    QRT_REQUIRE(weights);
    qrt_table_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_check_weights(&weights->info, QRT_FLOATS));
    while (!*out)
        QRT_TRY(attempt(stream, weights, &p, out));
    return QRT_OK;
}
