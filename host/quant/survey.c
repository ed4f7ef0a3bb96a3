#include "quant/survey.h"

#include "core/float_mode.h"
#include "core/half.h"
#include "ops/packing.h"

#include <float.h>
#include <math.h>

/* scale * code must stay finite. */
#define GREATEST_CODED_WEIGHT 0x1p126f
#define BFLOAT_MAX 0x1.FEp127f
/* An error this far below the median row's step is lost among the table's other errors. */
#define NEGLIGIBLE_SHARE 0.125f
/* A constant row has no step, and is well kept within this share of its value. */
#define CONSTANT_ROW_STEP 0x1p-8f

qrt_status qrt_table_survey_create(const qrt_table_params *params, qrt_table_survey **out)
{
    QRT_CLEAR_OUT(out);
    qrt_table_params given, settled;
    QRT_TRY(qrt_read_params(params, &given, sizeof given));
    QRT_TRY(qrt_settle_table_params(params, &settled));
    qrt_table_survey *survey = qrt_calloc(1, sizeof *survey);
    if (!survey)
        return QRT_ERR_MEMORY;
    survey->params = settled;
    survey->chooses_scale_dtype = !given.scale_dtype && settled.scale_dtype == QRT_FLOAT16;
    const qrt_status status = qrt_row_range_create(&survey->row_range);
    if (status == QRT_OK)
        *out = survey;
    else
        free(survey);
    return status;
}

void qrt_table_survey_release(qrt_table_survey *survey)
{
    if (survey)
        qrt_op_release(survey->row_range);
    free(survey);
}

static float greatest_weight(const qrt_table_survey *survey)
{
    switch (survey->params.dtype) {
    case QRT_FLOAT32:
        return FLT_MAX;
    case QRT_FLOAT16:
        return QRT_HALF_MAX;
    case QRT_BFLOAT16:
        return BFLOAT_MAX;
    default:
        return GREATEST_CODED_WEIGHT;
    }
}

/* Names the first weight of the run's row that is past the limit. */
static qrt_status refuse_weight(qrt_stream *stream, const qrt_table_survey *survey,
                                const qrt_row_run *run, int64_t row)
{
    qrt_tensor *view, *copy;
    QRT_TRY(qrt_tensor_slice(run->weights, 0, row, row + 1, &view));
    const qrt_status status = qrt_tensor_to(stream, view, "cpu", &copy);
    qrt_tensor_release(view);
    QRT_TRY(status);
    const float *x = copy->info.data, limit = greatest_weight(survey);
    int64_t column = 0;
    while (column + 1 < copy->info.count && fabsf(x[column]) <= limit)
        column++;
    const float value = x[column];
    qrt_tensor_release(copy);
    row += survey->rows;
    if (!isfinite(value))
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "weights[%" PRId64 ", %" PRId64
                        "] is %s; weights must be finite in float32",
                        row, column, isnan(value) ? "NaN" : "infinite");
    return qrt_fail(QRT_ERR_ARGUMENT,
                    "weights[%" PRId64 ", %" PRId64 "] is %g; a %s table holds magnitudes up to %g",
                    row, column, value, qrt_dtype_name(survey->params.dtype), limit);
}

/* A bound on what rounding the scale and bias to float16 adds to the error of a row. */
static float half_error(float low, float high, float top)
{
    const float bias = qrt_half_to_float(qrt_float_to_half(low));
    const float scale = (high - bias) / top;
    if (fabsf(low) > QRT_HALF_MAX || fabsf(scale) > QRT_HALF_MAX)
        return INFINITY;
    const float scale_error = fabsf(qrt_half_to_float(qrt_float_to_half(scale)) - scale) * top;
    /* A constant row's scale makes up for the rounding of its bias. */
    return low == high ? scale_error : fabsf(bias - low) + scale_error;
}

