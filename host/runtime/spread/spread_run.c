/* Runs a spread group. Each GPU gets only its own indices, the CPU pools its part while they work,
 * and the sums go from pinned memory to their columns of the output. */
#include "backends/cpu_launch/launch.h"
#include "runtime/health.h"
#include "runtime/spread/spread.h"

typedef struct job {
    qrt_queue *queue;
    const qrt_launch *launch;
    const int32_t *starts;
    size_t batch;
} job;

typedef struct part_run {
    const job *whole;
    const qrt_group_part *part;
    qrt_tensor *inputs[QRT_MAX_INPUTS];
    qrt_stream *lane; /* Set while a GPU runs the part. */
    const char *sums; /* Set while the sums are being copied. */
} part_run;

qrt_status qrt_stream_lane(qrt_stream *stream, size_t device_index, qrt_stream **out)
{
    qrt_stream **slot = &stream->lanes[device_index];
    if (!*slot)
        QRT_TRY(qrt_stream_create(stream->context, NULL, slot));
    qrt_stream *lane = *out = *slot;
    stream->has_lanes = lane->is_lane = true;
    lane->device = stream->context->devices[device_index];
    lane->threading = stream->threading;
    QRT_TRY(qrt_stream_time(lane, stream->timing, stream->timed_devices));
    if (lane->tracer.trace != stream->tracer.trace)
        QRT_TRY(qrt_stream_set_trace(lane, stream->tracer.trace));
    return qrt_stream_set_label(lane, stream->tracer.label);
}

bool qrt_find_bag_starts(const qrt_group_op *group, qrt_tensor *const *inputs, int32_t *starts)
{
    const qrt_bag_shape shape = qrt_group_shape(group, inputs);
    const qrt_tensor_info *bounds =
        inputs[QRT_INPUT_BOUNDS] ? &inputs[QRT_INPUT_BOUNDS]->info : NULL;
    const int64_t bags = shape.batch * (int64_t)group->tables.count;
    const int64_t index_count = inputs[QRT_INPUT_INDICES]->info.count;
    const bool lengths = group->bounds == QRT_BOUNDS_LENGTHS;
    if (bounds && !lengths && qrt_integer_at(bounds->data, bounds->dtype, 0) != 0)
        return false;
    starts[0] = 0;
    for (int64_t bag = 0; bag < bags; bag++) {
        const int64_t start = starts[bag], least = bounds && !lengths ? start : 0;
        int64_t value = index_count; /* A length, or the next offset. */
        if (!bounds)
            value = shape.fixed_length;
        else if (bag + !lengths < bounds->count)
            value = qrt_integer_at(bounds->data, bounds->dtype, bag + !lengths);
        if (value < least || value - least > index_count - start)
            return false;
        starts[bag + 1] = (int32_t)(start + value - least);
    }
    return !lengths || starts[bags] == index_count;
}

static const qrt_group_op *group_of(const part_run *run)
{
    return (const qrt_group_op *)run->part->op;
}

/* The starts of the bags of the part's i-th feature. */
static const int32_t *starts_of(const part_run *run, size_t i)
{
    return run->whole->starts + run->part->features[i] * run->whole->batch;
}

static qrt_status new_vector(const part_run *run, qrt_dtype dtype, int64_t count, qrt_tensor **out)
{
    qrt_form form;
    qrt_form_init(&form, dtype, 1, &count);
    QRT_TRY(qrt_form_row_major(&form));
    return qrt_stream_tensor(run->whole->queue->stream, NULL, &form, out);
}

static qrt_status gather_offsets(part_run *run, int64_t *index_count)
{
    const size_t batch = run->whole->batch, features = group_of(run)->tables.count;
    qrt_tensor **out = &run->inputs[QRT_INPUT_BOUNDS];
    QRT_TRY(new_vector(run, QRT_INT32, (int64_t)(features * batch), out));
    int32_t *offsets = (*out)->info.data, taken = 0;
    for (size_t i = 0; i < features; i++) {
        const int32_t *starts = starts_of(run, i), shift = taken - starts[0];
        for (size_t sample = 0; sample < batch; sample++)
            *offsets++ = starts[sample] + shift;
        taken = starts[batch] + shift;
    }
    *index_count = taken;
    return QRT_OK;
}

/* Gathers the part's indices, or their weights. */
static qrt_status gather_positions(part_run *run, size_t input, int64_t index_count)
{
    const qrt_tensor *all = run->whole->launch->inputs[input];
    if (!all)
        return QRT_OK;
    QRT_TRY(new_vector(run, all->info.dtype, index_count, &run->inputs[input]));
    const size_t size = qrt_dtype_bytes(all->info.dtype);
    char *to = run->inputs[input]->info.data;
    for (size_t i = 0; index_count && i < group_of(run)->tables.count; i++) {
        const int32_t *starts = starts_of(run, i);
        const size_t bytes = (size_t)(starts[run->whole->batch] - starts[0]) * size;
        memcpy(to, (const char *)all->info.data + (size_t)starts[0] * size, bytes);
        to += bytes;
    }
    return QRT_OK;
}

