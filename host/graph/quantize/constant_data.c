/* Finds the values that calibration data leaves constant, such as a batch of ones or of black
 * images does. They tell nothing of the ranges to come. */
#include "graph/quantize/plan.h"

#include <string.h>

/* Whether all rows equal `first`, which the first row of all fills. */
static bool rows_are_equal(const qrt_matrix *x, size_t count, float *first, bool *has_first)
{
    float *row = first + count;
    for (size_t r = 0; r < x->rows; r++) {
        qrt_matrix_read(x, r, count, *has_first ? row : first);
        if (*has_first && memcmp(row, first, count * sizeof *row) != 0)
            return false;
        *has_first = true;
    }
    return true;
}

static qrt_status input_varies(const qrt_quantizer *quantizer, size_t input, bool *varies)
{
    enum { MOST_COLUMNS = 256 };
    float rows[2 * MOST_COLUMNS];
    bool has_first = false;
    size_t columns = 0, row_count = 0;
    const qrt_sample *sample = &quantizer->sample;
    *varies = false;
    for (size_t b = 0; b < sample->count && !*varies; b++) {
        const qrt_tensor *tensor = sample->batches[b].inputs[input];
        qrt_matrix x;
        const qrt_status status =
            qrt_matrix_open(quantizer->host, tensor, qrt_column_axis(tensor->info.rank), &x);
        const size_t count = QRT_MIN(x.columns, MOST_COLUMNS);
        if (status == QRT_OK)
            *varies =
                (has_first && count != columns) || !rows_are_equal(&x, count, rows, &has_first);
        columns = count;
        row_count += x.rows;
        qrt_matrix_close(&x);
        QRT_TRY(status);
    }
    /* One row is little data, but not constant unless its own values are. */
    for (size_t c = 1; row_count == 1 && c < columns; c++)
        *varies |= rows[c] != rows[0];
    return QRT_OK;
}

qrt_status qrt_find_constant_data(qrt_quantizer *quantizer)
{
    const qrt_graph_info *info = &quantizer->graph->info;
    for (size_t i = 0; i < info->input_count; i++) {
        qrt_subject *input = &quantizer->subjects[info->inputs[i].value];
        input->source = info->inputs[i].value;
        QRT_TRY(input_varies(quantizer, i, &input->varies));
    }
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        const qrt_node *node = subject->node;
        subject->varies &= !node->operand_count;
        for (size_t i = 0; i < node->operand_count; i++) {
            const qrt_subject *operand = &quantizer->subjects[node->operands[i]];
            subject->varies |= operand->varies;
            subject->source = subject->source ? subject->source : operand->source;
        }
        if (subject->role != QRT_ROLE_LAYER)
            continue;
        const qrt_subject *x = &quantizer->subjects[node->operands[0]];
        if (subject->is_static && x->source && !x->varies && x->strata)
            return qrt_in_node(
                &node->info,
                qrt_fail(QRT_ERR_ARGUMENT,
                         "the calibration data of the input \"%.200s\" is constant, so it gives "
                         "this layer no range; calibrate on data like that to be served",
                         quantizer->subjects[x->source].node->info.name));
    }
    return QRT_OK;
}
