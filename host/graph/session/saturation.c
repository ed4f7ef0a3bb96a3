#include "graph/session/saturation.h"

#include "core/float_mode.h"
#include "core/reshape.h"
#include "graph/session/session.h"

/* A node that gives the real values of its operand unchanged. */
static bool passes_values_on(const qrt_node *node)
{
    return node->info.is_view || qrt_node_is(node, "dequantize") || qrt_node_is(node, "quantize");
}

static void find_needed_intervals(qrt_plan *plan)
{
    const qrt_graph_info *info = &plan->graph->info;
    for (size_t value = 1; value <= info->node_count; value++)
        plan->steps[value].saturation.needed = QRT_NO_VALUES;
    for (size_t i = 0; i < info->output_count; i++)
        plan->steps[info->outputs[i].value].saturation.needed = QRT_EVERY_VALUE;
    for (size_t value = info->node_count; value; value--) {
        const qrt_step *step = &plan->steps[value];
        const qrt_node *node = step->node;
        qrt_interval read = QRT_EVERY_VALUE;
        if (passes_values_on(node))
            read = step->saturation.needed;
        else if (node->op)
            read = qrt_op_responsive_interval(node->op);
        for (size_t i = 0; i < node->operand_count; i++) {
            qrt_interval *needed = &plan->steps[node->operands[i]].saturation.needed;
            *needed = qrt_interval_hull(*needed, read);
        }
    }
}

static bool makes_codes(const qrt_graph *graph, const qrt_node *node)
{
    const qrt_qparams *qparams = &node->info.form->qparams;
    if (!node->op || !qrt_qparams_present(qparams) || qparams->channels)
        return false;
    bool only_moves = qrt_op_moves_values(node->op);
    for (size_t i = 0; only_moves && i < node->operand_count; i++) {
        const qrt_qparams *theirs = &graph->nodes[node->operands[i]]->info.form->qparams;
        only_moves = !qrt_qparams_present(theirs) || qrt_qparams_equal(theirs, qparams);
    }
    return !only_moves;
}

static float value_of(const qrt_qparams *qparams, int32_t code)
{
    return (float)((int64_t)code - qparams->zero_point) * qparams->scale;
}

static void count_end(qrt_saturation_counter *counter, int32_t code)
{
    counter->ends[counter->end_count++] = code;
    counter->ends[1] = code;
}

/* An end means clipping only if values can lie more than a step beyond it, and are needed there.
 * The margin also lets sigmoid's 1 pass for its highest code, 255 / 256. */
static void choose_ends(qrt_saturation_counter *counter, const qrt_form *form)
{
    const qrt_qparams *qparams = &form->qparams;
    const int32_t lowest = qrt_dtypes[form->dtype].lowest,
                  highest = qrt_dtypes[form->dtype].highest;
    const qrt_interval range = {value_of(qparams, lowest), value_of(qparams, highest)};
    qrt_interval *possible = &counter->possible;
    if (counter->makes_codes && lowest != qparams->zero_point &&
        fmaxf(possible->low, counter->needed.low) < range.low - qparams->scale)
        count_end(counter, lowest);
    if (counter->makes_codes && highest != qparams->zero_point &&
        fminf(possible->high, counter->needed.high) > range.high + qparams->scale)
        count_end(counter, highest);
    *possible = (qrt_interval){fmaxf(possible->low, range.low), fminf(possible->high, range.high)};
}

void qrt_choose_counted_ends(qrt_plan *plan)
{
    QRT_DEFAULT_FLOAT_MODE;
    find_needed_intervals(plan);
    for (size_t value = 1; value <= plan->graph->info.node_count; value++) {
        const qrt_node *node = plan->steps[value].node;
        const qrt_form *form = node->info.form;
        qrt_saturation_counter *counter = &plan->steps[value].saturation;
        qrt_interval inputs = QRT_NO_VALUES;
        for (size_t i = 0; i < node->operand_count; i++)
            if (node->operands[i])
                inputs =
                    qrt_interval_hull(inputs, plan->steps[node->operands[i]].saturation.possible);
        counter->possible = node->op             ? qrt_op_output_interval(node->op, inputs)
                            : node->info.is_view ? inputs
                                                 : QRT_EVERY_VALUE;
        counter->makes_codes = makes_codes(plan->graph, node);
        if (qrt_qparams_present(&form->qparams) && !form->qparams.channels)
            choose_ends(counter, form);
    }
}