static qrt_status gather_inputs(part_run *run)
{
    int64_t index_count;
    QRT_TRY(gather_offsets(run, &index_count));
    QRT_TRY(gather_positions(run, QRT_INPUT_INDICES, index_count));
    return gather_positions(run, QRT_INPUT_WEIGHTS, index_count);
}

static void scatter_samples(const void *arg, size_t begin, size_t end)
{
    const part_run *run = arg;
    const qrt_launch *launch = run->whole->launch;
    const qrt_group_op *part = group_of(run), *group = (const qrt_group_op *)launch->op;
    const size_t size = qrt_dtype_bytes(group->out_dtype), features = part->tables.count;
    const size_t stride = (size_t)qrt_group_output_stride(group, launch->output) * size;
    const char *from = run->sums + begin * (size_t)part->columns[features] * size;
    for (size_t sample = begin; sample < end; sample++)
        for (size_t i = 0; i < features; i++) {
            const size_t bytes = (size_t)(part->columns[i + 1] - part->columns[i]) * size;
            memcpy((char *)launch->output->info.data + sample * stride +
                       (size_t)group->columns[run->part->features[i]] * size,
                   from, bytes);
            from += bytes;
        }
}

static void scatter(const qrt_stream *lane, const void *arg, const void *sums)
{
    (void)lane;
    part_run run = *(const part_run *)arg;
    run.sums = sums;
    const double bytes = (double)qrt_form_bytes(&run.whole->launch->output->info);
    const qrt_work work = {.bytes = 2 * bytes * run.part->share_of_columns};
    qrt_host_run_range(run.whole->queue, &work, scatter_samples, &run, run.whole->batch, 1);
}

static qrt_status run_on_cpu(const part_run *run)
{
    qrt_stream *lane;
    qrt_tensor *sums = NULL;
    QRT_TRY(qrt_stream_lane(run->whole->queue->stream, QRT_CPU_INDEX, &lane));
    QRT_TRY(qrt_op_run(lane, run->part->op, run->inputs, QRT_MAX_INPUTS, &sums));
    scatter(lane, run, sums->info.data);
    qrt_tensor_release(sums);
    return QRT_OK;
}

static void report(const part_run *run, qrt_status failure)
{
    qrt_context *context = run->whole->queue->stream->context;
    qrt_report_fallback(context, context->devices[run->part->device_index], failure);
}

/* Sets `run->lane`, unless the CPU has to take the part. */
static void start_on_gpu(part_run *run)
{
    qrt_stream *lane = NULL;
    qrt_tensor *sums = NULL;
    qrt_status status = qrt_stream_lane(run->whole->queue->stream, run->part->device_index, &lane);
    if (status == QRT_OK)
        status = qrt_op_enqueue(lane, run->part->op, run->inputs, QRT_MAX_INPUTS, &sums);
    if (status == QRT_OK)
        status = qrt_stream_download(lane, sums, scatter, run);
    qrt_tensor_release(sums);
    if (status == QRT_OK) {
        run->lane = lane;
        return;
    }
    report(run, status);
    if (lane) {
        qrt_stream_disown(lane);
        qrt_stream_wait(lane);
    }
}

static qrt_status finish_on_gpu(const part_run *run)
{
    const qrt_status status = qrt_stream_wait(run->lane);
    if (!qrt_is_fault(status))
        return status;
    report(run, status);
    return run_on_cpu(run);
}

qrt_status qrt_run_spread(qrt_queue *queue, const qrt_launch *launch)
{
    const qrt_group_op *group = (const qrt_group_op *)launch->op;
    const qrt_spread *spread = queue->stream->spread;
    const size_t batch = (size_t)qrt_group_shape(group, launch->inputs).batch;
    int32_t *starts = qrt_host_scratch(queue, (batch * group->tables.count + 1) * sizeof *starts);
    if (!starts)
        return QRT_ERR_MEMORY;
    const job whole = {queue, launch, starts, batch};
    qrt_status status =
        qrt_find_bag_starts(group, launch->inputs, starts) ? QRT_OK : QRT_ERR_ARGUMENT;

    part_run runs[QRT_MAX_DEVICES];
    const size_t count = spread->part_count;
    for (size_t i = count; i-- > 0;) { /* The CPU's part is the first. */
        runs[i] = (part_run){.whole = &whole, .part = &spread->parts[i]};
        if (status == QRT_OK)
            status = gather_inputs(&runs[i]);
        if (status == QRT_OK && qrt_part_is_ready(queue->stream->context, runs[i].part))
            start_on_gpu(&runs[i]);
    }
    for (size_t i = 0; i < count && status == QRT_OK; i++)
        if (!runs[i].lane)
            status = run_on_cpu(&runs[i]);
    for (size_t i = count; i-- > 0;) {
        const qrt_status finished = runs[i].lane ? finish_on_gpu(&runs[i]) : QRT_OK;
        status = status == QRT_OK ? finished : status;
        for (size_t input = 0; input < QRT_MAX_INPUTS; input++)
            qrt_tensor_release(runs[i].inputs[input]);
    }
    if (status == QRT_OK || qrt_is_fault(status))
        return status;
    /* A part would count positions in its own indices, so the whole group names the bad one. */
    queue->records[launch->first_record] = 1;
    return QRT_OK;
}
