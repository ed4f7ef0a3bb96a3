#include "graph/quantize/accuracy.h"

#include "core/tensor.h"
#include "graph/quantize/order.h"

#include <math.h>
#include <string.h>

#define HIGHEST_MASK (-1000.0f)
#define MASK_GAP 16
/* A masked score is wrong if it moves by this share of its size. */
#define MASK_TOLERANCE 0.1
/* A column has a centre and a spread from this many rows on, and is judged from twice as many. */
#define MIN_ROWS 8
/* One column in this many may be worse than the reported SNR: units that are almost never active
 * have almost no signal of their own. */
#define COLUMNS_FOR_ONE_EXCUSED 32
/* An output with this many columns is a vector, such as logits, and not a few separate scores. */
#define MIN_VECTOR_COLUMNS 16
#define MAX_PATTERN_GAIN 4

qrt_status qrt_excerpt_take(qrt_excerpt *excerpt, const qrt_matrix *exact, size_t most_columns,
                            size_t most_elements)
{
    const size_t columns = QRT_MIN(exact->columns, most_columns);
    const size_t rows = columns ? QRT_MIN(exact->rows, QRT_MAX(most_elements / columns, 1)) : 0;
    float *elements = qrt_malloc(2 * rows * columns + 1, sizeof *elements);
    if (!elements)
        return QRT_ERR_MEMORY;
    free(excerpt->exact);
    *excerpt = (qrt_excerpt){
        .rows = rows,
        .columns = columns,
        .all_rows = exact->rows,
        .samples = exact->tensor->info.rank ? (size_t)exact->tensor->info.shape[0] : 1,
        .exact = elements,
        .got = elements + rows * columns};
    qrt_excerpt_read(excerpt, exact, elements);
    return QRT_OK;
}

void qrt_excerpt_read(const qrt_excerpt *excerpt, const qrt_matrix *matrix, float *to)
{
    for (size_t r = 0; r < excerpt->rows; r++)
        qrt_matrix_read(matrix, qrt_spread_position(r, excerpt->rows, matrix->rows),
                        excerpt->columns, to + r * excerpt->columns);
}

/* The least finite value above `bound`, or infinity. */
static float least_above(const float *values, size_t count, float bound)
{
    float least = INFINITY;
    for (size_t i = 0; i < count; i++)
        least = values[i] > bound && values[i] < least ? values[i] : least;
    return least;
}

float qrt_mask_level(const float *values, size_t count)
{
    float level = -INFINITY;
    for (float least = least_above(values, count, level); least <= HIGHEST_MASK;) {
        const float next = least_above(values, count, least / 2);
        if (isinf(next) || next < least / (2 * MASK_GAP))
            break;
        level = least / 2;
        least = next;
    }
    return level;
}

/* All the excerpts as one matrix. A NaN in `exact` marks an element that does not count. */
typedef struct grid {
    size_t rows, columns;
    float *exact, *error;
    double *centres, *spreads, *column_noise; /* By column. A spread is a mean square. */
    double *signal, *noise, *scratch; /* Working arrays, each as long as a row or a column. */
    double *row_signal, *row_noise;
    double *wrong_masks; /* By row: how many masked scores the model did not keep. */
} grid;

static void fill_grid(grid *g, const qrt_excerpt *excerpts, size_t count)
{
    float *exact = g->exact, *error = g->error;
    for (const qrt_excerpt *e = excerpts; e < excerpts + count; e++)
        for (size_t r = 0; e->has_got && r < e->rows; r++)
            for (size_t c = 0; c < g->columns; c++, exact++, error++) {
                const size_t at = r * e->columns + c;
                *exact = c < e->columns && isfinite(e->exact[at]) ? e->exact[at] : NAN;
                *error = isnan(*exact) ? 0 : e->got[at] - *exact;
                *error = isnan(*error) ? INFINITY : *error;
            }
}

/* A column that is far below zero in every row has an offset, not masks. */
static void drop_masks(const grid *g)
{
    const float level = qrt_mask_level(g->exact, g->rows * g->columns);
    for (size_t c = 0; c < g->columns && isfinite(level); c++) {
        bool is_offset = g->rows >= MIN_ROWS;
        for (size_t r = 0; r < g->rows; r++)
            is_offset &= !(g->exact[r * g->columns + c] > level);
        for (size_t r = 0, at = c; !is_offset && r < g->rows; r++, at += g->columns)
            if (g->exact[at] <= level) {
                g->wrong_masks[r] += fabsf(g->error[at]) > MASK_TOLERANCE * -g->exact[at];
                g->exact[at] = NAN;
            }
    }
}

