#include "runtime/spread/spread.h"

#include "runtime/health.h"
#include "runtime/registry.h"
#include "runtime/spread/table_plan.h"

void qrt_spread_release(qrt_spread *spread)
{
    if (!spread || !qrt_refs_drop(&spread->refs))
        return;
    for (size_t i = 0; i < spread->part_count; i++)
        qrt_op_release(spread->parts[i].op);
    free(spread);
}

void qrt_drop_spread(qrt_stream *stream)
{
    qrt_spread_release((qrt_spread *)stream->spread);
    stream->spread = NULL;
}

/* Lists the features of one GPU, or of the CPU, from `features` on. Returns how many. */
static size_t describe_part(const qrt_group_op *group, const double *lookups,
                            const qrt_table_plan *plan, int gpu, size_t *features,
                            qrt_group_part *part)
{
    *part = (qrt_group_part){.device_index =
                                 gpu < 0 ? QRT_CPU_INDEX : QRT_FIRST_OPENCL_INDEX + (size_t)gpu,
                             .features = features};
    size_t count = 0;
    double all_lookups = 0;
    for (size_t i = 0; i < plan->table_count; i++) {
        all_lookups += lookups[i];
        if (plan->gpus[i] != gpu)
            continue;
        features[count++] = i;
        part->share_of_lookups += lookups[i];
        part->share_of_columns += (double)qrt_group_table(group, i)->info.dim;
    }
    part->share_of_lookups /= all_lookups > 0 ? all_lookups : 1;
    part->share_of_columns /= (double)group->columns[plan->table_count];
    return count;
}

/* A part that the plan leaves as it was keeps its op, and what that has prepared. */
static qrt_op *earlier_op(const qrt_spread *earlier, const qrt_group_part *part, size_t count)
{
    for (size_t i = 0; earlier && i < earlier->part_count; i++) {
        const qrt_group_part *old = &earlier->parts[i];
        if (((const qrt_group_op *)old->op)->tables.count == count &&
            memcmp(old->features, part->features, count * sizeof(size_t)) == 0)
            return qrt_op_retain(old->op);
    }
    return NULL;
}

qrt_status qrt_spread_create(const qrt_group_op *group, const double *lookups,
                             const qrt_table_plan *plan, size_t gpu_count,
                             const qrt_spread *earlier, qrt_spread **out)
{
    qrt_spread *spread = qrt_calloc(1, sizeof *spread + plan->table_count * sizeof(size_t));
    if (!spread)
        return QRT_ERR_MEMORY;
    atomic_init(&spread->refs, 1);
    size_t *features = spread->features;
    qrt_status status = QRT_OK;
    for (int gpu = -1; gpu < (int)gpu_count && status == QRT_OK; gpu++) {
        qrt_group_part *part = &spread->parts[spread->part_count];
        const size_t count = describe_part(group, lookups, plan, gpu, features, part);
        if (count && !(part->op = earlier_op(earlier, part, count)))
            status = qrt_group_subset(group, features, count, &part->op);
        spread->part_count += part->op != NULL;
        features += count;
    }
    if (status == QRT_OK)
        *out = spread;
    else
        qrt_spread_release(spread);
    return status;
}

double qrt_spread_seconds(qrt_context *context, const qrt_spread *spread, const qrt_call *call)
{
    const qrt_tensor *weights = call->inputs[QRT_INPUT_WEIGHTS];
    const double in = (double)(qrt_form_bytes(&call->inputs[QRT_INPUT_INDICES]->info) +
                               (weights ? qrt_form_bytes(&weights->info) : 0));
    const double out = (double)qrt_form_bytes(&call->form);
    double launches = 0, slowest = 0;
    for (const qrt_group_part *part = spread->parts; part < spread->parts + spread->part_count;
         part++) {
        const qrt_device *device = context->devices[part->device_index];
        const double share = part->share_of_lookups;
        const qrt_work work = {call->work.bytes * share, call->work.rows * share,
                               call->work.values * share};
        const double launch =
            qrt_device_is_host(device) ? 0 : qrt_costs_of(context, device)->launch_seconds;
        const double seconds =
            qrt_predict_op_seconds(context, device, call->op, work, call->threads) - launch +
            qrt_predict_transfer_seconds(context, NULL, device, (size_t)(in * share)) +
            qrt_predict_transfer_seconds(context, device, NULL,
                                         (size_t)(out * part->share_of_columns));
        launches += launch;
        slowest = QRT_MAX(slowest, seconds);
    }
    return launches + slowest;
}

bool qrt_part_is_ready(const qrt_context *context, const qrt_group_part *part)
{
    const qrt_device *device = context->devices[part->device_index];
    return !qrt_device_is_host(device) && !qrt_auto_avoids(context, device, part->op) &&
           !qrt_registry_must_prepare(device, part->op);
}

void qrt_spread_upload(qrt_stream *stream, const qrt_spread *spread)
{
    qrt_context *context = stream->context;
    for (const qrt_group_part *part = spread->parts; part < spread->parts + spread->part_count;
         part++) {
        qrt_device *device = context->devices[part->device_index];
        if (qrt_device_is_host(device) || qrt_part_is_ready(context, part) ||
            qrt_auto_avoids(context, device, part->op))
            continue;
        qrt_stream *lane;
        qrt_status status = qrt_stream_lane(stream, part->device_index, &lane);
        if (status == QRT_OK)
            status = qrt_stream_prepare(lane, device, part->op);
        if (status != QRT_OK)
            qrt_report_fallback(context, device, status);
    }
}

bool qrt_spread_has_a_ready_part(const qrt_context *context, const qrt_spread *spread)
{
    for (size_t i = 0; i < spread->part_count; i++)
        if (qrt_part_is_ready(context, &spread->parts[i]))
            return true;
    return false;
}
