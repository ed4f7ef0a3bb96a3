/* A family is a set of values that layers make, that pools and concatenations pass on, and that
 * only batch norms read, such as a dense block's. Each channel can then have a scale of its own for
 * free: the layers multiply by it, and the batch norms divide. */
#include "graph/quantize/choices.h"
#include "quant/observer.h"

#include <math.h>
#include <string.h>

/* New data passes the range of one channel sooner than that of a whole tensor. Where rules ask for
 * codes no floor makes up for the coarser steps, so those get less. */
#define HEADROOM 2.0f
#define ASKED_HEADROOM 1.25f
/* How far from a batch norm's mean its input is taken to reach. */
#define DEVIATIONS 6
#define MIN_GAIN_DB 6
/* No channel is taken to be smaller than this beside the widest. */
#define MIN_SHARE 0x1p-12f

typedef struct family {
    bool is_signed;
    float widest, widest_seen;
    double channels, summed_gains;
} family;

static bool passes_channels(const qrt_subject *subject)
{
    const qrt_node *node = subject->node;
    if (subject->role == QRT_ROLE_FIXED)
        return false;
    if (!qrt_node_is(node, "cat"))
        return qrt_class_of(node)->pools_channels;
    const json_int_t axis = json_integer_value(json_object_get(node->attributes, "axis"));
    return axis == 1 || axis == 1 - node->info.form->rank;
}

static bool can_be_member(const qrt_subject *subject)
{
    return !subject->is_output && !subject->has_own_observer &&
           subject->equalize != QRT_EQUALIZE_NEVER &&
           (passes_channels(subject) ||
            (qrt_scales_freely(subject) && qrt_channel_axis(subject->node) == 1));
}

/* Sets the `family` of the leaders alone. */
static void group(qrt_quantizer *quantizer, qrt_value *parents, bool *unfit)
{
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        const qrt_subject *subject = &quantizer->subjects[v];
        parents[v] = v;
        for (size_t i = 0; passes_channels(subject) && i < subject->node->operand_count; i++)
            parents[qrt_leader_of(parents, subject->node->operands[i])] = v;
    }
    for (qrt_value v = 1; v <= quantizer->last; v++) {
        const qrt_subject *subject = &quantizer->subjects[v];
        const bool divides =
            subject->role == QRT_ROLE_NORM && subject->equalize != QRT_EQUALIZE_NEVER;
        unfit[qrt_leader_of(parents, v)] |= !can_be_member(subject);
        for (size_t i = 0;
             !divides && !passes_channels(subject) && i < subject->node->operand_count; i++)
            unfit[qrt_leader_of(parents, subject->node->operands[i])] = true;
    }
    /* One observed member shows that the family has codes. */
    for (qrt_value v = 1; v <= quantizer->last; v++)
        if (quantizer->subjects[v].observer && !unfit[qrt_leader_of(parents, v)])
            quantizer->subjects[qrt_leader_of(parents, v)].family = qrt_leader_of(parents, v);
}

qrt_status qrt_find_families(qrt_quantizer *quantizer)
{
    qrt_value *parents = qrt_calloc(quantizer->last + 1, sizeof *parents);
    bool *unfit = qrt_calloc(quantizer->last + 1, sizeof *unfit);
    qrt_status status = parents && unfit ? QRT_OK : QRT_ERR_MEMORY;
    if (status == QRT_OK)
        group(quantizer, parents, unfit);
    for (qrt_value v = 1; v <= quantizer->last && status == QRT_OK; v++) {
        qrt_subject *subject = &quantizer->subjects[v];
        subject->family = quantizer->subjects[qrt_leader_of(parents, v)].family;
        if (subject->family && !passes_channels(subject))
            status = qrt_channels_create(subject->node->info.form, 1, &subject->channels);
    }
    free(parents);
    free(unfit);
    return status;
}

/* Until a family is weighed, each member's `scales` hold the greatest magnitude of each channel. */
static float *floats_of(const qrt_subject *member)
{
    return member->spread.scales->info.data;
}

static int64_t channels_of(const qrt_subject *subject)
{
    return subject->node->info.form->shape[1];
}

