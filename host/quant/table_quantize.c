/* Makes a table from float weights, in one pass unless float16 scales turn out to harm it. */
#include "core/table.h"
#include "ops/packing.h"
#include "quant/survey.h"

#include <qrt/quantize.h>

typedef struct packer {
    qrt_op *op;
    qrt_table *table;
    qrt_tensor *rows; /* The table's storage. */
    size_t input_count;
} packer;

static qrt_status pack_run(qrt_stream *stream, const qrt_row_run *run, void *user)
{
    const packer *p = user;
    qrt_tensor *rows;
    QRT_TRY(qrt_tensor_slice(p->rows, 0, run->first, run->first + run->count, &rows));
    const qrt_status status = qrt_op_run(stream, p->op, (qrt_tensor *[]){run->weights, run->ranges},
                                         p->input_count, &rows);
    qrt_tensor_release(rows);
    if (status == QRT_OK && p->table->rows->param_bytes)
        qrt_table_measure(p->table, run->first, run->count);
    return status;
}

static qrt_status fill(qrt_stream *stream, qrt_table_survey *survey, const qrt_tensor *weights,
                       qrt_table *table)
{
    const qrt_table_info *info = &table->info;
    const bool coded = qrt_dtype_in(info->dtype, QRT_ROW_CODES);
    const int64_t shape[] = {info->rows, coded ? (int64_t)info->row_bytes : info->dim};
    packer p = {.table = table, .input_count = coded ? 2 : 1};
    QRT_TRY(qrt_tensor_wrap(QRT_PARAMS(qrt_tensor_params, .dtype = coded ? QRT_UINT8 : info->dtype,
                                       .rank = 2, .shape = shape),
                            table->rows->data, &p.rows));
    qrt_status status =
        coded ? qrt_pack_rows_create(&survey->params, &p.op) : qrt_cast_create(info->dtype, &p.op);
    if (status == QRT_OK)
        status = qrt_survey_walk(stream, survey, weights, pack_run, &p);
    qrt_op_release(p.op);
    qrt_tensor_release(p.rows);
    return status;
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
    QRT_REQUIRE(stream);
    QRT_REQUIRE(weights);
    qrt_table_params p;
    QRT_TRY(qrt_read_params(params, &p, sizeof p));
    QRT_TRY(qrt_check_weights(&weights->info, QRT_FLOATS));
    while (!*out)
        QRT_TRY(attempt(stream, weights, &p, out));
    return QRT_OK;
}
