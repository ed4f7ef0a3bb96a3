/* From observers to qparams. Values that only move into one another share theirs, which then cover
 * the range of each, so that no codes are rounded twice. */
#include "graph/quantize/choices.h"
#include "graph/quantize/headroom.h"
#include "quant/observer.h"

#include <float.h>
#include <math.h>

/* The scores beyond an output's range would tie, and they are those that matter most. */
#define MIN_OUTPUT_HEADROOM 0.25f
/* Codes start from zero, so values that span less than this share of their size get few. */
#define NARROW_SHARE 0.125f

typedef struct sharing {
    qrt_value source; /* Where its codes are made, if it only moves them; otherwise itself. */
    bool needs_own;   /* Some user of the source's codes would suffer from a wider range. */
    uint32_t ranges;  /* How many ranges are merged into this one. */
    float low, high;  /* The union of those ranges. */
    qrt_qparams qparams;
} sharing;

qrt_status qrt_span_qparams(qrt_stream *stream, float low, float high, qrt_qparams *out)
{
    qrt_observer *observer;
    qrt_tensor *ends = NULL;
    const float range[] = {low, high};
    QRT_TRY(qrt_observer_create(NULL, &observer));
    qrt_status status = qrt_tensor_wrap_vector(QRT_FLOAT32, range, 2, &ends);
    if (status == QRT_OK)
        status = qrt_observer_observe(stream, observer, ends);
    if (status == QRT_OK)
        status = qrt_observer_qparams(observer, out);
    qrt_tensor_release(ends);
    qrt_observer_release(observer);
    return status;
}

static float headroom_of(const qrt_subject *subject)
{
    const qrt_interval output = qrt_class_of(subject->node)->output;
    const bool is_bounded = output.low < output.high && isfinite(output.high - output.low);
    if (subject->role == QRT_ROLE_CONSTANT || is_bounded)
        return 0;
    return fmaxf(qrt_headroom((double)subject->observer->tally.count),
                 subject->is_output ? MIN_OUTPUT_HEADROOM : 0);
}

/* The extreme itself, unless the observer clips it: a huge far end rounds this one away. */
static float end_of(const qrt_qparams *qparams, int32_t code, float extreme)
{
    const float end = qrt_value_of_code(qparams, code);
    return fabsf(extreme - end) <= qparams->scale ? extreme : end;
}

/* Adds headroom, and leaves out where the value's only user is flat. */
static qrt_status adjust_range(qrt_stream *stream, qrt_subject *subject, float least,
                               float greatest)
{
    const float share = headroom_of(subject);
    if (share == 0 && least >= subject->low && greatest <= subject->high)
        return QRT_OK;
    const float bottom = fmaxf(subject->low, -FLT_MAX), top = fminf(subject->high, FLT_MAX);
    float low = end_of(&subject->qparams, 0, fminf(least, 0));
    float high = end_of(&subject->qparams, UINT8_MAX, fmaxf(greatest, 0));
    /* Data that keeps away from zero spreads by its own width. */
    low -= share * fmaxf(fminf(greatest, 0) - low, 0);
    high += share * fmaxf(high - fmaxf(least, 0), 0);
    return qrt_span_qparams(stream, fminf(fmaxf(low, bottom), 0), fmaxf(fminf(high, top), 0),
                            &subject->qparams);
}

qrt_status qrt_read_observers(qrt_quantizer *quantizer)
{
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        const qrt_observer *observer = subject->observer;
        subject->qparams = (qrt_qparams){0};
        if (!observer || !(observer->ranges[0] < 0 || observer->ranges[1] > 0))
            continue;
        QRT_TRY(qrt_observer_qparams(subject->observer, &subject->qparams));
        const float least = observer->ranges[0], greatest = observer->ranges[1];
        subject->narrow = greatest - least < NARROW_SHARE * fmaxf(greatest, -least);
        if (!subject->has_own_observer)
            QRT_TRY(adjust_range(quantizer->host, subject, least, greatest));
    }
    return QRT_OK;
}

