/* qrt_compare(): two models on the same batches. */
#include "core/float_mode.h"
#include "core/text.h"
#include "graph/model.h"
#include "graph/quantize/accuracy.h"
#include "graph/quantize/order.h"

#include <qrt/compare.h>

#include <math.h>

#define DEFAULT_TOP_K 10
/* What is kept of each output, over all batches, for its signal-to-noise ratio. */
#define MAX_ELEMENTS ((size_t)1 << 23)
#define MAX_COLUMNS 4096

/* Sums over the rows of one output. */
typedef struct tally {
    qrt_excerpt *excerpts; /* By batch. */
    double rows, cosines, worst_cosine, top_1, top_k;
} tally;

typedef struct comparer {
    qrt_session *sessions[2]; /* The reference's, then the model's. */
    size_t batch_count, output_count, top_k;
    tally *tallies;
    qrt_excerpt *excerpts;
    qrt_tensor **outputs; /* The current batch's outputs, in the sessions' order. */
} comparer;

static double cosine_of(const float *exact, const float *got, size_t count)
{
    const float mask_level = qrt_mask_level(exact, count);
    double product = 0, exact_squares = 0, got_squares = 0;
    for (size_t i = 0; i < count; i++)
        if (isfinite(exact[i]) && exact[i] > mask_level) {
            product += (double)exact[i] * got[i];
            exact_squares += (double)exact[i] * exact[i];
            got_squares += (double)got[i] * got[i];
        }
    if (exact_squares == 0 && got_squares == 0)
        return 1;
    const double cosine = product / sqrt(exact_squares * got_squares);
    return isfinite(cosine) ? cosine : 0;
}

static double rankable(float score)
{
    return isnan(score) ? -INFINITY : score;
}

/* Marks the k best scores with `bit`. Ties go to the lower position. */
static void mark_best(const float *scores, size_t count, size_t k, double *scratch, uint8_t *marks,
                      uint8_t bit)
{
    for (size_t i = 0; i < count; i++)
        scratch[i] = rankable(scores[i]);
    const double least = qrt_select(scratch, count, count - k);
    size_t ties = k;
    for (size_t i = 0; i < count; i++)
        ties -= rankable(scores[i]) > least;
    for (size_t i = 0; i < count; i++) {
        const bool takes_tie = ties && rankable(scores[i]) == least;
        ties -= takes_tie;
        marks[i] = takes_tie || rankable(scores[i]) > least ? marks[i] | bit : marks[i] & ~bit;
    }
}

/* The share of the k best of `exact` that are among the k best of `got`. */
static double overlap(const float *exact, const float *got, size_t count, size_t k, double *scratch)
{
    uint8_t *marks = (uint8_t *)(scratch + count);
    size_t both = 0;
    mark_best(exact, count, k, scratch, marks, 1);
    mark_best(got, count, k, scratch, marks, 2);
    for (size_t i = 0; i < count; i++)
        both += marks[i] == 3;
    return (double)both / (double)k;
}

/* An output of one column is a batch of scores, which are ranked against one another. */
static qrt_status tally_rows(const comparer *c, const qrt_matrix sides[2], tally *t)
{
    const size_t joined = sides[0].columns == 1 ? sides[0].rows : 1;
    const size_t count = joined * sides[0].columns;
    double *scratch = qrt_calloc(3 * count + 1, sizeof *scratch);
    if (!scratch)
        return QRT_ERR_MEMORY;
    float *exact = (float *)(scratch + 2 * count), *got = exact + count;
    for (size_t first = 0; first < sides[0].rows; first += joined) {
        for (size_t i = 0; i < joined; i++) {
            qrt_matrix_read(&sides[0], first + i, sides[0].columns, exact + i);
            qrt_matrix_read(&sides[1], first + i, sides[0].columns, got + i);
        }
        const double cosine = cosine_of(exact, got, count);
        t->worst_cosine = t->rows > 0 ? fmin(t->worst_cosine, cosine) : cosine;
        t->cosines += cosine;
        t->top_1 += overlap(exact, got, count, 1, scratch);
        t->top_k += overlap(exact, got, count, QRT_MIN(c->top_k, count), scratch);
        t->rows++;
    }
    free(scratch);
    return QRT_OK;
}

static qrt_status compare_output(const comparer *c, size_t batch, size_t output)
{
    const qrt_tensor *exact = c->outputs[output], *got = c->outputs[c->output_count + output];
    if (!qrt_form_same_shape(&exact->info, &got->info))
        return qrt_fail(QRT_ERR_ARGUMENT, "output %zu has shape %s; the reference's has %s", output,
                        qrt_format_shape(got->info.rank, got->info.shape).data,
                        qrt_format_shape(exact->info.rank, exact->info.shape).data);
    qrt_stream *stream = qrt_session_stream(c->sessions[0]);
    qrt_excerpt *excerpt = &c->tallies[output].excerpts[batch];
    const int axis = qrt_column_axis(exact->info.rank);
    qrt_matrix sides[2] = {0};
    qrt_status status = qrt_matrix_open(stream, exact, axis, &sides[0]);
    if (status == QRT_OK)
        status = qrt_matrix_open(stream, got, axis, &sides[1]);
    if (status == QRT_OK)
        status = qrt_excerpt_take(excerpt, &sides[0], MAX_COLUMNS, MAX_ELEMENTS / c->batch_count);
    if (status == QRT_OK) {
        qrt_excerpt_read(excerpt, &sides[1], excerpt->got);
        excerpt->has_got = true;
        status = tally_rows(c, sides, &c->tallies[output]);
    }
    qrt_matrix_close(&sides[0]);
    qrt_matrix_close(&sides[1]);
    return status;
}