static qrt_status weigh_rows(qrt_table_survey *survey, const float *ranges, int64_t count)
{
    const float top = (float)qrt_dtypes[survey->params.dtype].highest, per_step = 1 / top;
    for (int64_t i = 0; i < count; i++) {
        const float low = ranges[2 * i], high = ranges[2 * i + 1];
        const float step = low == high ? fabsf(low) * CONSTANT_ROW_STEP : (high - low) * per_step;
        survey->steps[qrt_float_bits(step) >> 23 & 0xFF]++;
        /* Nearly every row passes here, without being rounded. */
        if (step > fabsf(low) * 0x1p-9f + 0x1p-14f && step + fabsf(low) < QRT_HALF_MAX)
            continue;
        const float error = half_error(low, high, top);
        if (isinf(error) && !survey->chooses_scale_dtype)
            return qrt_fail(QRT_ERR_ARGUMENT,
                            "row %" PRId64 " spans %g to %g, which float16 scales cannot describe; "
                            "use float32 scales",
                            survey->rows + i, low, high);
        if (error > step / 2 && error > survey->worst_harm)
            survey->worst_harm = error;
    }
    return QRT_OK;
}

static qrt_status add_ranges(qrt_stream *stream, qrt_table_survey *survey, const qrt_row_run *run,
                             const float *ranges)
{
    const float limit = greatest_weight(survey);
    int within = 1;
    for (int64_t i = 0; i < 2 * run->count; i++)
        within &= fabsf(ranges[i]) <= limit;
    for (int64_t i = 0; !within; i++)
        if (!(fabsf(ranges[i]) <= limit))
            return refuse_weight(stream, survey, run, i / 2);
    if (survey->chooses_scale_dtype || survey->params.scale_dtype == QRT_FLOAT16)
        QRT_TRY(weigh_rows(survey, ranges, run->count));
    survey->rows += run->count;
    return QRT_OK;
}

qrt_status qrt_survey_run(qrt_stream *stream, const qrt_row_run *run, void *survey)
{
    qrt_form form;
    qrt_tensor *ranges;
    qrt_form_init(&form, QRT_FLOAT32, 2, (const int64_t[]){run->count, 2});
    QRT_TRY(qrt_form_row_major(&form));
    QRT_TRY(qrt_stream_tensor(stream, NULL, &form, &ranges));
    qrt_status status =
        qrt_op_run(stream, ((qrt_table_survey *)survey)->row_range, &run->weights, 1, &ranges);
    if (status == QRT_OK)
        status = add_ranges(stream, survey, run, ranges->info.data);
    qrt_tensor_release(ranges);
    return status;
}

qrt_status qrt_table_survey_add(qrt_stream *stream, qrt_table_survey *survey,
                                const qrt_tensor *weights)
{
    QRT_CLAIM_STREAM(stream);
    QRT_REQUIRE(survey);
    QRT_REQUIRE(weights);
    QRT_TRY(qrt_check_weights(&weights->info, QRT_FLOATS));
    return qrt_walk_runs(stream, weights, qrt_survey_run, survey);
}

/* Rounded down to a power of two. Rows of zeros do not count. */
static float median_step(const qrt_table_survey *survey)
{
    const uint64_t half = ((uint64_t)survey->rows - survey->steps[0] + 1) / 2;
    uint32_t exponent = 0;
    for (uint64_t below = 0; below < half && exponent + 1 < QRT_FLOAT_EXPONENTS;)
        below += survey->steps[++exponent];
    return qrt_float_from_bits(exponent << 23);
}

const qrt_table_params *qrt_table_survey_params(qrt_table_survey *survey)
{
    QRT_DEFAULT_FLOAT_MODE;
    if (!survey)
        return NULL;
    if (survey->chooses_scale_dtype) {
        const bool harmed =
            survey->worst_harm > 0 && survey->worst_harm > NEGLIGIBLE_SHARE * median_step(survey);
        survey->params.scale_dtype = harmed ? QRT_FLOAT32 : QRT_FLOAT16;
    }
    return &survey->params;
}