/* The tokens lie along the first two axes, or along the first alone. */
static qrt_tensor needed_tokens(const qrt_tensor *codes, const qrt_needed_rows *needed,
                                size_t sample)
{
    qrt_tensor part = {.info = codes->info};
    const qrt_token_range range = needed->ranges[sample];
    const bool is_merged = (size_t)part.info.shape[0] == needed->samples * needed->length;
    const size_t first = range.first + (is_merged ? sample * needed->length : 0);
    int64_t offset = is_merged ? 0 : qrt_form_slice(&part.info, 0, (int64_t)sample, 1, 1);
    offset += qrt_form_slice(&part.info, !is_merged, (int64_t)first,
                             (int64_t)(range.end - range.first), 1);
    qrt_tensor_point(&part, codes->buffer,
                     codes->offset + offset * (int64_t)qrt_dtype_bytes(part.info.dtype));
    return part;
}

qrt_status qrt_count_saturation(qrt_stream *stream, qrt_step *step)
{
    qrt_saturation_counter *counter = &step->saturation;
    const qrt_tensor *codes = &step->value.tensor;
    const qrt_needed_rows *needed = step->needed;
    if (!counter->makes_codes)
        return QRT_OK;
    counter->in_this_run = 0;
    counter->values_in_this_run = (uint64_t)codes->info.count;
    if (needed)
        counter->values_in_this_run =
            counter->values_in_this_run / (needed->samples * needed->length) * needed->count;
    if (!counter->end_count)
        return QRT_OK;
    if (!needed)
        return qrt_stream_count_ends(stream, codes, counter->ends, &counter->in_this_run);
    for (size_t sample = 0; sample < needed->samples; sample++) {
        const qrt_tensor tokens = needed_tokens(codes, needed, sample);
        if (tokens.info.count)
            QRT_TRY(qrt_stream_count_ends(stream, &tokens, counter->ends, &counter->in_this_run));
    }
    return QRT_OK;
}

void qrt_commit_saturation(qrt_plan *plan)
{
    for (const qrt_value *value = plan->order; *value; value++) {
        qrt_step *step = &plan->steps[*value];
        qrt_saturation_counter *counter = &step->saturation;
        if (!counter->makes_codes)
            continue;
        /* In this order, a reader never sees more saturated values than values. */
        counter->total += counter->values_in_this_run;
        if (counter->in_this_run)
            counter->saturated += counter->in_this_run;
    }
}

static qrt_status read_counts(const qrt_plan *plan, qrt_value node, qrt_saturation *out)
{
    QRT_TRY(qrt_check_within("the node", node, 1, (int64_t)plan->graph->info.node_count));
    const qrt_saturation_counter *counter = &plan->steps[node].saturation;
    out->is_counted = counter->makes_codes;
    out->saturated = counter->saturated;
    out->total = counter->total;
    return QRT_OK;
}

static qrt_status reset_counts(qrt_plan *plan)
{
    for (const qrt_value *value = plan->order; *value; value++) {
        qrt_saturation_counter *counter = &plan->steps[*value].saturation;
        counter->saturated = 0;
        counter->total = 0;
    }
    return QRT_OK;
}

/* These two need the session to themselves only if a run could swap its plan for another. */

qrt_status qrt_session_saturation(const qrt_session *session, qrt_value node, qrt_saturation *out)
{
    QRT_REQUIRE(session);
    QRT_REQUIRE(out);
    if (!session->live)
        return read_counts(session->plan, node, out);
    QRT_CLAIM_SESSION(session);
    return read_counts(session->plan, node, out);
}

qrt_status qrt_session_reset_saturation(qrt_session *session)
{
    QRT_REQUIRE(session);
    if (!session->live)
        return reset_counts(session->plan);
    QRT_CLAIM_SESSION(session);
    return reset_counts(session->plan);
}

qrt_status qrt_session_count_saturation(qrt_session *session, bool enabled)
{
    QRT_CLAIM_SESSION(session);
    session->counts_saturation = enabled;
    return QRT_OK;
}