/* The mean of squares, unless large ones lift it past twice their median. Zeros are left out.
 * Single deviations get their upper quartile too, since half of a ReLU's lie at its median. */
static double typical_square(const double *squares, size_t count, bool are_single, double *scratch)
{
    size_t nonzeros = 0;
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        if (squares[i] > 0)
            sum += scratch[nonzeros++] = squares[i];
    if (!nonzeros)
        return 0;
    const double quartile = are_single ? qrt_select(scratch, nonzeros, (3 * nonzeros - 1) / 4) : 0;
    return fmin(sum / (double)nonzeros, fmax(2 * qrt_median(scratch, nonzeros), quartile));
}

/* Divides each noise by its own signal, or by the typical one if that is greater, and gives the
 * mean. So a large item counts as one item, and a small one needs no more than typical accuracy. */
static double relative_noise(const double *signal, double *noise, size_t count, double typical)
{
    double sum = 0, counted = 0;
    for (size_t i = 0; i < count; i++) {
        counted += signal[i] > 0 || noise[i] > 0;
        noise[i] = noise[i] > 0 ? noise[i] / fmax(signal[i], typical) : 0;
        sum += noise[i];
    }
    return counted > 0 ? sum / counted : 0;
}

static size_t gather_column(const grid *g, size_t c)
{
    size_t count = 0;
    for (size_t at = c; at < g->rows * g->columns; at += g->columns)
        if (!isnan(g->exact[at])) {
            g->scratch[count] = g->signal[count] = g->exact[at];
            g->noise[count++] = (double)g->error[at] * g->error[at];
        }
    return count;
}

/* Finds each column's centre, spread and relative noise. Returns how many have a relative noise,
 * which come first in `column_noise`. */
static size_t survey_columns(const grid *g)
{
    size_t judged = 0, varying = 0;
    for (size_t c = 0; c < g->columns; c++) {
        const size_t count = gather_column(g, c);
        size_t deviating = 0;
        g->centres[c] = qrt_median(g->scratch, count);
        for (size_t i = 0; i < count; i++) {
            g->signal[i] = (g->signal[i] - g->centres[c]) * (g->signal[i] - g->centres[c]);
            deviating += g->signal[i] > 0;
        }
        g->spreads[c] = typical_square(g->signal, count, true, g->scratch);
        varying += count >= MIN_ROWS && deviating;
        if (deviating + 1 >= (size_t)2 * MIN_ROWS)
            g->column_noise[judged++] = relative_noise(g->signal, g->noise, count, g->spreads[c]);
    }
    for (size_t c = 0; !varying && c < g->columns; c++) {
        g->centres[c] = 0;
        g->spreads[c] = 1;
    }
    return judged;
}

static double worst_column(const grid *g, size_t judged)
{
    if (!judged)
        return 0;
    const double worst =
        qrt_select(g->column_noise, judged, judged - 1 - judged / COLUMNS_FOR_ONE_EXCUSED);
    /* Among many equal columns the worst is two standard errors out by chance alone. */
    const double chance = exp(2 * sqrt(6.0 / (double)g->rows));
    return judged >= MIN_VECTOR_COLUMNS ? worst / chance : worst;
}

/* Large columns are scaled down to the typical one, so that they hide no others. Leaves each row's
 * relative noise in `row_noise`. */
static double judge_rows(const grid *g)
{
    const double typical = typical_square(g->spreads, g->columns, false, g->scratch);
    for (size_t r = 0; r < g->rows; r++) {
        double signal = 0, noise = 0, count = 0;
        for (size_t c = 0, at = r * g->columns; c < g->columns; c++, at++)
            if (!isnan(g->exact[at])) {
                const double deviation = g->exact[at] - g->centres[c];
                const double weight = 1 / fmax(g->spreads[c], typical);
                signal += weight * deviation * deviation;
                noise += weight * g->error[at] * g->error[at];
                count++;
            }
        g->row_signal[r] = signal / fmax(count, 1);
        g->row_noise[r] = noise / fmax(count, 1);
    }
    const double typical_row = typical_square(g->row_signal, g->rows, g->columns == 1, g->scratch);
    for (size_t r = 0; r < g->rows; r++)
        g->row_noise[r] += g->wrong_masks[r] * (typical_row > 0 ? typical_row : 1);
    return relative_noise(g->row_signal, g->row_noise, g->rows, typical_row);
}

