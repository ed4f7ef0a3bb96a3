/* Finds the values that calibration data leaves constant, such as a batch of ones or of black
 * images does. They tell nothing of the ranges to come. */
#include "graph/quantize/choices.h"

#include <xxhash.h>

static qrt_status note_rows(qrt_subject *input, const qrt_matrix *x)
{
    float *row = qrt_malloc(x->columns + 1, sizeof *row);
    if (!row)
        return QRT_ERR_MEMORY;
    for (size_t r = 0; r < x->rows && !input->varies; r++) {
        qrt_matrix_read(x, r, x->columns, row);
        const uint64_t hash = XXH3_64bits(row, x->columns * sizeof *row);
        input->varies = input->has_first_row && hash != input->first_row_hash;
        input->first_row_hash = hash;
        input->has_first_row = true;
        /* One row is little data, but not constant unless its own values are. */
        for (size_t c = 1; x->rows == 1 && c < x->columns; c++)
            input->varies |= row[c] != row[0];
    }
    free(row);
    return QRT_OK;
}

qrt_status qrt_note_variation(qrt_quantizer *quantizer, qrt_tensor *const *inputs)
{
    const qrt_graph_info *info = &quantizer->graph->info;
    for (size_t i = 0; i < info->input_count; i++) {
        qrt_subject *input = &quantizer->subjects[info->inputs[i].value];
        input->source = info->inputs[i].value;
        if (input->varies)
            continue;
        qrt_matrix x;
        qrt_status status = qrt_matrix_open(quantizer->stream, inputs[i],
                                            qrt_column_axis(inputs[i]->info.rank), &x);
        if (status == QRT_OK)
            status = note_rows(input, &x);
        qrt_matrix_close(&x);
        QRT_TRY(status);
    }
    return QRT_OK;
}

qrt_status qrt_find_constant_data(qrt_quantizer *quantizer)
{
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