/* Batch norms go along, so that a dense block's growing concatenations are plain copies. */
static void find_sources(const qrt_quantizer *quantizer, const qrt_choice *plan, sharing *shares)
{
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        const qrt_subject *subject = &quantizer->subjects[v];
        const qrt_node_info *node = &subject->node->info;
        const bool moves = subject->role == QRT_ROLE_MOVER && plan[v].takes_codes;
        const qrt_value source = moves ? shares[node->inputs[0]].source : v;
        shares[v] = (sharing){.source = source};
        shares[source].needs_own |=
            plan[v].gives_codes && (plan[v].floats_wanted || subject->is_output);
        if (subject->role != QRT_ROLE_LAYER && subject->role != QRT_ROLE_FUNCTION)
            continue;
        for (size_t i = 0; i < node->input_count; i++)
            if (qrt_reads_codes(subject, &plan[v], i))
                shares[shares[node->inputs[i]].source].needs_own = true;
    }
}

static void share_with_joins(const qrt_quantizer *quantizer, const qrt_choice *plan,
                             const sharing *shares, qrt_value *parents)
{
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        parents[v] = shares[v].source;
        const qrt_subject *subject = &quantizer->subjects[v];
        if (subject->role != QRT_ROLE_JOIN || !plan[v].takes_codes)
            continue;
        for (size_t i = 0; i < subject->node->operand_count; i++) {
            const qrt_value source = shares[subject->node->operands[i]].source;
            if (!shares[source].needs_own)
                parents[qrt_leader_of(parents, source)] = v;
        }
    }
}

static void add_range(const qrt_subject *subject, const qrt_choice *choice, sharing *leader)
{
    const qrt_qparams *own = choice->carried ? &choice->carried->qparams : &subject->qparams;
    if (own->scale == 0)
        return;
    const int32_t highest = choice->carried ? UINT8_MAX : subject->observer->highest_code;
    leader->low = fminf(leader->low, qrt_value_of_code(own, 0));
    leader->high = fmaxf(leader->high, qrt_value_of_code(own, highest));
    leader->qparams = leader->ranges++ ? (qrt_qparams){0} : *own;
}

static qrt_status share_ranges(const qrt_quantizer *quantizer, qrt_choice *plan, sharing *shares,
                               qrt_value *parents)
{
    const qrt_value last = quantizer->last;
    find_sources(quantizer, plan, shares);
    share_with_joins(quantizer, plan, shares, parents);
    for (qrt_value v = 1; v <= last; v++) {
        const qrt_subject *subject = &quantizer->subjects[v];
        /* Padding brings in a value of its own, unless it is only there to lose a maximum. */
        const bool pads =
            qrt_node_is(subject->node, "pad") &&
            !(subject->only_max_pooled &&
              json_number_value(json_object_get(subject->node->attributes, "value")) < 0);
        if (qrt_has_codes(&plan[v]) && (shares[v].source == v || pads))
            add_range(subject, &plan[v], &shares[qrt_leader_of(parents, v)]);
    }
    for (qrt_value v = 1; v <= last; v++) {
        if (!qrt_has_codes(&plan[v]))
            continue;
        sharing *leader = &shares[qrt_leader_of(parents, v)];
        if (leader->qparams.scale == 0)
            QRT_TRY(qrt_span_qparams(quantizer->host, leader->low, leader->high, &leader->qparams));
        plan[v].qparams = leader->qparams;
    }
    return QRT_OK;
}

qrt_status qrt_plan_qparams(const qrt_quantizer *quantizer, qrt_choice *plan)
{
    sharing *shares = qrt_calloc(quantizer->last + 1, sizeof *shares);
    qrt_value *parents = qrt_calloc(quantizer->last + 1, sizeof *parents);
    const qrt_status status =
        shares && parents ? share_ranges(quantizer, plan, shares, parents) : QRT_ERR_MEMORY;
    free(shares);
    free(parents);
    return status;
}