/* In a vector, how the columns' centres differ is signal too, since it ranks them. Gives the factor
 * by which that lifts the signal, which is capped so that it cannot hide the loss of the rest. */
static double pattern_gain(const grid *g)
{
    if (g->columns < MIN_VECTOR_COLUMNS)
        return 1;
    memcpy(g->scratch, g->centres, g->columns * sizeof *g->scratch);
    const double offset = qrt_median(g->scratch, g->columns);
    for (size_t c = 0; c < g->columns; c++)
        g->signal[c] = (g->centres[c] - offset) * (g->centres[c] - offset);
    const double pattern = typical_square(g->signal, g->columns, false, g->scratch);
    return fmin(1 + pattern / typical_square(g->spreads, g->columns, false, g->scratch),
                MAX_PATTERN_GAIN);
}

/* Leaves the differences within each row, which are all that a softmax or a ranking sees. */
static void centre_rows(const grid *g)
{
    for (size_t r = 0; r < g->rows; r++) {
        float *exact = g->exact + r * g->columns, *error = g->error + r * g->columns;
        size_t count = 0;
        for (size_t c = 0; c < g->columns; c++)
            if (!isnan(exact[c])) {
                g->signal[count] = exact[c];
                g->noise[count++] = error[c];
            }
        const double offset = qrt_median(g->signal, count), shift = qrt_median(g->noise, count);
        for (size_t c = 0; c < g->columns; c++) {
            exact[c] = (float)(exact[c] - offset);
            error[c] = (float)(error[c] - shift);
        }
    }
}

/* Notes the worst row, if it is worse than the one noted. */
static void note_worst_row(const grid *g, const qrt_excerpt *excerpts, size_t count,
                           qrt_accuracy *out)
{
    const double *noise = g->row_noise;
    for (size_t i = 0; i < count; i++)
        for (size_t r = 0; excerpts[i].has_got && r < excerpts[i].rows; r++) {
            const double snr_db = -10 * log10(*noise++);
            if (snr_db < out->worst_snr_db) {
                out->worst_excerpt = i;
                out->worst_row = qrt_spread_position(r, excerpts[i].rows, excerpts[i].all_rows);
                out->worst_snr_db = snr_db;
            }
        }
}

static void judge_grid(grid *g, const qrt_excerpt *excerpts, size_t count, bool as_output,
                       qrt_accuracy *out)
{
    fill_grid(g, excerpts, count);
    if (isinf(least_above(g->exact, g->rows * g->columns, -INFINITY)))
        return;
    drop_masks(g);
    const size_t judged = survey_columns(g);
    const double gain = pattern_gain(g);
    double noise = fmax(judge_rows(g), as_output ? worst_column(g, judged) : 0);
    note_worst_row(g, excerpts, count, out);
    if (as_output && g->columns > 1 && isfinite(noise)) {
        centre_rows(g);
        survey_columns(g);
        noise = fmax(noise, judge_rows(g));
        note_worst_row(g, excerpts, count, out);
    }
    out->worst_snr_db += 10 * log10(gain);
    out->snr_db = -10 * log10(noise / gain);
}

qrt_status qrt_judge(const qrt_excerpt *excerpts, size_t count, bool as_output, qrt_accuracy *out)
{
    grid g = {0};
    *out = (qrt_accuracy){.snr_db = NAN, .worst_snr_db = INFINITY};
    for (const qrt_excerpt *e = excerpts; e < excerpts + count; e++) {
        g.rows += e->has_got ? e->rows : 0;
        g.columns = QRT_MAX(g.columns, e->columns);
    }
    if (!g.rows)
        return QRT_OK;
    double **const vectors[] = {&g.centres, &g.spreads,    &g.column_noise, &g.signal,     &g.noise,
                                &g.scratch, &g.row_signal, &g.row_noise,    &g.wrong_masks};
    const size_t length = QRT_MAX(g.rows, g.columns);
    double *memory = qrt_calloc(length, QRT_COUNTOF(vectors) * sizeof *memory);
    g.exact = memory ? qrt_calloc(g.rows * g.columns, 2 * sizeof(float)) : NULL;
    const bool has_memory = g.exact;
    if (has_memory) {
        for (size_t i = 0; i < QRT_COUNTOF(vectors); i++)
            *vectors[i] = memory + i * length;
        g.error = g.exact + g.rows * g.columns;
        judge_grid(&g, excerpts, count, as_output, out);
    }
    free(g.exact);
    free(memory);
    return has_memory ? QRT_OK : QRT_ERR_MEMORY;
}