static qrt_status compare_batch(const comparer *c, size_t batch, qrt_tensor *const *inputs,
                                size_t input_count)
{
    qrt_status status = QRT_OK;
    for (size_t side = 0; side < 2 && status == QRT_OK; side++)
        status = qrt_session_call(c->sessions[side], inputs, input_count,
                                  c->outputs + side * c->output_count, c->output_count);
    for (size_t i = 0; i < c->output_count && status == QRT_OK; i++)
        status = compare_output(c, batch, i);
    for (size_t i = 0; i < 2 * c->output_count; i++) {
        qrt_tensor_release(c->outputs[i]);
        c->outputs[i] = NULL;
    }
    return status;
}

static qrt_status conclude(const comparer *c, const tally *t, qrt_comparison *out)
{
    qrt_accuracy accuracy;
    QRT_TRY(qrt_judge(t->excerpts, c->batch_count, true, &accuracy));
    const qrt_excerpt *worst = &t->excerpts[accuracy.worst_excerpt];
    *out = (qrt_comparison){.snr_db = accuracy.snr_db,
                            .cosine = t->cosines / t->rows,
                            .worst_cosine = t->rows > 0 ? t->worst_cosine : NAN,
                            .top_1 = t->top_1 / t->rows,
                            .top_k = t->top_k / t->rows,
                            .worst_batch = accuracy.worst_excerpt,
                            .worst_sample = worst->all_rows ? accuracy.worst_row /
                                                                  (worst->all_rows / worst->samples)
                                                            : 0,
                            .worst_snr_db = accuracy.worst_snr_db};
    return QRT_OK;
}

static qrt_status compare_all(comparer *c, qrt_tensor *const *batches, size_t input_count,
                              qrt_comparison *out)
{
    c->tallies = qrt_calloc(c->output_count + 1, sizeof *c->tallies);
    c->excerpts = qrt_calloc(c->batch_count, (c->output_count + 1) * sizeof *c->excerpts);
    c->outputs = qrt_calloc(2 * c->output_count + 1, sizeof(qrt_tensor *));
    if (!c->tallies || !c->excerpts || !c->outputs)
        return QRT_ERR_MEMORY;
    for (size_t i = 0; i < c->output_count; i++)
        c->tallies[i].excerpts = c->excerpts + i * c->batch_count;
    for (size_t batch = 0; batch < c->batch_count; batch++)
        QRT_TRY(compare_batch(c, batch, batches + batch * input_count, input_count));
    for (size_t i = 0; i < c->output_count; i++)
        QRT_TRY(conclude(c, &c->tallies[i], &out[i]));
    return QRT_OK;
}

qrt_status qrt_compare(const qrt_model *reference, const qrt_model *model, qrt_stream *stream,
                       qrt_tensor *const *batches, size_t batch_count, size_t top_k,
                       qrt_comparison *out)
{
    QRT_DEFAULT_FLOAT_MODE;
    QRT_REQUIRE(reference);
    QRT_REQUIRE(model);
    if (!batch_count)
        return qrt_fail(QRT_ERR_ARGUMENT, "no batch is given; a comparison needs at least 1");
    QRT_REQUIRE(batches);
    QRT_REQUIRE(out);
    const qrt_graph_info *theirs = &reference->graph->info, *ours = &model->graph->info;
    if (theirs->input_count != ours->input_count || theirs->output_count != ours->output_count)
        return qrt_fail(QRT_ERR_ARGUMENT,
                        "the model has %zu inputs and %zu outputs; the reference has %zu and %zu",
                        ours->input_count, ours->output_count, theirs->input_count,
                        theirs->output_count);
    comparer c = {.batch_count = batch_count,
                  .output_count = ours->output_count,
                  .top_k = top_k ? top_k : DEFAULT_TOP_K};
    qrt_status status = qrt_session_create(reference, stream, &c.sessions[0]);
    if (status == QRT_OK)
        status = qrt_session_create(model, qrt_session_stream(c.sessions[0]), &c.sessions[1]);
    if (status == QRT_OK)
        status = compare_all(&c, batches, ours->input_count, out);
    for (size_t i = 0; c.excerpts && i < batch_count * c.output_count; i++)
        free(c.excerpts[i].exact);
    free(c.excerpts);
    free(c.tallies);
    free(c.outputs);
    qrt_session_release(c.sessions[1]);
    qrt_session_release(c.sessions[0]);
    return status;
}