static float statistic(const qrt_quantizer *quantizer, const qrt_node *norm, size_t input,
                       int64_t c)
{
    const qrt_tensor_info *values =
        &qrt_node_input(quantizer->graph, norm, input)->info.constant->info;
    return ((const float *)values->data)[c * values->strides[0]];
}

/* A batch norm's statistics come from all of training, so they cover channels that were almost
 * inactive in calibration. The sizes go from each reader back to the sources. */
static void expect_sizes(const qrt_quantizer *quantizer, const qrt_subject *subject)
{
    const qrt_node *node = subject->node;
    int64_t at = 0;
    for (size_t i = 0; i < node->operand_count; i++) {
        const qrt_subject *input = &quantizer->subjects[node->operands[i]];
        for (int64_t c = 0; input->family && c < channels_of(input); c++, at++) {
            const float size =
                subject->role == QRT_ROLE_NORM
                    ? fabsf(statistic(quantizer, node, QRT_NORM_MEAN, c)) +
                          DEVIATIONS * sqrtf(statistic(quantizer, node, QRT_NORM_VAR, c))
                    : floats_of(subject)[at];
            floats_of(input)[c] = fmaxf(floats_of(input)[c], size);
        }
    }
}

static void add_observed_sizes(const qrt_subject *source, float headroom, family *f)
{
    float *sizes = floats_of(source);
    for (int64_t c = 0; c < channels_of(source); c++) {
        const qrt_channel *channel = &source->channels->items[c];
        sizes[c] = fmaxf(sizes[c], headroom * qrt_channel_size(channel));
        f->widest = fmaxf(f->widest, sizes[c]);
        f->widest_seen = fmaxf(f->widest_seen, qrt_channel_size(channel));
        f->is_signed |= channel->least < 0;
    }
}

/* The batch norms even the channels out, so each one's noise counts alike. */
static void turn_sizes_into_scales(const qrt_quantizer *quantizer, const qrt_subject *member,
                                   family *f)
{
    float *scales = floats_of(member);
    for (int64_t c = 0; member->channels && c < channels_of(member); c++) {
        scales[c] = f->widest / fmaxf(scales[c], f->widest * MIN_SHARE);
        f->summed_gains += pow(scales[c] * f->widest_seen / f->widest, 2);
        f->channels++;
    }
    for (size_t i = 0; !member->channels && i < member->node->operand_count; i++) {
        const qrt_subject *part = &quantizer->subjects[member->node->operands[i]];
        memcpy(scales, floats_of(part), (size_t)channels_of(part) * sizeof *scales);
        scales += channels_of(part);
    }
}

static qrt_status spread(qrt_quantizer *quantizer, family *families)
{
    qrt_subject *const first = quantizer->subjects + 1, *const end = first + quantizer->last;
    for (qrt_subject *s = first; s < end; s++)
        if (s->family) {
            QRT_TRY(qrt_host_vector(QRT_FLOAT32, (size_t)channels_of(s), &s->spread.scales));
            memset(floats_of(s), 0, (size_t)channels_of(s) * sizeof(float));
        }
    for (const qrt_subject *s = end - 1; s >= first; s--) {
        expect_sizes(quantizer, s);
        if (s->family && s->channels)
            add_observed_sizes(s, quantizer->asks_for_codes ? ASKED_HEADROOM : HEADROOM,
                               &families[s->family]);
    }
    for (const qrt_subject *s = first; s < end; s++)
        if (s->family)
            turn_sizes_into_scales(quantizer, s, &families[s->family]);
    for (qrt_subject *s = first; s < end; s++) {
        const family *f = &families[s->family];
        /* Infinities, or nothing but zeros, make the gain NaN. */
        if (s->family && 10 * log10(f->summed_gains / f->channels) >= MIN_GAIN_DB) {
            QRT_TRY(qrt_span_qparams(quantizer->host, f->is_signed ? -f->widest : 0, f->widest,
                                     &s->spread.qparams));
        } else {
            qrt_tensor_release(s->spread.scales);
            s->spread.scales = NULL;
        }
    }
    return QRT_OK;
}

qrt_status qrt_propagate_families(qrt_quantizer *quantizer)
{
    family *families = qrt_calloc(quantizer->last + 1, sizeof *families);
    const qrt_status status = families ? spread(quantizer, families) : QRT_ERR_MEMORY;
    free(families);
    return status;
}
